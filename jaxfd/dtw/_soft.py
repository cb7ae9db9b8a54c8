"""Soft-DTW with γ = 1, and its gradient: the cost's slope in each cell, times the chance of a visit."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.dtw._checks import check_room
from jaxfd.dtw._grid import COSTS, Grid
from jaxfd.dtw._kernel import one_at_a_time
from jaxfd.dtw._lanes import last_cell
from jaxfd.dtw._rules import ODDS, SOFT_COST
from jaxfd.dtw._sweep import read, sweep


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def soft_cost(a: jax.Array, b: jax.Array, grid: Grid) -> jax.Array:
    """For a and b of shape (time, channel)."""
    return last_cell(a, b, grid, SOFT_COST)[0]


@soft_cost.defjvp
def _soft_cost_jvp(grid: Grid, primals: Any, tangents: Any) -> Any:
    check_room(grid, cell_bytes=2 * primals[0].itemsize)
    solve = one_at_a_time(functools.partial(_cost_and_gradient, grid=grid))
    total, by_a, by_b = solve(*(x.T for x in primals))
    return total, (by_a.T * tangents[0]).sum() + (by_b.T * tangents[1]).sum()


def _cost_and_gradient(a: jax.Array, b: jax.Array, grid: Grid) -> tuple[jax.Array, ...]:
    """a, b: (channel, time). All paths visit the last cell, and each cell hands its visits back by its odds."""
    (total,), odds = sweep(a[..., None], b[..., None], grid, ODDS)
    width = grid.width
    series = [jnp.pad(x, ((0, 0), (0, width))) for x in (a, b[:, ::-1])]

    def step_back(step: jax.Array, state: Any) -> Any:
        visits, later, gradients = state
        k = grid.diagonals - 1 - step.astype("int32")
        first = grid.first_row(k)
        # Outside the band, and where no path can come, the odds are not numbers.
        visited = (jnp.arange(width) <= grid.last_row(k) - first) & (visits != 0)

        starts = (first, grid.m - 1 - k + first)
        x, y = (_window(s, start, width) for s, start in zip(series, starts, strict=True))
        (slope,) = jax.vjp(COSTS[grid.cost], jnp.where(visited, x - y, 0))[1](
            jnp.broadcast_to(visits, x.shape)
        )
        gradients = [
            lax.dynamic_update_slice_in_dim(g, _window(g, start, width) + change, start, 1)
            for g, start, change in zip(gradients, starts, (slope, -slope), strict=True)
        ]

        both, up = (jnp.where(visited, visits * read(table, k * width, width), 0) for table in odds)
        left = jnp.where(visited, visits - both - up, 0)

        def handed(share: jax.Array, diagonals: int, rows: int) -> jax.Array:
            return read(jnp.pad(share, (2, 1)), 2 + rows + grid.first_row(k - diagonals) - first, width)

        return later + handed(up, 1, 1) + handed(left, 1, 0), handed(both, 2, 1), gradients

    zeros = jnp.zeros_like(total, shape=width)
    state = (zeros + (jnp.arange(width) == 0), zeros, [jnp.zeros_like(total, shape=x.shape) for x in series])
    *_, (by_a, by_b) = lax.fori_loop(0, grid.diagonals, step_back, state)
    return total[0], by_a[:, : grid.n], by_b[:, : grid.m][:, ::-1]


def _window(x: jax.Array, start: jax.Array, width: int) -> jax.Array:
    return lax.dynamic_slice_in_dim(x, start, width, 1)
