"""The flow's linear start: predict each row from the rows before it, and whiten what is left."""

import jax
import jax.numpy as jnp

from jaxfd.device import matmul
from jaxfd.stages.base import Leaf, Stage, static


class Predict(Stage):
    """`u_t = Σ_k taps[k] x_{t−k} + bias`, which is `chol(Σ)⁻¹ (x_t − B c_t − b)` as one filter.

    taps is (lags + 1, channel, channel). With `keeps_input` the output is `u` and then `x`, for a flow's context.
    """

    taps: Leaf
    bias: Leaf
    keeps_input: bool = static(default=False)

    @property
    def memory(self) -> int:
        return self.taps.shape[-3] - 1

    def apply(self, x: jax.Array) -> jax.Array:
        lags, rows = self.memory, x.shape[1] - self.memory
        # One product and shifted sums: twice as fast as building the lagged matrix, or as a convolution.
        terms = matmul(self.taps.reshape(-1, len(x)), x).reshape(lags + 1, -1, x.shape[1])
        u = sum((terms[k, :, lags - k : lags - k + rows] for k in range(lags + 1)), self.bias[:, None])
        return jnp.concatenate([u, x[:, lags:]]) if self.keeps_input else u
