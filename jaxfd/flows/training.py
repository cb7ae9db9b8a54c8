"""Train any objective with AdamW. The whole run is one loop on the device."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxfd import trainer
from jaxfd.device import by_platform, varying

Params = Any
Losses = dict[str, jax.Array]

LARGE = 2**22  # The rows of a batch times the weights.


class Objective(Protocol):
    """What is trained. It is hashable, since it is compiled in. Rows are (batch, column); weights are float32."""

    @property
    def noise(self) -> int:
        """How many standard Gaussian draws `loss` wants for each row."""

    def init(self, key: jax.Array) -> Params: ...

    def loss(self, params: Params, rows: jax.Array, noise: jax.Array) -> tuple[jax.Array, Losses]:
        """The total to descend, and the terms to record."""

    def validation(self, params: Params, rows: jax.Array) -> jax.Array:
        """Lower is better."""


@dataclass(frozen=True)
class Schedule:
    """Validation runs `every` so many steps, and `patience` checks without a new best end the run.

    With `average`, such as 0.98, checkpoints hold a moving average of the weights, which is less noisy.
    """

    steps: int = 1500
    batch: int = 64
    rate: float = 1e-3
    decay: float = 0.1
    every: int = 50
    patience: int = 4
    average: float = 0.0

    def __post_init__(self) -> None:
        counts = min(self.steps, self.batch, self.every, self.patience)
        if not (counts >= 1 and self.rate > 0 and self.decay >= 0 and 0 <= self.average < 1):
            raise ValueError(f"expected positive counts and rate, decay ≥ 0 and 0 ≤ average < 1, got {self}")

    @property
    def checks(self) -> int:
        return -(-self.steps // self.every)


class Training(NamedTuple):
    """The best checkpoint, counting step 0, and the curves: NaN after the last step that ran.

    losses:     each recorded term, (step,).
    validation: at step 0 and at each check.
    diverged:   a loss became infinite or NaN. `params` are then NaN too.
    """

    params: Params
    losses: Losses
    validation: jax.Array
    best_step: jax.Array
    steps: jax.Array
    diverged: jax.Array


class _State(NamedTuple):
    """Weights are one vector here, so that an update is one kernel to compile and to launch."""

    weights: jax.Array
    averaged: jax.Array | None
    optimiser: optax.OptState
    key: jax.Array
    so_far: Training


def train(
    objective: Objective,
    key: jax.Array,
    rows: jax.Array | np.ndarray,
    validation: jax.Array | np.ndarray | None = None,
    schedule: Schedule = Schedule(),
    *,
    count: jax.Array | int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Training:
    """Train on batches drawn from the first `count` of `rows`. Without `validation` rows, the last step is kept.

    It works under `jit` and `vmap`; there, check `diverged` yourself. Called directly, a diverged run raises
    FloatingPointError, and `progress(step, steps)` is called as it goes.
    """
    if np.ndim(rows) != 2 or not len(rows):
        raise ValueError(f"expected rows of shape (row, column), got shape {np.shape(rows)}")
    used = len(rows) if count is None else count
    request = trainer.Request(objective, schedule, key, rows, used, validation, progress)
    result = (trainer.current.get() or run)(request)
    if not isinstance(result.diverged, jax.core.Tracer) and result.diverged:
        raise FloatingPointError(
            f"training diverged within {result.steps} steps: lower the learning rate from {schedule.rate:g}"
        )
    return result


def run(request: trainer.Request) -> Training:
    """The training itself, with no check on its input or its outcome."""
    objective, schedule, key, *data, progress = request
    data = jax.device_put(data)
    outermost = by_platform(cpu=not isinstance(data[1], jax.core.Tracer), accelerator=False)
    work = schedule.batch * sum(leaf.size for leaf in _layout(objective)[0])
    start, advance = _programs(outermost, large=work > LARGE)
    state = start(objective, schedule, data[0].shape[1], key)
    stride = 4 * schedule.every if progress else schedule.steps
    for until in range(stride, schedule.steps + stride, stride):
        state, result = advance(objective, schedule, state, *data, until)
        if progress:
            progress(int(result.steps), schedule.steps)
            if int(result.steps) < until:
                break
    return result


@functools.cache
def _programs(
    outermost: bool, large: bool
) -> tuple[Callable[..., _State], Callable[..., tuple[_State, Training]]]:
    """The jitted `_start` and `_advance`. JAX takes options for the CPU's compiler only outside every other `jit`."""
    # LLVM's lightest optimisation compiles these many small kernels a third sooner, and they run no slower.
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}
    if large and jax.__version_info__ >= (0, 11):
        # On one core, YNNPACK holds memory for each large product until the program ends: megabytes a step.
        # So it is left only the sums.
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_REDUCE"
    jit = functools.partial(jax.jit, compiler_options=options if outermost else None)
    return jit(_start, static_argnums=(0, 1, 2)), jit(_advance, static_argnums=(0, 1))


