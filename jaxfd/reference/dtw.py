"""Dynamic time warping in NumPy, one anti-diagonal at a time."""

from collections.abc import Iterator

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
    # NumPy orders complex numbers by real part, then imaginary: here by cost, then length.
    step = 1j if normalize else 0.0
    older = np.full(len(np.asarray(a)) + 1, np.inf + step)
    old, older[0] = older.copy(), 0
    for i, j, costs in _diagonals(a, b, cost, radius):
        new = np.full_like(old, np.inf)
        new[j] = costs + step + np.minimum(older[i], np.minimum(old[i], old[j]))
        older, old = old, new
    total, length = old[-1].real, old[-1].imag
    return float((np.sqrt(total) if normalize == "root" else total) / (length or 1))


def pairwise(
    xs: ArrayLike,
    ys: ArrayLike,
    *,
    cost: str = "absolute",
    radius: int | None = None,
    normalize: str | None = None,
) -> np.ndarray:
    rows, columns = np.asarray(xs), np.asarray(ys)
    return np.array(
        [[distance(a, b, cost=cost, radius=radius, normalize=normalize) for b in columns] for a in rows]
    )


def path(a: ArrayLike, b: ArrayLike, *, cost: str = "absolute", radius: int | None = None) -> np.ndarray:
    """The (length, 2) indices of the cheapest path, and of the shortest among those that tie."""
    i, j = len(np.asarray(a)), len(np.asarray(b))
    table = np.full((i + 1, j + 1), np.inf, complex)
    table[0, 0] = 0
    for k, (rows, _, costs) in enumerate(_diagonals(a, b, cost, radius)):
        r = np.arange(rows.start, rows.stop)
        c = k - r
        table[r + 1, c + 1] = costs + 1j + np.min([table[r, c], table[r, c + 1], table[r + 1, c]], axis=0)
    pairs = []
    while i and j:
        pairs.append((i - 1, j - 1))
        moves = [(i - 1, j - 1), (i - 1, j), (i, j - 1)]
        i, j = moves[np.argmin([table[move] for move in moves])]
    return np.array(pairs[::-1])


def soft_distance(
    a: ArrayLike, b: ArrayLike, gamma: float = 1.0, *, cost: str = "squared", radius: int | None = None
) -> float:
    older = np.full(len(np.asarray(a)) + 1, np.inf)
    old, older[0] = older.copy(), 0
    for i, j, costs in _diagonals(a, b, cost, radius):
        new = np.full_like(old, np.inf)
        new[j] = costs - gamma * np.logaddexp.reduce(np.array([older[i], old[i], old[j]]) / -gamma)
        older, old = old, new
    return float(old[-1])


def _diagonals(
    a: ArrayLike, b: ArrayLike, cost: str, radius: int | None
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """For each anti-diagonal: its rows inside the band, those rows plus one, and their costs."""
    x, y = (np.asarray(s, float).reshape(len(np.asarray(s)), -1) for s in (a, b))
    n, m = len(x), len(y)
    radius = n + m if radius is None else radius
    below, above = radius + max(n - m, 0), radius + max(m - n, 0)
    local = {"absolute": np.abs, "squared": np.square}[cost]
    for k in range(n + m - 1):
        start, stop = max(0, k - m + 1, (k - above + 1) // 2), min(k, n - 1, (k + below) // 2) + 1
        difference = x[start:stop] - y[k - stop + 1 : k - start + 1][::-1]
        yield slice(start, stop), slice(start + 1, stop + 1), local(difference).sum(axis=1)
