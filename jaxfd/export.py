"""A fitted detector as `jax.export` programs, weights included, which run without jaxfd.

They take float32 rows, (time, channel), in the order of `model.channels`. `platforms` lists where they are to
run, such as `["cpu", "cuda", "tpu"]`; none has to be present. By default it is the current one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.export import Exported

from jaxfd import blocks
from jaxfd.model import Model


def score(model: Model, *, platforms: Sequence[str] | None = None) -> Exported:
    """`call(x)` is `jaxfd.score(model, x)`, for any number of rows from 1."""
    shape = (*jax.export.symbolic_shape("time"), _channels(model))
    return _exported(lambda x: blocks.sweep(model, x), platforms, jax.ShapeDtypeStruct(shape, jnp.float32))


def init(model: Model, *, platforms: Sequence[str] | None = None) -> Exported:
    """`call()` is the carry before the first row, for `step`."""
    row = jnp.zeros((1, _channels(model)), jnp.float32)
    return _exported(lambda: jax.tree.leaves(model.init(row)), platforms)


def step(model: Model, rows: int, *, platforms: Sequence[str] | None = None) -> Exported:
    """`call(carry, block, count)` gives the next carry and `rows` scores, of which the first `count` are real.

    The block has exactly `rows` rows, and those from `count` on are padding. Scores lag by `model.delay` rows.
    """
    if not isinstance(rows, int) or rows < 1:
        raise ValueError(f"rows is the size of a block, a whole number from 1; got {rows!r}")
    block = jax.ShapeDtypeStruct((rows, _channels(model)), jnp.float32)
    leaves, structure = jax.tree.flatten(jax.eval_shape(model.init, block))

    def advance(
        carry: list[jax.Array], block: jax.Array, count: jax.Array
    ) -> tuple[list[jax.Array], jax.Array]:
        carry, scores = model.step(jax.tree.unflatten(structure, carry), block, count)
        return jax.tree.leaves(carry), scores

    return _exported(advance, platforms, leaves, block, jax.ShapeDtypeStruct((), jnp.int32))


def _channels(model: Model) -> int:
    if not isinstance(model, Model) or model.centre.ndim > 1:
        raise ValueError("expected one model, from jaxfd.fit or jaxfd.load")
    return len(model.channels)


def _exported(function: Callable, platforms: Sequence[str] | None, *arguments: Any) -> Exported:
    if isinstance(platforms, str):
        raise ValueError(f"platforms is a list, such as [{platforms!r}]")
    return jax.export.export(jax.jit(function), platforms=platforms)(*arguments)
