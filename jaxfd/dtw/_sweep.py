"""The DTW recurrence, one anti-diagonal at a time, in linear memory.

The cells of a diagonal depend only on the two diagonals before it, so they are computed together.
Several pairs of series can share a sweep: each is a lane, and a cell's lanes lie side by side in memory.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.device import by_platform
from jaxfd.dtw._grid import COSTS, Grid
from jaxfd.dtw._rules import COST, SOFT_COST, Cells, Rule
from jaxfd.wide import VECTOR_BYTES

_UNROLLED_CHANNELS = 8
_VECTOR = 16


def sweep(a: jax.Array, b: jax.Array, grid: Grid, rule: Rule) -> tuple[Cells, Cells]:
    """The last cell, each of its values of shape (lane,), and the notes, at k * width + row - first row.

    a, b: (channel, time, lane).
    """
    channels, _, lanes = a.shape
    # One cell more than a diagonal has is written, since the next diagonal reads it as a wall.
    longest = round_up((grid.width + 1) * lanes, _VECTOR)
    chunk, lag = by_platform(
        cpu=_chunk_and_lag(longest, lanes, a.itemsize, grid, rule), accelerator=(longest, 0)
    )
    lead = 2 * lag + round_up(lanes, _VECTOR)
    # With b reversed, both series run forwards along a diagonal.
    padded = [jnp.pad(x.reshape(channels, -1), ((0, 0), (2 * lag, chunk + lanes))) for x in (a, b[:, ::-1])]

    def costs(k: jax.Array, at: Any) -> jax.Array:
        row = grid.first_row(k)

        def of(channel: Any) -> jax.Array:
            x, y = (
                read(series.ravel(), channel * series.shape[1] + 2 * lag + time * lanes + at, chunk)
                for series, time in zip(padded, (row, grid.m - 1 - k + row), strict=True)
            )
            return COSTS[grid.cost](x - y)

        return lax.fori_loop(1, channels, lambda c, total: total + of(c), of(0), unroll=_UNROLLED_CHANNELS)

    def length(k: jax.Array) -> jax.Array:
        return (grid.last_row(k) - grid.first_row(k) + 1) * lanes

    def advance(k: jax.Array, at: Any, older: Cells, old: Cells, new: Cells, notes: Cells) -> Any:
        """The chunk of diagonal k that starts at `at`."""
        at_old, at_older = (lead + at + (grid.first_row(k) - grid.first_row(k - j)) * lanes for j in (1, 2))
        both = tuple(read(x, at_older - lanes, chunk) for x in older)
        up = tuple(read(x, at_old - lanes, chunk) for x in old)
        left = tuple(read(x, at_old, chunk) for x in old)
        cell = rule.extend(costs(k, at), both, up, left)
        inside = jnp.arange(chunk, dtype="int32") < length(k) - at
        # A lagging chunk can start before the diagonal. Without a band, no path comes through there.
        if lag and grid.radius is not None:
            inside &= jnp.arange(chunk, dtype="int32") >= -at
        new = tuple(
            _write(x, jnp.where(inside, value, wall), lead + at)
            for x, value, wall in zip(new, cell, rule.wall, strict=True)
        )
        noted = rule.note(cell, both, up, left)
        return new, tuple(
            _write(x, y, k * grid.width * lanes + at) for x, y in zip(notes, noted, strict=True)
        )

    def in_chunks(step: Callable[..., Any], end: jax.Array, *state: Any) -> Any:
        """`state = step(at, *state)` for each chunk that starts before `end`."""
        if chunk == longest and not lag:
            return step(0, *state)
        return lax.while_loop(
            lambda s: s[0] < end, lambda s: (s[0] + chunk, *step(*s)), (jnp.int32(0), *state)
        )[1:]

    def diagonal(k: jax.Array, older: Cells, old: Cells, new: Cells, notes: Cells) -> Any:
        return in_chunks(lambda at, *own: advance(k, at, older, old, *own), length(k) + lanes, new, notes)

    # Three diagonals a step bring each buffer back to its own place, so XLA copies none of them.
    def rotate(_: jax.Array, state: Any) -> Any:
        k, x, y, z, notes = state

        def abreast(at: jax.Array, x: Cells, y: Cells, z: Cells) -> Any:
            y, _ = advance(k + 1, at, z, x, y, ())
            z, _ = advance(k + 2, at - lag, x, y, z, ())
            x, _ = advance(k + 3, at - 2 * lag, y, z, x, ())
            return x, y, z

        if lag:
            return k + 3, *in_chunks(abreast, length(k + 3) + lanes + 2 * lag, x, y, z), notes
        y, notes = diagonal(k + 1, z, x, y, notes)
        z, notes = diagonal(k + 2, x, y, z, notes)
        x, notes = diagonal(k + 3, y, z, x, notes)
        return k + 3, x, y, z, notes

    corner = COSTS[grid.cost](a[:, 0] - b[:, 0]).sum(axis=0)
    start = (corner, *(jnp.ones_like(corner, "int32") for _ in rule.wall[1:]))
    size = lead + round_up(longest + 2 * lag, chunk) + lanes
    walls = tuple(jnp.full_like(x, wall, shape=size) for x, wall in zip(start, rule.wall, strict=True))
    seeded = tuple(_write(x, value, lead) for x, value in zip(walls, start, strict=True))
    table = (grid.diagonals + 1) * grid.width * lanes + size
    notes = tuple(jnp.zeros_like(corner, x.dtype, table) for x in rule.note(*[start] * 4))
    state = (jnp.int32(0), seeded, walls, walls, notes)
    _, *buffers, notes = lax.fori_loop(0, (grid.diagonals + 1) // 3, rotate, state)
    # The up to two diagonals computed past the end went into the other two buffers.
    return tuple(x[lead : lead + lanes] for x in buffers[(grid.diagonals - 1) % 3]), notes


def _chunk_and_lag(longest: int, lanes: int, itemsize: int, grid: Grid, rule: Rule) -> tuple[int, int]:
    """A CPU covers each diagonal in chunks, and so skips the corners.

    With a lag, three diagonals advance abreast, each that far behind the last, while their chunks are in cache.
    """
    chunk, vector = 128 if longest < 2048 else 1024 // itemsize, VECTOR_BYTES // itemsize
    # Abreast, JAX 0.10 would copy whole buffers for each chunk of a rule with counters. Notes would overlap.
    if longest <= chunk or rule not in (COST, SOFT_COST):
        return min(longest, chunk), 0
    lag = round_up(lanes, vector)
    if grid.radius is not None:  # Nearly every diagonal is the longest, so share that out evenly.
        span = longest + 2 * lag
        chunk = round_up(-(-span // round(span / chunk)), vector)
    return chunk, lag


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def read(x: jax.Array, at: Any, size: int) -> jax.Array:
    return lax.dynamic_slice(x, (jnp.uint32(at),), (size,))


def _write(x: jax.Array, values: jax.Array, at: Any) -> jax.Array:
    return lax.dynamic_update_slice(x, values, (jnp.uint32(at),))
