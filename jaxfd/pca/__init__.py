"""Principal components, and the T² and SPE of Deep PCA (Deep PCA paper, 3.1). Data is (time, channel).

The PCA of a projection on some principal axes returns those same axes. So one eigendecomposition serves the
whole tree: each statistic is a sum over a range of axes, and a tree is just the sizes of those ranges.
"""

from jaxfd.pca._components import (
    MAX_ORDER,
    Components,
    decompose,
    fit,
    names,
    quadratic,
    split,
    statistics,
    weights,
)

__all__ = [
    "MAX_ORDER",
    "Components",
    "decompose",
    "fit",
    "names",
    "quadratic",
    "split",
    "statistics",
    "weights",
]
