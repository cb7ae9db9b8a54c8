"""The statistics of Deep PCA."""

import jax

from jaxfd import pca
from jaxfd.stages.base import Stage, static


class DeepPca(Stage):
    """Rows to each T² and SPE over its KDE limit: the fault vector of the Deep PCA paper's eq 40.

    `whiten @ (x − mean)` is the whitened row, and `weights`, (statistic, channel), sums its squares into the
    statistics called `names`. `limits`, (statistic,), are those of eqs 36–37.
    """

    mean: jax.Array
    whiten: jax.Array
    weights: jax.Array
    limits: jax.Array
    names: tuple[str, ...] = static()

    def apply(self, x: jax.Array) -> jax.Array:
        return pca.quadratic(self.weights / self.limits[:, None], self.whiten, x - self.mean[:, None])
