"""Close rows up over the holes that missing values leave, so that long windows still fill.

A row that cannot be judged is dropped if one in SPARSEST of the last RECENT rows could be. Otherwise it stays, and
restarts the windows, as it does at the start of a recording and deep in a long hole.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.device import by_platform, matmul
from jaxfd.stages.base import Count, remember

RECENT = 512
SPARSEST = 4
SIDE = 64


def reach(memory: int) -> int:
    """The most earlier rows that an output can depend on when rows are missing, from how many it does otherwise."""
    return memory and SPARSEST * memory + 2 * RECENT


class Recent(NamedTuple):
    """1 for each of the last RECENT rows that was judged, and 0 for the others, (1, RECENT)."""

    judged: jax.Array

    @classmethod
    def start(cls, block: jax.Array) -> "Recent":
        return cls(jnp.zeros_like(block, jnp.float32, shape=(1, RECENT)))


class Closed(NamedTuple):
    """`x`, (feature, time), starts with the `kept` rows that stay. Row t of the block went to `rank[t]`."""

    x: jax.Array
    kept: jax.Array
    rank: jax.Array


def close_up(recent: Recent, x: jax.Array, count: Count) -> tuple[Recent, Closed]:
    """A row of `x`, (feature, time), is judged if its first feature is known."""
    features, size = x.shape
    given = jnp.int32(size if count is None else count)
    rows, judged = jnp.arange(size, dtype=jnp.int32), ~jnp.isnan(x[0])
    history, flags = remember(recent.judged, judged[None].astype(jnp.float32), count)

    def staying() -> jax.Array:
        known = flags[0, :RECENT].sum() + _running(flags[0, RECENT:] - flags[0, :size])
        return (judged | (known < RECENT / SPARSEST)) & (rows < given)

    def moved() -> Closed:
        stays = staying()
        rank = _running(stays) - 1
        order = jnp.zeros_like(rank).at[jnp.where(stays, rank, size)].set(rows, mode="drop")
        # A gather of whole columns would have XLA transpose `x` in the other branch too.
        places = order[None] + size * jnp.arange(features, dtype=jnp.int32)[:, None]
        return Closed(x.ravel().take(places, mode="clip"), rank[-1] + 1, rank)

    def in_place() -> Closed:
        rank = jnp.zeros_like(judged, jnp.int32) + rows
        return Closed(x, rank[0] + given, rank)

    if size <= 1:
        return Recent(history), Closed(x, staying().sum(dtype=jnp.int32), rows)
    return Recent(history), jax.lax.cond(jnp.all(judged | (rows >= given)), in_place, moved)


def _running(steps: jax.Array) -> jax.Array:
    """`cumsum` of −1, 0 and 1. For a block, a CPU compiles three products far sooner than the kernels of a `cumsum`."""
    if by_platform(cpu=len(steps) % SIDE or len(steps) > 4 * SIDE**2, accelerator=True):
        return jnp.cumsum(steps, dtype=jnp.int32)
    grid, ones = steps.reshape(-1, SIDE).astype(jnp.float32), np.ones((SIDE, SIDE), np.float32)
    earlier = np.tri(len(grid), k=-1, dtype=np.float32)
    return (matmul(grid, np.triu(ones)) + matmul(matmul(earlier, grid), ones)).ravel().astype(jnp.int32)
