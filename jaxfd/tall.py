"""Work down the columns of a tall NumPy array. NumPy is slow over a short last axis, so rows go 64 at a time."""

import numpy as np

ROWS = 64
CACHED = 2**16  # Values.


def apply(operation: np.ufunc, x: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = operation(x, row)`, where `out` is contiguous."""
    whole = _whole(x)
    if whole:
        wide = (-1, ROWS * len(row))
        operation(
            x[:whole].reshape(wide), row[None].repeat(ROWS, axis=0).ravel(), out=out[:whole].reshape(wide)
        )
    operation(x[whole:], row, out=out[whole:])


def sums(x: np.ndarray) -> np.ndarray:
    """`x.sum(axis=0)`, by BLAS."""
    return np.ones(len(x), x.dtype) @ x


def blocks(x: np.ndarray) -> list[slice]:
    """Rows that stay in the cache through several operations."""
    size = max(1, CACHED // (ROWS * x.shape[1])) * ROWS
    return [slice(start, start + size) for start in range(0, len(x), size)]


def _whole(x: np.ndarray) -> int:
    return len(x) // ROWS * ROWS if x.flags.c_contiguous else 0
