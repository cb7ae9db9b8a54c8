"""Gaussian kernel density estimates of one sample, summed directly."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats


def silverman(sample: ArrayLike) -> float:
    values = _finite(sample)
    n = len(values)
    quartiles = [(n - 1) // 4, n - 1 - (n - 1) // 4]
    low, high = np.partition(values, quartiles)[quartiles]
    spread = high - low or min(np.abs(values[values != low] - low), default=0.0)
    if not spread:
        return float(max(np.finfo(float).eps * abs(low), np.finfo(float).tiny ** 0.5))
    return float(min(values.std(ddof=1), spread / (2 * special.ndtri(0.75))) * (0.75 * n) ** -0.2)


def density(sample: ArrayLike, x: ArrayLike, bandwidth: float | None = None) -> np.ndarray:
    h = bandwidth or silverman(sample)
    return stats.norm.pdf(np.asarray(x, float)[..., None], _finite(sample), h).mean(axis=-1)


def cdf(sample: ArrayLike, x: ArrayLike, bandwidth: float | None = None) -> np.ndarray:
    h = bandwidth or silverman(sample)
    return special.ndtr((np.asarray(x, float)[..., None] - _finite(sample)) / h).mean(axis=-1)


def quantile(sample: ArrayLike, q: float, bandwidth: float | None = None) -> float:
    values, h = _finite(sample), bandwidth or silverman(sample)
    q *= 1 - 1e-15  # Where the CDF is flat at q, take the lower end.
    centre = np.quantile(values, q, method="inverted_cdf")
    z = (values - centre) / h
    below, z = np.count_nonzero(z < -20), z[np.abs(z) <= 20]

    def excess(t: float) -> float:
        return below + special.ndtr(t - z).sum() - q * len(values)

    return float(centre + h * optimize.brentq(excess, -10, 10))


def _finite(sample: ArrayLike) -> np.ndarray:
    values = np.asarray(sample, float)
    return values[np.isfinite(values)]
