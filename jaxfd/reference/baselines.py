"""The residuals of `cfan-paper` and `vae`. Arrays are (time, channel)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from jaxfd.reference.cfan import _in_blocks, couplings, perceptron


def cycle_residual(stage: Any, x: np.ndarray) -> np.ndarray:
    return _residual(stage, x, lambda weights, rows: couplings(weights, rows, rows[:, :0], expit)[0])


def vae_residual(stage: Any, x: np.ndarray) -> np.ndarray:
    def reconstruct(weights: Any, rows: np.ndarray) -> np.ndarray:
        encoder, decoder = weights
        return perceptron(decoder, np.split(perceptron(encoder, rows), 2, axis=1)[0])

    return _in_blocks(lambda rows: _residual(stage, rows, reconstruct), x)


def _residual(stage: Any, x: np.ndarray, reconstruct: Callable) -> np.ndarray:
    x = x - np.asarray(stage.centre)
    residual = x - sum(reconstruct(weights, x) for weights in stage.networks)
    return np.clip(residual + (x - np.asarray(stage.rest)) @ np.asarray(stage.guard).T, -1e6, 1e6)
