"""Wavelet denoising, with the choices made at fitting (Deep PCA paper, 2.1)."""

import jax
import jax.numpy as jnp

from jaxfd.stages.base import static
from jaxfd.stages.decimating import Decimating

WAVELET, TAPS = "db4", 8


def reach(depth: int) -> int:
    """How far to either side a denoised row looks."""
    return (TAPS - 1) * (2**depth - 1)


class Denoise(Decimating):
    """Zero the db4 details strictly between `low` and `high` (eqs 9–10), each (channel, level), finest first.

    `margin` is the delay. It is at least `reach`, and more where that keeps a later stage's grid in place.
    """

    low: jax.Array
    high: jax.Array
    margin: int = static()

    @property
    def stride(self) -> int:
        return 2 ** self.low.shape[-1]

    @property
    def delay(self) -> int:
        return self.margin

    def apply(self, x: jax.Array) -> jax.Array:
        from jaxfd import wavelets  # It imports PyWavelets and SciPy, which other models do without.

        thresholds = wavelets.Thresholds(jnp.array(self.low.shape[-1]), self.low, self.high)
        return wavelets.apply_thresholds(x, thresholds, WAVELET, "zero")[:, self.delay : -self.delay]
