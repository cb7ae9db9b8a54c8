"""The stages of `fnr`, `deep-pca` and `pca`. Arrays are (time, feature)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

BLOCK = 2048  # Rows that stay in the cache.
HALFBAND = np.array([-0.00504, 0, 0.02353, 0, -0.07577, 0, 0.30728, 0.5])[np.r_[:8, 6:-1:-1]]


def denoise(stage: Any, x: np.ndarray) -> np.ndarray:
    low, high = np.asarray(stage.low), np.asarray(stage.high)

    def channel(i: int, values: np.ndarray) -> np.ndarray:
        bands = [values]
        for lower, upper in zip(low[i], high[i], strict=True):
            bands[:1] = pywt.dwt(bands[0], "db4", "zero")
            bands[1][(lower < bands[1]) & (bands[1] < upper)] = 0
        return pywt.waverec(bands, "db4", "zero")[stage.margin : len(values) - stage.margin]

    return _each_channel(channel, x, stage.margin)


def enhance(stage: Any, x: np.ndarray) -> np.ndarray:
    trend, halfband = np.asarray(stage.trend, x.dtype), HALFBAND.astype(x.dtype)
    first, others, low = (_kernel(stage.filters[k : k + 4]).astype(x.dtype) for k in (0, 4, 8))

    def channel(i: int, values: np.ndarray, octave: int = 1) -> np.ndarray:
        """The sum of this octave and the slower ones, which run at half the rate."""
        if octave + 1 == len(trend):
            slower = np.correlate(values, low[0])
        else:
            coarse = channel(i, signal.upfirdn(halfband, values, down=2)[7:-7], octave + 1)
            slower = signal.upfirdn(2 * halfband, coarse, up=2)[14 : 2 * len(coarse) - len(values) % 2]
        return slower + _excess(others, trend[octave, :, i], values, len(slower))

    def whole(i: int, values: np.ndarray) -> np.ndarray:
        rows = len(values) - 2 * stage.delay
        return channel(i, values) + _excess(first, trend[0, :, i], values, rows)

    return _each_channel(whole, x, stage.delay)


def deep_pca(stage: Any, x: np.ndarray) -> np.ndarray:
    mean, whiten, weights = (np.asarray(a, x.dtype) for a in (stage.mean, stage.whiten, stage.weights))
    scores = (x - mean) @ whiten.T
    return np.square(scores, out=scores) @ (weights.T / np.asarray(stage.limits))


def _kernel(filters: Any) -> np.ndarray:
    """(2 · filter, lag): the real parts and then the imaginary ones, latest lag first."""
    longest = max(len(real) for real, _ in filters)
    halves = [
        np.pad(np.add(real, 1j * np.array(imaginary)), (0, longest - len(real)))
        for real, imaginary in filters
    ]
    taps = np.array([np.r_[half[:0:-1], half.conj()] for half in halves])
    return np.vstack([taps.real, taps.imag])


def _excess(kernel: np.ndarray, trend: np.ndarray, values: np.ndarray, rows: int) -> np.ndarray:
    """An octave's share of the middle `rows`. One product gives all its voices, faster than an FFT for each."""
    windows = sliding_window_view(values, kernel.shape[1])
    windows, y = windows[(len(windows) - rows) // 2 :][:rows], np.empty(rows, values.dtype)
    for at in range(0, rows, BLOCK):
        real, imaginary = (kernel @ np.ascontiguousarray(windows[at : at + BLOCK].T)).reshape(2, 4, -1)
        magnitude = np.sqrt(real * real + imaginary * imaginary + 1e-20)
        y[at : at + BLOCK] = (real * np.maximum(1 - trend[:, None] / magnitude, 0)).sum(axis=0)
    return y


def _each_channel(function: Callable[[int, np.ndarray], np.ndarray], x: np.ndarray, reach: int) -> np.ndarray:
    """`function` drops `reach` rows at each end. A row within that reach of a missing one is NaN."""
    y, missing = np.full(x.T.shape, np.nan, x.dtype), np.isnan(x.sum(axis=1))
    if len(x) > 2 * reach:
        for i, values in enumerate(x.T):
            y[i, reach:-reach] = function(i, np.where(missing, 0, values))
        y[:, ndimage.maximum_filter1d(missing, 2 * reach + 1)] = np.nan
    return y.T
