"""The cheapest warping path: note each cell's move during the sweep, then walk back from the end."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.dtw._grid import COSTS, Grid
from jaxfd.dtw._kernel import one_at_a_time
from jaxfd.dtw._rules import LEFT, MOVES, UP
from jaxfd.dtw._sweep import sweep


class Path(NamedTuple):
    """A warping path. `indices[:length]` are its cells (i, j), from (0, 0) to (n - 1, m - 1).

    indices: (n + m - 1, 2), filled with -1 after the path's end, since a jitted result has a fixed shape.
    """

    indices: jax.Array
    length: jax.Array
    cost: jax.Array


def cheapest_path(a: jax.Array, b: jax.Array, grid: Grid) -> Path:
    """For finite a and b of shape (time, channel). Summed along the path, the cost has a gradient."""
    search: Any = functools.partial(_search, grid=grid)
    if grid.diagonals > 1:  # The path through one cell does not depend on the series.
        search = one_at_a_time(search)
    indices, length = search(*lax.stop_gradient((a.T[..., None], b.T[..., None])))
    i, j = indices.T
    return Path(indices, length, COSTS[grid.cost](jnp.where(i[:, None] < 0, 0, a[i] - b[j])).sum())


def _search(a: jax.Array, b: jax.Array, grid: Grid) -> tuple[jax.Array, jax.Array]:
    (_, (length,)), (moves,) = sweep(a, b, grid, MOVES)

    def step_back(state: Any) -> Any:
        step, i, j, indices = state
        move = moves[(i + j) * grid.width + i - grid.first_row(i + j)]
        indices = lax.dynamic_update_index_in_dim(indices, jnp.where(jnp.arange(2) == 0, i, j), step, 0)
        return step - 1, i - (move != LEFT), j - (move != UP), indices

    end = (jnp.full_like(length, size - 1) for size in (grid.n, grid.m))
    unused = jnp.full_like(length, -1, shape=(grid.diagonals, 2))
    return lax.while_loop(lambda state: state[0] >= 0, step_back, (length - 1, *end, unused))[-1], length
