"""Run the sweep on one pair of series, in such a way that `vmap` puts many pairs side by side in it."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from jaxfd.device import by_platform
from jaxfd.dtw._grid import Grid
from jaxfd.dtw._kernel import one_kernel
from jaxfd.dtw._rules import Cells, Rule
from jaxfd.dtw._sweep import round_up, sweep
from jaxfd.wide import VECTOR_BYTES

_LONG_CELLS, _CACHED_CELLS = 2**10, 2**14


def last_cell(a: jax.Array, b: jax.Array, grid: Grid, rule: Rule) -> Cells:
    """The scalars in cell (n - 1, m - 1), for a and b of shape (time, channel). Not differentiable."""

    @custom_vmap
    def solve(xs: jax.Array, ys: jax.Array) -> Cells:
        pairs = len(xs)
        lanes = by_platform(
            cpu=_cpu_lanes(pairs, grid.width, VECTOR_BYTES // xs.itemsize), accelerator=max(pairs, 1)
        )
        tiles = [_tiles(series, lanes) for series in (xs, ys)]
        cells = one_kernel(lambda tiles: lax.map(lambda tile: sweep(tile[0], tile[1], grid, rule)[0], tiles))(
            tiles
        )
        return tuple(x.ravel()[:pairs] for x in cells)

    @solve.def_vmap
    def more_pairs(size: int, batched: Sequence[bool], *series: jax.Array) -> Any:
        xs, ys = (x if has else lax.broadcast(x, (size,)) for x, has in zip(series, batched, strict=True))
        cells = solve(lax.collapse(xs, 0, 2), lax.collapse(ys, 0, 2))
        return tuple(x.reshape(xs.shape[:2]) for x in cells), (True,) * len(cells)

    return tuple(x[0] for x in solve(a[None], b[None]))


def _cpu_lanes(pairs: int, width: int, vector: int) -> int:
    """Enough lanes to make a diagonal long, few enough to keep it in cache, spread evenly over the tiles.

    Whole vectors of lanes keep every load aligned, which is worth a quarter more pairs.
    """
    aligned = round_up(max(_LONG_CELLS // width, 1), vector)
    if aligned * width <= _CACHED_CELLS and round_up(pairs, aligned) <= 1.25 * pairs:
        return aligned
    tiles = max(-(-pairs * width // _CACHED_CELLS), 1)
    return max(-(-pairs // tiles), 1)


def _tiles(series: jax.Array, lanes: int) -> jax.Array:
    """(pair, time, channel) -> (tile, channel, time, lane). The last pair fills the last tile."""
    pair = jnp.minimum(jnp.arange(round_up(len(series), lanes)), len(series) - 1)
    return series[pair.reshape(-1, lanes)].transpose(0, 3, 2, 1)
