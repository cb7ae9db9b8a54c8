"""Put every channel on one scale."""

import jax
import jax.numpy as jnp

from jaxfd.stages.base import Leaf, Stage

# Far past any limit, yet finite in float32 after whitening and squaring.
WILD = 1e6


class Scale(Stage):
    """Divide by each channel's healthy spread, (channel,). Infinity becomes missing; wild values are clipped."""

    spread: Leaf

    def apply(self, x: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(x), jnp.clip(x * (1 / self.spread[:, None]), -WILD, WILD), jnp.nan)
