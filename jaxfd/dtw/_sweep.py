"""The DTW recurrence, one anti-diagonal at a time, in linear memory.

The cells of a diagonal depend only on the two diagonals before it, so they are computed together.
Several pairs of series can share a sweep: each is a lane, and a cell's lanes lie side by side in memory.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.device import by_platform
from jaxfd.dtw._grid import COSTS, Grid
from jaxfd.dtw._rules import Cells, Rule

_UNROLLED_CHANNELS = 8
_VECTOR = 16


def sweep(a: jax.Array, b: jax.Array, grid: Grid, rule: Rule) -> tuple[Cells, Cells]:
    """The last cell, each of its values of shape (lane,), and the notes, at k * width + row - first row.

    a, b: (channel, time, lane).
    """
    channels, _, lanes = a.shape
    # One cell more than a diagonal has is written, since the next diagonal reads it as a wall.
    longest = _round_up((grid.width + 1) * lanes, _VECTOR)
    # A CPU covers each diagonal in chunks, and so skips the corners. An accelerator takes it whole.
    chunk = by_platform(cpu=min(longest, 128 if longest < 2048 else 1024 // a.itemsize), accelerator=longest)
    lead = _round_up(lanes, _VECTOR)
    # With b reversed, both series run forwards along a diagonal.
    padded = [jnp.pad(x.reshape(channels, -1), ((0, 0), (0, chunk + lanes))) for x in (a, b[:, ::-1])]

    def costs(k: jax.Array, at: Any) -> jax.Array:
        row = grid.first_row(k)

        def of(channel: Any) -> jax.Array:
            x, y = (
                read(series.ravel(), channel * series.shape[1] + time * lanes + at, chunk)
                for series, time in zip(padded, (row, grid.m - 1 - k + row), strict=True)
            )
            return COSTS[grid.cost](x - y)

        return lax.fori_loop(1, channels, lambda c, total: total + of(c), of(0), unroll=_UNROLLED_CHANNELS)

    def diagonal(k: jax.Array, older: Cells, old: Cells, new: Cells, notes: Cells) -> Any:
        first = grid.first_row(k)
        count = (grid.last_row(k) - first + 1) * lanes
        at_old = lead + (first - grid.first_row(k - 1)) * lanes
        at_older = lead + (first - grid.first_row(k - 2)) * lanes

        def advance(state: Any) -> Any:
            at, new, notes = state
            both = tuple(read(x, at_older - lanes + at, chunk) for x in older)
            up = tuple(read(x, at_old - lanes + at, chunk) for x in old)
            left = tuple(read(x, at_old + at, chunk) for x in old)
            cell = rule.extend(costs(k, at), both, up, left)
            inside = jnp.arange(chunk, dtype="int32") < count - at
            new = tuple(
                _write(x, jnp.where(inside, value, wall), lead + at)
                for x, value, wall in zip(new, cell, rule.wall, strict=True)
            )
            noted = rule.note(cell, both, up, left)
            notes = tuple(
                _write(x, y, k * grid.width * lanes + at) for x, y in zip(notes, noted, strict=True)
            )
            return at + chunk, new, notes

        state = (jnp.int32(0), new, notes)
        if chunk == longest:
            return advance(state)[1:]
        return lax.while_loop(lambda state: state[0] < count + lanes, advance, state)[1:]

    # Three diagonals a step bring each buffer back to its own place, so XLA copies none of them.
    def rotate(_: jax.Array, state: Any) -> Any:
        k, x, y, z, notes = state
        y, notes = diagonal(k + 1, z, x, y, notes)
        z, notes = diagonal(k + 2, x, y, z, notes)
        x, notes = diagonal(k + 3, y, z, x, notes)
        return k + 3, x, y, z, notes

    corner = costs(jnp.int32(0), 0)[:lanes]
    start = (corner, *(jnp.ones_like(corner, "int32") for _ in rule.wall[1:]))
    size = lead + _round_up(longest, chunk) + lanes
    walls = tuple(jnp.full_like(x, wall, shape=size) for x, wall in zip(start, rule.wall, strict=True))
    seeded = tuple(_write(x, value, lead) for x, value in zip(walls, start, strict=True))
    table = (grid.diagonals + 1) * grid.width * lanes + size
    notes = tuple(jnp.zeros_like(corner, x.dtype, table) for x in rule.note(*[start] * 4))
    state = (jnp.int32(0), seeded, walls, walls, notes)
    _, *buffers, notes = lax.fori_loop(0, (grid.diagonals + 1) // 3, rotate, state)
    # The up to two diagonals computed past the end went into the other two buffers.
    return tuple(x[lead : lead + lanes] for x in buffers[(grid.diagonals - 1) % 3]), notes


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def read(x: jax.Array, at: Any, size: int) -> jax.Array:
    return lax.dynamic_slice(x, (at,), (size,), allow_negative_indices=False)


def _write(x: jax.Array, values: jax.Array, at: Any) -> jax.Array:
    return lax.dynamic_update_slice(x, values, (at,), allow_negative_indices=False)
