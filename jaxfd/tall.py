"""Work down the columns of a tall NumPy array. NumPy is slow over a short last axis, so rows go 64 at a time."""

import numpy as np

ROWS = 64


def apply(operation: np.ufunc, x: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = operation(x, row)`, where `out` is contiguous."""
    whole = _whole(x)
    if whole:
        wide = (-1, ROWS * len(row))
        operation(
            x[:whole].reshape(wide), row[None].repeat(ROWS, axis=0).ravel(), out=out[:whole].reshape(wide)
        )
    operation(x[whole:], row, out=out[whole:])


def reduce(operation: np.ufunc, x: np.ndarray) -> np.ndarray:
    """`operation.reduce(x, axis=0)`."""
    whole = _whole(x)
    if whole:
        partly = operation.reduce(x[:whole].reshape(-1, ROWS * x.shape[1]), axis=0)
        x = np.vstack([partly.reshape(ROWS, -1), x[whole:]])
    return operation.reduce(x, axis=0)


def squares(x: np.ndarray) -> np.ndarray:
    """`(x**2).sum(axis=0)`."""
    whole = _whole(x)
    wide, rest = x[:whole].reshape(-1, ROWS * x.shape[1]), x[whole:]
    return np.einsum("tc,tc->c", wide, wide).reshape(ROWS, -1).sum(axis=0) + np.einsum("tc,tc->c", rest, rest)


def _whole(x: np.ndarray) -> int:
    return len(x) // ROWS * ROWS if x.flags.c_contiguous else 0
