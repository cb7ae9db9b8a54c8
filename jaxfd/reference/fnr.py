"""The stages of `fnr`, `deep-pca` and `pca`. Arrays are (time, feature)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

BLOCK = 1024  # Rows that stay in the cache.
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
    taps, trend = np.asarray(stage.taps, x.dtype)[..., ::-1], np.asarray(stage.trend, x.dtype)
    halfband = HALFBAND.astype(x.dtype)

    def excess(i: int, values: np.ndarray, bands: slice) -> np.ndarray:
        """One matrix product for all these bands, in blocks: faster than an FFT for each."""
        kernel, windows = np.vstack(taps[:, bands]), sliding_window_view(values, taps.shape[2])
        out = np.empty(len(windows), x.dtype)
        for at in range(0, len(out), BLOCK):
            w = kernel @ np.ascontiguousarray(windows[at : at + BLOCK].T)
            real, imaginary = w.reshape(2, -1, w.shape[1])
            magnitude = np.sqrt(real * real + imaginary * imaginary + 1e-20)
            out[at : at + BLOCK] = (real * np.maximum(1 - trend[bands, i, None] / magnitude, 0)).sum(axis=0)
        return out

    def channel(i: int, values: np.ndarray, first: int = 0) -> np.ndarray:
        """The bands from `first` on. Those after the next octave run at half the rate."""
        stop = first + (4 if first else 8)
        if stop + 1 == len(trend):
            return excess(i, values, slice(first, None))
        coarse = channel(i, signal.upfirdn(halfband, values, down=2)[7:-7], stop)
        slower = signal.upfirdn(2 * halfband, coarse, up=2)[14 : 2 * len(coarse) - len(values) % 2]
        own = excess(i, values, slice(first, stop))
        margin = (len(own) - len(slower)) // 2
        return own[margin:-margin] + slower

    def padded(i: int, values: np.ndarray) -> np.ndarray:
        return channel(i, np.pad(values, (0, 2 * stage.delay)))[: len(values) - 2 * stage.delay]

    return _each_channel(padded, x, stage.delay)


def deep_pca(stage: Any, x: np.ndarray) -> np.ndarray:
    mean, whiten, weights = (np.asarray(a, x.dtype) for a in (stage.mean, stage.whiten, stage.weights))
    scores = (x - mean) @ whiten.T
    return np.square(scores, out=scores) @ (weights.T / np.asarray(stage.limits))


def _each_channel(function: Callable[[int, np.ndarray], np.ndarray], x: np.ndarray, reach: int) -> np.ndarray:
    """`function` drops `reach` rows at each end. A row within that reach of a missing one is NaN."""
    y, missing = np.full(x.T.shape, np.nan, x.dtype), np.isnan(x.sum(axis=1))
    if len(x) > 2 * reach:
        for i, values in enumerate(x.T):
            y[i, reach:-reach] = function(i, np.where(missing, 0, values))
        y[:, ndimage.maximum_filter1d(missing, 2 * reach + 1)] = np.nan
    return y.T
