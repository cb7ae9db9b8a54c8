"""The statistics of a whitened residual."""

import jax
import jax.numpy as jnp

from jaxfd.device import matmul
from jaxfd.stages.base import Leaf, Stage


class Energy(Stage):
    """Whitened residuals to energies of mean 1.

    The input is one or more residuals of `channel` features each. The output is the mean square of each (eq 40
    of the Cycle-Flow paper), then the first one's square along each row of `directions`, (direction, channel).
    """

    directions: Leaf

    def apply(self, x: jax.Array) -> jax.Array:
        residuals = x.reshape(-1, self.directions.shape[1], x.shape[1])
        along = matmul(self.directions, residuals[0])
        return jnp.concatenate([jnp.mean(residuals**2, axis=1), along**2])
