"""The public functions. Each makes arrays of its input and calls a jitted function."""

import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from jaxfd.device import by_platform, cores
from jaxfd.dtw._checks import check_normalize, check_room, check_series
from jaxfd.dtw._grid import Cost, Grid
from jaxfd.dtw._lanes import last_cell
from jaxfd.dtw._path import Path, cheapest_path
from jaxfd.dtw._rules import COST, COST_AND_LENGTH, Cells
from jaxfd.dtw._soft import soft_cost
from jaxfd.operands import as_operand
from jaxfd.pieces import at_hand, on_all_cores
from jaxfd.wide import UNSPLIT, untraced, wide_jit

Normalize = Literal["length", "root"] | None

_THREADED_CELLS = 2**23  # Fewer are not worth a thread.


def distance(
    a: ArrayLike,
    b: ArrayLike,
    *,
    cost: Cost = "absolute",
    radius: int | None = None,
    normalize: Normalize = None,
) -> jax.Array:
    """The summed cost of the cheapest warping path between two series, in linear memory.

    a, b:      (time,) or (time, channel); the lengths may differ. A NaN or an infinity gives NaN.
    cost:      of matching two rows: their "absolute" or "squared" differences, summed over the channels.
    radius:    of a Sakoe–Chiba band, widened by the difference of the lengths. None for no band.
    normalize: "length" gives cost / k for a path of k cells, "root" gives √cost / k (Deep PCA paper, eq 7).
               Of paths that tie, the shortest counts.
    """
    return _distance(as_operand(a), as_operand(b), cost, radius, normalize)


def pairwise(
    xs: ArrayLike,
    ys: ArrayLike | None = None,
    *,
    cost: Cost = "absolute",
    radius: int | None = None,
    normalize: Normalize = None,
) -> jax.Array:
    """`distance` from each of xs to each of ys, (len(xs), len(ys)), in memory proportional to the input.

    xs, ys: (series, time) or (series, time, channel). Without ys, xs meets itself in half the time.
    """
    xs, ys = as_operand(xs), None if ys is None else as_operand(ys)
    sides = (xs, xs if ys is None else ys)
    large = by_platform(cpu=math.prod(map(np.size, sides)) >= _THREADED_CELLS, accelerator=False)
    parts = min(cores(), *(n for x in sides for n in np.shape(x)[:1])) if large else 1
    if parts < 2 or not (untraced() and all(map(at_hand, sides))):
        return _pairwise(xs, ys, cost, radius, normalize)
    rows = on_all_cores(lambda part: _rows(xs, ys, cost, radius, normalize, parts, part), range(parts))
    return _matrix(rows, len(xs), None if ys is None else len(ys))


def path(a: ArrayLike, b: ArrayLike, *, cost: Cost = "absolute", radius: int | None = None) -> Path:
    """The path whose cost `distance` gives. It keeps a byte for each cell of the band.

    A NaN or an infinity gives a path of length 0 and cost NaN.
    """
    return _path(as_operand(a), as_operand(b), cost, radius)


def soft_distance(
    a: ArrayLike,
    b: ArrayLike,
    gamma: ArrayLike = 1.0,
    *,
    cost: Cost = "squared",
    radius: int | None = None,
) -> jax.Array:
    """Soft-DTW: -γ log Σ exp(-cost / γ) over all warping paths. It is smooth in a, b and γ.

    It lies below `distance`, reaches it as γ goes to 0, and can be negative.
    """
    if np.ndim(gamma) or not (isinstance(gamma, jax.core.Tracer) or 0 < np.asarray(gamma) < np.inf):
        raise ValueError(f"gamma must be one positive number, got {gamma!r}. For gamma = 0, call `distance`.")
    return _soft_distance(as_operand(a), as_operand(b), gamma, cost, radius)


@functools.partial(wide_jit, static_argnums=(2, 3, 4))
def _distance(a: jax.Array, b: jax.Array, cost: Cost, radius: int | None, normalize: Normalize) -> jax.Array:
    check_normalize(normalize)
    return _normalized(*check_series(a, b, cost, radius), normalize)


@functools.partial(wide_jit, static_argnums=(2, 3, 4))
def _pairwise(xs: jax.Array, ys: Any, cost: Cost, radius: int | None, normalize: Normalize) -> jax.Array:
    return _matrix([_rows(xs, ys, cost, radius, normalize, 1, 0)], len(xs), None if ys is None else len(ys))


