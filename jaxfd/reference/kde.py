"""Gaussian kernel density estimates of one sample, summed directly."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats


def silverman(sample: ArrayLike) -> float:
    values = _finite(sample)
    low, high = np.quantile(values, [0.25, 0.75])
    others = np.abs(values[values != low] - low)
    spread = high - low or min(others, default=0.0)
    deviation = min(values.std(ddof=1), spread / (2 * special.ndtri(0.75))) if spread else 0.0
    return float(max(deviation * (0.75 * len(values)) ** -0.2, np.spacing(abs(low))))


def density(sample: ArrayLike, x: ArrayLike, bandwidth: float | None = None) -> np.ndarray:
    h = bandwidth or silverman(sample)
    return stats.norm.pdf(np.asarray(x, float)[..., None], _finite(sample), h).mean(axis=-1)


def cdf(sample: ArrayLike, x: ArrayLike, bandwidth: float | None = None) -> np.ndarray:
    h = bandwidth or silverman(sample)
    return special.ndtr((np.asarray(x, float)[..., None] - _finite(sample)) / h).mean(axis=-1)


def quantile(sample: ArrayLike, q: float, bandwidth: float | None = None) -> float:
    values, h = _finite(sample), bandwidth or silverman(sample)
    centre = np.quantile(values, q, method="inverted_cdf")
    z = (values - centre) / h
    below, z = np.count_nonzero(z < -20), z[np.abs(z) <= 20]

    def excess(t: float) -> float:
        return below + special.ndtr(t - z).sum() - q * len(values) * (1 - 1e-14)

    return float(centre + h * optimize.brentq(excess, -10, 10))


def _finite(sample: ArrayLike) -> np.ndarray:
    values = np.asarray(sample, float)
    return values[np.isfinite(values)]
