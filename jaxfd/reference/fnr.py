"""The stages of `fnr`, `deep-pca` and `pca`. Arrays are (time, feature)."""

from typing import Any

import numpy as np


def deep_pca(stage: Any, x: np.ndarray) -> np.ndarray:
    mean, whiten, weights = (np.asarray(a, x.dtype) for a in (stage.mean, stage.whiten, stage.weights))
    scores = (x - mean) @ whiten.T
    return np.square(scores, out=scores) @ (weights.T / np.asarray(stage.limits))