def _optimiser(schedule: Schedule) -> optax.GradientTransformation:
    return optax.adamw(schedule.rate, weight_decay=schedule.decay)


@functools.cache
def _layout(objective: Any) -> tuple[list[jax.ShapeDtypeStruct], Any]:
    return jax.tree.flatten(jax.eval_shape(lambda: objective.init(jax.random.key(0))))


def _flat(params: Params) -> jax.Array:
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)])


def _params(objective: Any, weights: jax.Array) -> Params:
    leaves, tree = _layout(objective)
    parts = jax.lax.split(weights, [math.prod(leaf.shape) for leaf in leaves])
    return jax.tree.unflatten(
        tree, [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    )


def _start(objective: Objective, schedule: Schedule, columns: int, key: jax.Array) -> _State:
    first, second = jax.random.split(key)
    params = objective.init(first)
    batch, noise = (jnp.zeros((schedule.batch, width), jnp.float32) for width in (columns, objective.noise))
    terms = jax.eval_shape(objective.loss, params, batch, noise)[1]
    losses = {name: jnp.full(schedule.steps, jnp.nan, jnp.float32) for name in terms}
    curve, weights = jnp.full(schedule.checks + 1, jnp.nan, jnp.float32), _flat(params)
    # The first turn of the loop takes no step and only validates, so that validation is compiled once.
    so_far = Training(weights, losses, curve, jnp.int32(0), jnp.int32(-1), jnp.bool_(False))
    return _State(
        weights, weights if schedule.average else None, _optimiser(schedule).init(weights), second, so_far
    )


def _advance(
    objective: Objective,
    schedule: Schedule,
    state: _State,
    rows: jax.Array,
    count: jax.Array,
    validation: jax.Array | None,
    until: int,
) -> tuple[_State, Training]:
    def running(state: _State) -> jax.Array:
        run = state.so_far
        hopeful = run.steps - run.best_step < schedule.patience * schedule.every
        return (run.steps < jnp.minimum(until, schedule.steps)) & hopeful & ~run.diverged

    def round_of_steps(state: _State) -> _State:
        run = state.so_far
        shape = (schedule.every, schedule.batch, 1 + objective.noise)
        draws = jax.random.uniform(jax.random.fold_in(state.key, run.steps), shape, jnp.float32, 1e-7)
        picks = jnp.minimum((draws[..., 0] * count).astype(jnp.int32), count - 1)
        noise = math.sqrt(2) * jax.lax.erf_inv(2 * draws[..., 1:] - 1)

        def step(i: jax.Array, carry: tuple) -> tuple:
            weights, averaged, optimiser, losses = carry
            batch = rows[picks[i]].astype(jnp.float32)
            gradient, terms = jax.grad(objective.loss, has_aux=True)(
                _params(objective, weights), batch, noise[i]
            )
            updates, optimiser = _optimiser(schedule).update(_flat(gradient), optimiser, weights)
            weights = optax.apply_updates(weights, updates)
            if schedule.average:
                averaged = optax.incremental_update(weights, averaged, 1 - schedule.average)
            losses = {name: curve.at[run.steps + i].set(terms[name]) for name, curve in losses.items()}
            return weights, averaged, optimiser, losses

        length = jnp.where(run.steps < 0, 0, jnp.minimum(schedule.every, schedule.steps - run.steps))
        weights, averaged, optimiser, losses = jax.lax.fori_loop(0, length, step, (*state[:3], run.losses))
        steps, kept = jnp.maximum(run.steps, 0) + length, averaged if schedule.average else weights
        held_out = rows[picks[0]] if validation is None else validation
        check = objective.validation(_params(objective, kept), held_out.astype(jnp.float32))
        better = validation is None or ~(check >= jnp.nanmin(run.validation))
        best, best_step = jnp.where(better, kept, run.params), jnp.where(better, steps, run.best_step)
        curve = run.validation.at[-(-steps // schedule.every)].set(check)
        so_far = Training(best, losses, curve, best_step, steps, ~jnp.isfinite(check + weights.sum()))
        return _State(weights, averaged, optimiser, state.key, so_far)

    state = jax.lax.while_loop(running, round_of_steps, varying(state, (state, rows, count, validation)))
    run = state.so_far
    return state, run._replace(params=_params(objective, jnp.where(run.diverged, jnp.nan, run.params)))
