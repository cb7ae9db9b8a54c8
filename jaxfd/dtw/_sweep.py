"""The DTW recurrence (Deep PCA paper, eq 8), one anti-diagonal at a time, in linear memory.

The cells of a diagonal depend only on the two diagonals before it, so they are computed together.
Several pairs of series can share a sweep: each is a lane, and a cell's lanes lie side by side in memory.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.dtw._grid import COSTS, Cost, Grid

Cells = tuple[jax.Array, ...]

_UNROLLED_CHANNELS = 4
_ALIGNMENT = 16


class Rule(NamedTuple):
    """What a cell holds: the cost of reaching it, then any counters, which are 1 in the first cell.

    wall:   the values of a cell that no path may visit.
    extend: (cost, cells at (i-1, j-1), (i-1, j) and (i, j-1)) -> the cell at (i, j).
    note:   (the new cell and the same three) -> a byte to keep for each cell, which takes quadratic memory.
    """

    wall: tuple[Any, ...]
    extend: Callable[[jax.Array, Cells, Cells, Cells], Cells]
    note: Callable[[Cells, Cells, Cells, Cells], jax.Array] | None = None


def sweep(
    a: jax.Array, b: jax.Array, grid: Grid, cost: Cost, rule: Rule, chunk: int | None = None
) -> tuple[Cells, jax.Array]:
    """The last cell, each of its values of shape (lane,), and the notes, (diagonal, row - first row).

    a, b:  (channel, time, lane). Any times past the grid's lengths are ignored.
    chunk: how many cells of a diagonal to compute at once. A loop then covers each diagonal and no more.
           With None every diagonal is one operation as wide as the widest, and `grad` can pass through.
    """
    channels, _, lanes = a.shape
    width = grid.width if isinstance(grid.n, int) else min(a.shape[1], b.shape[1])
    whole = chunk is None or chunk > width
    # One cell more than the diagonal has is written, since the next diagonal reads it as a wall.
    rows = width + 1 if chunk is None or whole else chunk
    size = rows * lanes
    span = (width // rows + 1) * size
    lead = -(-lanes // _ALIGNMENT) * _ALIGNMENT
    last_column = b.shape[1] - 1
    # With b reversed, both series run forwards along a diagonal.
    flat_a, flat_b = (jnp.pad(x.reshape(channels, -1), ((0, 0), (0, size))).ravel() for x in (a, b[:, ::-1]))

    def costs(at_a: jax.Array, at_b: jax.Array) -> jax.Array:
        def of(channel: Any) -> jax.Array:
            x = _read(flat_a, channel * (flat_a.size // channels) + at_a, size)
            y = _read(flat_b, channel * (flat_b.size // channels) + at_b, size)
            return COSTS[cost](x - y)

        unroll = whole or channels <= _UNROLLED_CHANNELS
        return lax.fori_loop(1, channels, lambda c, total: total + of(c), of(0), unroll=unroll)

    def diagonal(k: jax.Array, older: Cells, old: Cells, new: Cells, notes: jax.Array) -> Any:
        first = grid.first_row(k)
        count = (grid.last_row(k) - first + 1) * lanes
        at_a, at_b = first * lanes, (last_column - k + first) * lanes
        at_old = lead + (first - grid.first_row(k - 1)) * lanes
        at_older = lead + (first - grid.first_row(k - 2)) * lanes

        def advance(state: Any) -> Any:
            at, new, notes = state
            both = tuple(_read(x, at_older - lanes + at, size) for x in older)
            up = tuple(_read(x, at_old - lanes + at, size) for x in old)
            left = tuple(_read(x, at_old + at, size) for x in old)
            cell = rule.extend(costs(at_a + at, at_b + at), both, up, left)
            inside = jnp.arange(size, dtype="int32") < count - at
            new = tuple(
                _write(x, jnp.where(inside, value, wall), lead + at)
                for x, value, wall in zip(new, cell, rule.wall, strict=True)
            )
            if rule.note:
                notes = _write(notes, rule.note(cell, both, up, left), k * span + at)
            return at + size, new, notes

        state = (jnp.int32(0), new, notes)
        return (advance(state) if whole else lax.while_loop(lambda s: s[0] <= count, advance, state))[1:]

    # Three diagonals a step bring each buffer back to its own place, so XLA copies none of them.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def rotate(step: jax.Array, state: Any) -> Any:
        x, y, z, notes = state
        k = 3 * step.astype("int32")
        y, notes = diagonal(k + 1, z, x, y, notes)
        z, notes = diagonal(k + 2, x, y, z, notes)
        x, notes = diagonal(k + 3, y, z, x, notes)
        return x, y, z, notes

    corner = functools.reduce(jnp.add, COSTS[cost](a[:, 0] - b[:, 0]))
    start = (corner, *(jnp.ones_like(corner, "int32") for _ in rule.wall[1:]))
    walls = tuple(
        jnp.full_like(x, wall, shape=lead + span + 2 * lanes)
        for x, wall in zip(start, rule.wall, strict=True)
    )
    seeded = tuple(_write(x, value, lead) for x, value in zip(walls, start, strict=True))
    notes = jnp.zeros_like(corner, "int8", shape=(grid.diagonals + 2) * span if rule.note else 0)
    *buffers, notes = lax.fori_loop(0, (grid.diagonals + 1) // 3, rotate, (seeded, walls, walls, notes))
    # The up to two diagonals computed past the end went into the other two buffers.
    ends = jax.tree.map(lambda x: x[lead : lead + lanes], buffers)
    holder = jnp.int32((grid.diagonals - 1) % 3)
    return jax.tree.map(functools.partial(lax.select_n, holder), *ends), notes.reshape(-1, span)


def _read(x: jax.Array, at: Any, size: int) -> jax.Array:
    return lax.dynamic_slice(x, (at,), (size,), allow_negative_indices=False)


def _write(x: jax.Array, values: jax.Array, at: Any) -> jax.Array:
    return lax.dynamic_update_slice(x, values, (at,), allow_negative_indices=False)
