"""Keep Gram matrices in a model's notes. A square root holds in float32 the small eigenvalues that they would lose."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack


def gram_root(gram: np.ndarray) -> np.ndarray:
    """R such that `R Rᵀ` is `gram`, (..., n, n), in float32. With pivoting, Cholesky takes a singular matrix too."""
    if gram.ndim > 2:
        return np.array([gram_root(own) for own in gram])
    factor, pivots, rank, _ = lapack.dpstrf(gram.T, lower=True)
    columns = factor.T.astype(np.float32)
    columns[np.tri(len(gram), k=-1, dtype=bool)] = columns[rank:] = 0
    return columns.T[np.argsort(pivots)]


def gram_from(root: ArrayLike) -> np.ndarray:
    root = np.asarray(root, np.float64)
    return root @ root.mT
