"""Gaussian kernel density estimates, and the control limits they give (Deep PCA paper, eqs 35–37).

No grid is laid over the range of the data, so heavy tails and outliers cost no accuracy.
Samples lie along `axis`. Their other axes are a batch, against which the remaining arguments broadcast.
NaN and infinity count as missing, and a sample with nothing else gives NaN.
"""

from jaxfd.kde._api import MAX_TERMS, MAX_VALUES, MIN_TAIL, cdf, density, quantile, silverman

__all__ = ["MAX_TERMS", "MAX_VALUES", "MIN_TAIL", "cdf", "density", "quantile", "silverman"]
