"""What the public functions accept. The checks run while tracing, so a warm call skips them."""

import math
import numbers

import jax
import jax.numpy as jnp

from jaxfd.dtw._grid import COSTS, Cost, Grid

MAX_VALUES = 2**26
MAX_PAIRS = 2**30
MAX_CELLS = 2**42
MAX_TABLE_BYTES = 2**30


def check_series(
    a: jax.Array, b: jax.Array, cost: Cost, radius: int | None, batched: bool = False
) -> tuple[jax.Array, jax.Array, Grid]:
    """Both as floats of shape ([series,] time, channel), and their grid."""
    if cost not in COSTS:
        raise ValueError(f"cost must be one of {list(COSTS)}, got {cost!r}.")
    if radius is not None and not (isinstance(radius, numbers.Integral) and radius >= 0):
        raise ValueError(
            f"radius must be a whole number of rows, 0 or more, or None for no band; got {radius!r}."
        )
    shapes, axes = f"shapes {a.shape} and {b.shape}", "series, time" if batched else "time"
    if not {a.ndim - batched, b.ndim - batched} <= {1, 2} or 0 in (a.size, b.size):
        raise ValueError(f"Expected non-empty arrays of shape ({axes}) or ({axes}, channel), got {shapes}.")
    dtype = jnp.result_type(a, b, "float32")
    if not jnp.issubdtype(dtype, jnp.floating):
        raise ValueError(f"Expected real series, got {dtype}. Pass real and imaginary parts as two channels.")
    a, b = (x.astype(dtype).reshape(*x.shape[: batched + 1], -1) for x in (a, b))
    (n, channels), (m, others) = a.shape[-2:], b.shape[-2:]
    if channels != others:
        raise ValueError(
            f"Expected the same channels on both sides, got {channels} and {others} from {shapes}. "
            "Time comes before channel: transpose if it does not."
        )
    if max(n, m) * channels > MAX_VALUES:
        raise ValueError(f"A series may hold {MAX_VALUES:,} values, got {shapes}. Downsample or cut it.")
    grid = Grid(n, m, None if radius is None or radius >= min(n, m) - 1 else int(radius), cost)
    pairs = math.prod(a.shape[:-2] + b.shape[:-2])
    if pairs > MAX_PAIRS:
        raise ValueError(f"One call may return {MAX_PAIRS:,} distances, got {shapes}. Split the series.")
    cells = pairs * channels * min(n * m, grid.diagonals * grid.width)
    if cells > MAX_CELLS:
        raise ValueError(
            f"One call may compare {MAX_CELLS:.1e} pairs of values, and {shapes} need {cells:.1e}. "
            "Pass a smaller `radius`, downsample, or split the work."
        )
    return a, b, grid


def check_normalize(normalize: str | None) -> None:
    if normalize not in (None, "length", "root"):
        raise ValueError(f"normalize must be None, 'length' or 'root', got {normalize!r}.")


def check_room(grid: Grid, cell_bytes: int) -> None:
    needed = grid.diagonals * grid.width * cell_bytes
    if needed > MAX_TABLE_BYTES:
        raise ValueError(
            f"A path or a gradient may keep {MAX_TABLE_BYTES / 2**30:g} GiB, and lengths {grid.n:,} and "
            f"{grid.m:,} need {needed / 2**30:.1f} GiB. Pass a smaller `radius`, or downsample."
        )
