"""Keep Gram matrices in a model's notes. A square root holds in float32 the small eigenvalues that they would lose."""

import numpy as np
from numpy.typing import ArrayLike


def gram_root(gram: np.ndarray) -> np.ndarray:
    """R such that `R Rᵀ` is `gram`, (..., n, n)."""
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def gram_from(root: ArrayLike) -> np.ndarray:
    root = np.asarray(root, np.float64)
    return root @ root.mT
