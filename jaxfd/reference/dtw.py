"""Dynamic time warping in NumPy, one anti-diagonal at a time."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike


def distance(
    a: ArrayLike,
    b: ArrayLike,
    *,
    cost: str = "absolute",
    radius: int | None = None,
    normalize: str | None = None,
) -> float:
    """The cheapest path's cost. Among paths that tie, the shortest gives the length."""
    return float(_distances(_series(a), _series(b), cost, radius, normalize)[0])


def pairwise(
    xs: ArrayLike,
    ys: ArrayLike,
    *,
    cost: str = "absolute",
    radius: int | None = None,
    normalize: str | None = None,
) -> np.ndarray:
    columns = np.concatenate([_series(b) for b in np.asarray(ys)], axis=1)
    return np.array([_distances(_series(a), columns, cost, radius, normalize) for a in np.asarray(xs)])


def path(a: ArrayLike, b: ArrayLike, *, cost: str = "absolute", radius: int | None = None) -> np.ndarray:
    """The (length, 2) indices of the cheapest path, and of the shortest among those that tie."""
    x, y = _series(a), _series(b)
    i, j = len(x), len(y)
    table = np.full((i + 1, j + 1), np.inf, complex)
    table[0, 0] = 0
    for k, (rows, _, costs) in enumerate(_diagonals(x, y, cost, radius)):
        r = np.arange(rows.start, rows.stop)
        c = k - r
        best = np.min([table[r, c], table[r, c + 1], table[r + 1, c]], axis=0)
        table[r + 1, c + 1] = costs[:, 0] + 1j + best
    cells = []
    while i and j:
        cells.append((i - 1, j - 1))
        moves = [(i - 1, j - 1), (i - 1, j), (i, j - 1)]
        i, j = moves[np.argmin([table[move] for move in moves])]
    return np.array(cells[::-1])


def soft_distance(
    a: ArrayLike, b: ArrayLike, gamma: float = 1.0, *, cost: str = "squared", radius: int | None = None
) -> float:
    def softest(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -gamma * np.logaddexp(-x / gamma, -y / gamma)

    return float(_last_cell(_series(a), _series(b), cost, radius, softest)[0])


def _series(a: ArrayLike) -> np.ndarray:
    """(time, pair, channel), with one pair."""
    values = np.asarray(a, float)
    return values.reshape(len(values), 1, -1)


def _distances(
    x: np.ndarray, y: np.ndarray, cost: str, radius: int | None, normalize: str | None
) -> np.ndarray:
    if not normalize:
        return _last_cell(x, y, cost, radius, np.minimum)
    # NumPy orders complex numbers by real part, then imaginary: here by cost, then length.
    cell = _last_cell(x, y, cost, radius, np.minimum, step=1j)
    return (np.sqrt(cell.real) if normalize == "root" else cell.real) / cell.imag


def _last_cell(
    x: np.ndarray,
    y: np.ndarray,
    cost: str,
    radius: int | None,
    least: Callable[..., np.ndarray],
    step: complex = 0,
) -> np.ndarray:
    older, old = np.full((2, len(x) + 1, y.shape[1]), np.inf + step)
    older[0] = 0
    for above, rows, costs in _diagonals(x, y, cost, radius):
        new = np.full_like(old, np.inf)
        new[rows] = costs + step + least(older[above], least(old[above], old[rows]))
        older, old = old, new
    return old[-1]


def _diagonals(
    x: np.ndarray, y: np.ndarray, cost: str, radius: int | None
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """For each anti-diagonal: its rows inside the band, those rows plus one, and their costs, (row, pair)."""
    n, m = len(x), len(y)
    radius = n + m if radius is None else radius
    below, above = radius + max(n - m, 0), radius + max(m - n, 0)
    local = {"absolute": np.abs, "squared": np.square}[cost]
    for k in range(n + m - 1):
        start, stop = max(0, k - m + 1, (k - above + 1) // 2), min(k, n - 1, (k + below) // 2) + 1
        difference = x[start:stop] - y[k - stop + 1 : k - start + 1][::-1]
        yield slice(start, stop), slice(start + 1, stop + 1), local(difference).sum(axis=-1)
