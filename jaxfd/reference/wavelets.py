"""Wavelet transforms and denoising in PyWavelets and NumPy."""

import itertools

import numpy as np
import pywt
import scipy.fft
from numpy.typing import ArrayLike
from scipy.special import ndtr

from jaxfd.reference import dtw


def wavedec(
    data: ArrayLike, wavelet: str, mode: str = "symmetric", level: int | None = None, axis: int = -1
) -> list[np.ndarray]:
    return pywt.wavedec(np.array(data, float), wavelet, mode, level, axis)


def waverec(coeffs: list[np.ndarray], wavelet: str, mode: str = "symmetric", axis: int = -1) -> np.ndarray:
    return pywt.waverec([np.array(band, float) for band in coeffs], wavelet, mode, axis)


def cwt(data: ArrayLike, scales: ArrayLike, wavelet: str, axis: int = -1) -> np.ndarray:
    return pywt.cwt(np.array(data, float), scales, wavelet, method="fft", axis=axis)[0]


def morlet_responses(size: int, octaves: int = 8, voices: int = 4) -> np.ndarray:
    """(bands, size): the gains at `fftfreq(size)`, low-pass band last, of filters whose tails are not cut."""
    f = np.fft.fftfreq(size)
    centres = 0.5 * 2 ** (-np.arange(octaves * voices)[:, None] / voices)

    def gains(f: np.ndarray) -> np.ndarray:
        return np.exp(-18 * (f / centres - 1) ** 2) + np.exp(-18 * ((f + 1) / centres - 1) ** 2)

    edge = centres[-1] * 2 ** (-0.5 / voices)
    low = voices * np.sqrt(np.pi / 18) / np.log(2) * ndtr(6 * (1 - np.abs(f) / edge))
    return np.vstack([2 * gains(f), low]) / (gains(f).sum(axis=0) + gains(-f).sum(axis=0) + low)


def morlet_cwt(data: ArrayLike, octaves: int = 8, voices: int = 4, mode: str = "symmetric") -> np.ndarray:
    """(..., n) -> (bands, ..., n)."""
    x, reach = np.array(data, float), 2 ** (octaves + 3)
    n = x.shape[-1]
    size = scipy.fft.next_fast_len(n + 2 * reach)
    spectrum = scipy.fft.fft(pywt.pad(x, [(0, 0)] * (x.ndim - 1) + [(reach, size - n - reach)], mode))
    responses = morlet_responses(size, octaves, voices)
    return np.array([scipy.fft.ifft(spectrum * gain)[..., reach : reach + n] for gain in responses])


def icwt(coefs: np.ndarray) -> np.ndarray:
    return coefs.real.sum(axis=0)


def detail_distances(signal: ArrayLike, wavelet: str = "db4", mode: str = "symmetric") -> np.ndarray:
    """For one channel: the DTW cost per step between the middles of details j and j + 1."""

    def middle(w: np.ndarray, size: int) -> np.ndarray:
        return w[max(len(w) - size, 0) // 2 :][:size]

    depth = min(pywt.dwt_max_level(np.size(signal), wavelet), 9)
    pairs = itertools.pairwise(wavedec(signal, wavelet, mode, depth)[:0:-1])
    return np.array([dtw.distance(middle(a, 1024), middle(b, 512), normalize="length") for a, b in pairs])


def choose_thresholds(
    signal: ArrayLike, wavelet: str = "db4", mode: str = "symmetric", level: int | None = None
) -> np.ndarray:
    """For one channel, (level, 2): the lower and upper threshold of each band, finest first."""
    if level is None:
        d = detail_distances(signal, wavelet, mode)
        level = next((j + 1 for j in range(1, len(d)) if d[j] > 1.5 * d[:j].min()), len(d))
    details = wavedec(signal, wavelet, mode, level + 1)[:0:-1]
    sigma = np.quantile(np.abs(details[0]), 0.5, method="lower") / 0.6745
    universal = sigma * np.sqrt(2 * np.log(np.size(signal)))

    def psr(w: np.ndarray) -> np.ndarray:
        return np.array([side.max() / (side.sum() or 1) for side in (np.maximum(-w, 0), np.maximum(w, 0))])

    reference = (psr(details[-2]) + psr(details[-1])) / 2
    bounds = []
    for w in details[:-1]:
        factor = np.clip(1 - psr(w) / np.where(reference > 0, reference, 1), 0, 1)
        width = factor * [w.mean() - w.min(initial=0), w.max(initial=0) - w.mean()]
        noise = np.abs(w).max() <= 1.375 * np.sqrt(2 * np.log(len(w))) * np.abs(w).mean()
        bounds.append(w.mean() + np.array([-1, 1]) * np.minimum(np.inf if noise else width, universal))
    return np.array(bounds)


def apply_thresholds(
    signal: ArrayLike, bounds: np.ndarray, wavelet: str = "db4", mode: str = "symmetric"
) -> np.ndarray:
    bands = wavedec(signal, wavelet, mode, len(bounds))
    for w, (low, high) in zip(bands[:0:-1], bounds, strict=True):
        w[(low < w) & (w < high)] = 0
    return pywt.waverec(bands, wavelet, mode)[: np.size(signal)]


def denoise(
    data: ArrayLike, wavelet: str = "db4", mode: str = "symmetric", level: int | None = None, axis: int = -1
) -> np.ndarray:
    def channel(x: np.ndarray) -> np.ndarray:
        return apply_thresholds(x, choose_thresholds(x, wavelet, mode, level), wavelet, mode)

    return np.apply_along_axis(channel, axis, np.array(data, float))
