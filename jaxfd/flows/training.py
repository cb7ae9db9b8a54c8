"""Train any objective with AdamW. The whole run is one loop on the device."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax

Params = Any
Losses = dict[str, jax.Array]


class Objective(Protocol):
    """What is trained. It is hashable, since it is compiled in. Rows are (batch, column)."""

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
        if (
            min(self.steps, self.batch, self.every, self.patience) < 1
            or not self.rate > 0
            or not self.decay >= 0
        ):
            raise ValueError(f"expected positive counts and rate, and a decay of 0 or more, got {self}")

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
    params: Params
    averaged: Params
    optimiser: optax.OptState
    key: jax.Array
    so_far: Training


def train(
    objective: Objective,
    key: jax.Array,
    rows: jax.Array,
    validation: jax.Array | None = None,
    schedule: Schedule = Schedule(),
    *,
    count: jax.Array | int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Training:
    """Train on batches drawn from the first `count` of `rows`. Without `validation` rows, the last step is kept.

    It works under `jit` and `vmap`; there, check `diverged` yourself. Called directly, a diverged run raises
    FloatingPointError, and `progress(step, steps)` is called as it goes.
    """
    if jnp.ndim(rows) != 2 or not len(rows):
        raise ValueError(f"expected rows of shape (row, column), got shape {jnp.shape(rows)}")
    data = jax.device_put((rows, len(rows) if count is None else count, validation))
    state = _start(objective, schedule, key, data[0][:1])
    stride = 4 * schedule.every if progress else schedule.steps
    for until in range(stride, schedule.steps + stride, stride):
        state, result = _advance(objective, schedule, state, *data, until)
        if progress:
            progress(min(int(result.steps), schedule.steps), schedule.steps)
            if result.steps < until:
                break
    if not isinstance(result.diverged, jax.core.Tracer) and result.diverged:
        raise FloatingPointError(
            f"training diverged within {result.steps} steps: lower the learning rate from {schedule.rate:g}"
        )
    return result


def _optimiser(schedule: Schedule) -> optax.GradientTransformation:
    return optax.adamw(schedule.rate, weight_decay=schedule.decay)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _start(objective: Objective, schedule: Schedule, key: jax.Array, row: jax.Array) -> _State:
    first, second = jax.random.split(key)
    params = objective.init(first)
    terms = jax.eval_shape(objective.loss, params, row, jnp.zeros((1, objective.noise), row.dtype))[1]
    losses = {name: jnp.full(schedule.checks * schedule.every, jnp.nan, t.dtype) for name, t in terms.items()}
    curve = jnp.full(schedule.checks + 1, jnp.nan, jnp.float32)
    # The first turn of the loop takes no step and only validates, so that validation is compiled once.
    so_far = Training(params, losses, curve, jnp.int32(0), jnp.int32(-schedule.every), jnp.bool_(False))
    return _State(
        params, params if schedule.average else None, _optimiser(schedule).init(params), second, so_far
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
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
        key, drawing = jax.random.split(state.key)
        draws = jax.random.uniform(drawing, (schedule.every, schedule.batch, 1 + objective.noise), rows.dtype)
        picks = jnp.minimum(draws[..., 0] * count, count - 1).astype(jnp.int32)
        noise = jax.scipy.special.ndtri(jnp.maximum(draws[..., 1:], 1e-7))

        def step(i: jax.Array, carry: tuple) -> tuple:
            params, averaged, optimiser, losses = carry
            gradient, terms = jax.grad(objective.loss, has_aux=True)(params, rows[picks[i]], noise[i])
            updates, optimiser = _optimiser(schedule).update(gradient, optimiser, params)
            losses = {name: curve.at[run.steps + i].set(terms[name]) for name, curve in losses.items()}
            params = optax.apply_updates(params, updates)
            if schedule.average:
                averaged = optax.incremental_update(params, averaged, 1 - schedule.average)
            return params, averaged, optimiser, losses

        length = jnp.where(run.steps < 0, 0, jnp.minimum(schedule.every, schedule.steps - run.steps))
        params, averaged, optimiser, losses = jax.lax.fori_loop(0, length, step, (*state[:3], run.losses))
        steps = jnp.maximum(run.steps, 0) + length
        kept = averaged if schedule.average else params
        check = objective.validation(kept, rows[picks[0]] if validation is None else validation)
        better = validation is None or ~(check >= jnp.nanmin(run.validation))
        best, best_step = optax.tree.where(better, (kept, steps), (run.params, run.best_step))
        diverged = ~jnp.isfinite(check + sum(jnp.sum(leaf) for leaf in jax.tree.leaves(params)))
        curve = run.validation.at[-(-steps // schedule.every)].set(check.astype(jnp.float32))
        return _State(
            params, averaged, optimiser, key, Training(best, losses, curve, best_step, steps, diverged)
        )

    state = jax.lax.while_loop(running, round_of_steps, state)
    run = state.so_far
    return state, run._replace(
        params=jax.tree.map(lambda leaf: jnp.where(run.diverged, jnp.nan, leaf), run.params),
        losses={name: curve[: schedule.steps] for name, curve in run.losses.items()},
    )
