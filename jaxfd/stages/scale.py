"""Put every channel on one scale."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.stages.base import Stage

# Far past any limit, yet finite in float32 after whitening and squaring.
WILD = 1e6


class Scale(Stage):
    """Divide by each channel's healthy spread, (channel,). Infinity becomes missing; wild values are clipped."""

    spread: jax.Array

    def apply(self, x: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(x), jnp.clip(x * (1 / self.spread[:, None]), -WILD, WILD), jnp.nan)

    def on_host(self, runs: list[np.ndarray]) -> list[np.ndarray]:
        """The scaled runs in float64, for fitting the stages that follow."""
        return [np.clip(run / np.asarray(self.spread), -WILD, WILD) for run in runs]
