"""The stages of `linear` and `cfan`, and the couplings. Arrays are (time, feature)."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCK = 2048  # Rows that stay in the cache.


def scale(stage: Any, x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), np.clip(x / np.asarray(stage.spread, x.dtype), -1e6, 1e6), np.nan)


def predict(stage: Any, x: np.ndarray) -> np.ndarray:
    taps = np.asarray(stage.taps, x.dtype)
    lags, d = len(taps) - 1, x.shape[1]
    kernel = taps[::-1].transpose(0, 2, 1).reshape(-1, d)
    lagged = sliding_window_view(_after_nan(x, lags).ravel(), len(kernel))[::d]
    u = _in_blocks(lambda rows: np.ascontiguousarray(rows) @ kernel, lagged) + np.asarray(stage.bias)
    return np.hstack([u, x]) if stage.keeps_input else u


def flow(stage: Any, x: np.ndarray) -> np.ndarray:
    u, signal = np.split(x, 2, axis=1)
    power = _means(signal**2, 1, 4)
    amplitudes = [_earlier(np.log(mean + 1e-4), 1) for mean in (power, _means(power, 4, 32))]
    features = np.hstack([*(_earlier(signal, k) for k in range(1, 9)), *amplitudes])
    context = (features - np.asarray(stage.mean)) @ np.asarray(stage.whiten).T
    context = np.clip(context, np.asarray(stage.low), np.asarray(stage.high))
    return np.hstack([u, couplings(stage.weights, u, context)[0]])


def couplings(
    weights: Any, x: np.ndarray, context: np.ndarray, squash: Callable = np.tanh
) -> tuple[np.ndarray, np.ndarray]:
    """The latent and the log-determinant."""
    weights = [(np.asarray(kernel, x.dtype), np.asarray(bias, x.dtype)) for kernel, bias in weights]
    d, half = x.shape[1], x.shape[1] // 2

    def block(rows: np.ndarray) -> np.ndarray:
        z, log_det = rows[:, :d].copy(), np.zeros(len(rows), x.dtype)
        for i in range(len(weights[0][0])):
            kept, moved = np.split(np.roll(np.arange(d), -i * half), [half])
            given = np.hstack([z[:, kept], rows[:, d:]])
            s, t = (perceptron([(k[i, j], b[i, j]) for k, b in weights], given) for j in range(2))
            s = squash(s)
            z[:, moved] = z[:, moved] * np.exp(s) + t
            log_det += s.sum(axis=1)
        return np.column_stack([z, log_det])

    both = _in_blocks(block, np.hstack([x, context]))
    return both[:, :d], both[:, d]


def perceptron(weights: Any, x: np.ndarray) -> np.ndarray:
    for depth, (kernel, bias) in enumerate(weights):
        x = (np.maximum(x, 0, out=x) if depth else x) @ np.asarray(kernel).T
        x += np.asarray(bias).T
    return x


def energy(stage: Any, x: np.ndarray) -> np.ndarray:
    directions = np.asarray(stage.directions)
    d = directions.shape[1]
    residuals = x.reshape(len(x), -1, d)
    return np.hstack([np.einsum("tkd,tkd->tk", residuals, residuals) / d, (x[:, :d] @ directions.T) ** 2])


def limits(stage: Any, x: np.ndarray) -> np.ndarray:
    """Windows close up over a row that is not judged, if a quarter of the last 512 rows were."""
    limit, base, cap = (np.asarray(a, x.dtype)[:, None] for a in (stage.limits, stage.bases, stage.caps))
    judged = ~np.isnan(x[:, 0])
    rows: Any = slice(None)
    if len(x) and not judged[judged.argmax() :].all():
        known = np.cumsum(judged)
        rows = judged | (known - np.pad(known, (512, 0))[: len(x)] < 128)
    means = np.asfortranarray(x[rows])  # Each statistic in one piece, which NumPy goes through faster.
    worst = np.fmax((means - base[0]) / (limit[0] - base[0]), 0)
    for level, (window, wider) in enumerate(itertools.pairwise(stage.windows), 1):
        held = np.minimum(means, cap[level - 1])
        np.copyto(held, base[level - 1], where=means > 1e4 * cap[level - 1])
        means = _means(held, window, wider)
        np.fmax(worst, (means - base[level]) / (limit[level] - base[level]), out=worst)
    scores = np.empty(len(x), x.dtype)
    scores[rows] = worst.max(axis=1)
    return np.where(judged, scores, np.nan)[:, None]


def _means(x: np.ndarray, window: int, wider: int) -> np.ndarray:
    total = x * (window / wider)
    part = total.copy(order="K")
    for shift in range(window, wider, window):
        total[shift:] += part[:-shift]
    total[: wider - window] = np.nan
    return total


def _after_nan(x: np.ndarray, rows: int) -> np.ndarray:
    return np.vstack([np.full((rows, x.shape[1]), np.nan, x.dtype), x])


def _earlier(x: np.ndarray, rows: int) -> np.ndarray:
    return _after_nan(x, rows)[: len(x)]


def _in_blocks(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    return np.vstack([function(x[start : start + BLOCK]) for start in range(0, len(x), BLOCK)])