@functools.partial(wide_jit, options=UNSPLIT, static_argnums=(2, 3, 4, 5))
def _rows(
    xs: jax.Array, ys: Any, cost: Cost, radius: int | None, normalize: Normalize, parts: int, part: jax.Array
) -> jax.Array:
    """One of some equal `parts` of the rows. In a row, one series of the smaller side meets all of the other.

    Without ys, every series meets the one that many places on, around a ring. Half way round, all have met.
    """
    check_normalize(normalize)
    symmetric = ys is None
    xs, ys, grid = check_series(xs, xs if symmetric else ys, cost, radius, batched=True)
    one = functools.partial(_normalized, grid=grid, normalize=normalize)

    def row(i: jax.Array) -> jax.Array:
        if symmetric:
            return jax.vmap(one)(xs, jnp.roll(xs, -i, 0))
        if len(xs) <= len(ys):
            return jax.vmap(one, (None, 0))(xs[i], ys)
        return jax.vmap(one, (0, None))(xs, ys[i])

    count = len(xs) // 2 + 1 if symmetric else min(len(xs), len(ys))
    size = -(-count // parts)
    own = jnp.minimum(part * size + jnp.arange(size), count - 1)
    # An accelerator needs several rows at once to be kept busy.
    at_once = by_platform(cpu=None, accelerator=max(2**24 // max(xs.size, ys.size), 1))
    return lax.map(jax.checkpoint(row, prevent_cse=False), own, batch_size=at_once)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _matrix(parts: list[jax.Array], count: int, others: int | None) -> jax.Array:
    """The (count, others) distances, from every part of `_rows`."""
    rows = jnp.concatenate(parts)
    if others is not None:
        return rows[:count] if count <= others else rows[:others].T
    i, j = jnp.indices((count, count), sparse=True)
    shift = (j - i) % count
    return jnp.where(shift <= count // 2, rows[shift, i], rows[count - shift, j])


@functools.partial(jax.jit, static_argnums=(2, 3))
def _path(a: jax.Array, b: jax.Array, cost: Cost, radius: int | None) -> Path:
    return _path_or_none(*check_series(a, b, cost, radius))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _soft_distance(a: jax.Array, b: jax.Array, gamma: jax.Array, cost: Cost, radius: int | None) -> jax.Array:
    a, b, grid = check_series(a, b, cost, radius)
    # Scaling the series divides every cost by γ. Centring them first keeps an offset from costing digits.
    gamma = jnp.asarray(gamma, a.dtype)
    unit = jnp.sqrt(gamma) if cost == "squared" else gamma
    origin = lax.stop_gradient(a[:1])
    total = gamma * soft_cost((a - origin) / unit, (b - origin) / unit, grid)
    return jnp.where(_finite(a, b), total, jnp.nan)


def _normalized(a: jax.Array, b: jax.Array, grid: Grid, normalize: Normalize) -> jax.Array:
    total, *length = _cost(a, b, grid, normalize is not None)
    if normalize == "root":
        # The root has no slope at 0. Equal series get the gradient 0, as they do with the other forms.
        total = jnp.where(total == 0, 0, jnp.sqrt(jnp.where(total == 0, 1, total)))
    return total / length[0] if normalize else total


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _cost(a: jax.Array, b: jax.Array, grid: Grid, with_length: bool) -> Cells:
    total, *length = last_cell(a, b, grid, COST_AND_LENGTH if with_length else COST)
    return jnp.where(_finite(a, b), total, jnp.nan), *(k.astype(a.dtype) for k in length)


@_cost.defjvp
def _cost_jvp(grid: Grid, with_length: bool, primals: Any, tangents: Any) -> Any:
    """A small change leaves the path where it is."""

    def along_path(a: jax.Array, b: jax.Array) -> Cells:
        _, length, total = _path_or_none(a, b, grid)
        return (total, length.astype(a.dtype)) if with_length else (total,)

    return jax.jvp(along_path, primals, tangents)


def _path_or_none(a: jax.Array, b: jax.Array, grid: Grid) -> Path:
    check_room(grid, cell_bytes=1)
    finite = _finite(a, b)
    indices, length, total = cheapest_path(jnp.where(finite, a, 0), jnp.where(finite, b, 0), grid)
    return Path(
        jnp.where(finite, indices, -1), jnp.where(finite, length, 0), jnp.where(finite, total, jnp.nan)
    )


def _finite(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.isfinite(a).all() & jnp.isfinite(b).all()
