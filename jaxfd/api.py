"""Fit, adapt, score and detect."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd import blocks, inputs, location
from jaxfd.events import Detection, Rule
from jaxfd.healthy import Healthy, prepare
from jaxfd.methods import blas
from jaxfd.methods.base import Fitted, Progress, Task, check_whole, configure
from jaxfd.model import Model
from jaxfd.recording import Recording, by_position
from jaxfd.stages import Chain, Scale, chain
from jaxfd.wide import UNSPLIT, wide_jit


@blas.one_thread()
def fit(
    healthy: Any,
    method: str = "cfan",
    far: float = 0.01,
    seed: int = 0,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learn what a healthy machine looks like, from one recording or a list of separate runs.

    `far` is the share of fresh healthy rows that may alarm; 0 puts each limit at the highest healthy value.
    `progress(step, steps)` is called as a network trains. Other keywords are the method's options.
    """
    if not isinstance(method, str):
        raise ValueError(
            f"expected fit(healthy, method) with a method's name, got {type(method).__name__} for it: "
            "give several runs as one list"
        )
    recipe = configure(method, options)
    if np.ndim(far) or np.asarray(far).dtype.kind not in "iuf" or not 0 <= far <= 0.5:
        raise ValueError(f"far is a share from 0 to 0.5, such as 0.01 for 1%; got {far!r}")
    check_whole("seed", seed, 0, 2**32 - 1)
    runs = inputs.healthy_runs(healthy)
    channels = runs[0].channels or inputs.numbered(runs[0].values.shape[1])
    ready = prepare(runs, channels, recipe.rows_needed(len(channels)), recipe.dtype)
    fitted = recipe.fit(Task(ready.runs, far, seed, progress))
    model = Model(
        pipeline=chain(Scale(ready.spread), fitted.stage),
        centre=ready.centre,  # type: ignore[arg-type]
        rate=np.array(inputs.rate_of(runs)),  # type: ignore[arg-type]
        locators=location.locators(fitted.stage, ready.runs),
        notes={**fitted.notes, **_counts(runs, ready, {})},
        method=method,
        options=tuple(vars(recipe).items()),
        far=float(far),
        channels=channels,
        named=runs[0].channels is not None,
    )
    return _on_device(model)


@blas.one_thread()
def adapt(model: Model, healthy: Any, seed: int = 0, *, progress: Progress | None = None) -> Model:
    """A new model that also covers the condition of these healthy rows. It needs no earlier recording."""
    inputs.check_model(model)
    check_whole("seed", seed, 0, 2**32 - 1)
    runs = inputs.healthy_runs(healthy, model)
    recipe = configure(model.method, dict(model.options))
    scaling = np.asarray(model.centre), np.asarray(model.spread)
    ready = prepare(runs, model.channels, recipe.rows_needed(len(model.channels)), recipe.dtype, scaling)
    scale, *rest = model.pipeline.stages
    fitted = recipe.adapt(Fitted(chain(*rest), model.notes), Task(ready.runs, model.far, seed, progress))
    adapted = dataclasses.replace(
        model,
        pipeline=chain(scale, fitted.stage),
        locators=location.locators(fitted.stage, ready.runs, model.locators),
        notes={**fitted.notes, **_counts(runs, ready, model.notes)},
    )
    return _on_device(adapted)


def _counts(runs: list[Recording], ready: Healthy, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The rows used and left out: one entry for the fit, and one for each adaptation."""
    counts = {"rows": ready.rows, "unused rows": sum(map(len, runs)) - ready.rows}
    return {name: np.array([*np.asarray(earlier.get(name, ())), count]) for name, count in counts.items()}


def score(model: Model, x: Any) -> jax.Array:
    """One score per row, (time,): 1.0 is the limit, and NaN a row that cannot be judged.

    It is pure, and works under `jit`, `vmap`, `grad` and `shard_map`.
    """
    inputs.check_model(model)
    if not isinstance(x, jax.Array):
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(model)):
            return jax.device_put(detect(model, x).score)
        x = jnp.asarray(inputs.for_model(model, x).values)
    if x.ndim not in (1, 2):
        raise ValueError(
            f"expected values of shape (time, channel), got shape {x.shape}: use vmap for a batch"
        )
    if jnp.iscomplexobj(x):
        raise ValueError(f"expected real numbers, got values of type {x.dtype}")
    by_position((*x.shape, 1)[:2], model.channels)
    return _score(model.pipeline, model.centre, x)


@functools.partial(wide_jit, options=UNSPLIT)
def _score(pipeline: Chain, centre: jax.Array, x: jax.Array) -> jax.Array:
    return blocks.sweep(pipeline, (x.reshape(len(x), len(centre)) - centre[None]).astype(jnp.float32))[:, 0]


def detect(model: Model, x: Any, *, k: int = 1, n: int = 1, merge: int = 16) -> Detection:
    """Scores, alarms and events for a recording.

    An alarm needs `k` of the last `n` rows over the limit. Alarms at most `merge` rows apart are one event.
    """
    if isinstance(x, jax.core.Tracer):
        raise ValueError("detect finds events on the host: under jit, vmap or grad, use jaxfd.score")
    rule = Rule(k, n, merge)
    run = inputs.for_model(model, x)
    values, inserted = inputs.unbroken(run)
    scores = np.delete(blocks.sweep_host(model.pipeline, values, np.asarray(model.centre))[:, 0], inserted)
    return Detection.of(scores, run, rule, model)


def _on_device(model: Model) -> Model:
    leaves, tree = jax.tree.flatten(model)
    return jax.tree.unflatten(tree, _copied([np.asarray(leaf, np.float32) for leaf in leaves]))


@jax.jit
def _copied(arrays: list[np.ndarray]) -> list[Any]:
    """`device_put` takes each array through Python, which costs as much as a small fit. A jitted call does not."""
    return arrays
