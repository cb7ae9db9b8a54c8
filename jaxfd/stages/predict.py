"""The flow's linear start: predict each row from the rows before it, and whiten what is left."""

import math

import jax
import jax.numpy as jnp

from jaxfd.device import by_platform, matmul
from jaxfd.stages.base import Leaf, Stage, static

DEPTH = 36  # A product with this many terms in each sum is as quick as a deeper one.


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
        u = _filtered(self.taps, x) + self.bias[:, None]
        return jnp.concatenate([u, x[:, self.memory :]]) if self.keeps_input else u


def _filtered(taps: jax.Array, x: jax.Array) -> jax.Array:
    """`Σ_k taps[k] x_{t−k}`: (channel, lags + time) -> (channel, time).

    Lags go in groups, so one product takes a few shifted copies of `x` and gives a few terms to shift and add. Far less
    is written than with a copy for each lag, or a term for each, and a convolution is slower than either.
    """
    length, channels, rows = len(taps), len(x), x.shape[1] - len(taps) + 1
    if rows == 1:
        return jnp.sum(taps * x[:, ::-1].T[:, None], axis=(0, 2))[:, None]
    group = max(1, min(math.isqrt(length), DEPTH // channels))
    # The last group overlaps the one before, with zero taps. Past the last lag, 0 × NaN would spoil a judged row.
    firsts = [*range(0, length - group, group), length - group]
    overlap = jnp.zeros((-length % group, channels, channels), taps.dtype)
    whole = group * (len(firsts) - 1)
    groups = jnp.concatenate([taps[:whole], overlap, taps[whole:]]).reshape(-1, group, channels, channels)
    lagged = jnp.concatenate([x[:, group - 1 - k : x.shape[1] - k] for k in range(group)])
    # Whole, the product for a few channels is just large enough for XLA to share among threads, and lose by it.
    halves = jnp.array_split(groups.swapaxes(1, 2), by_platform(cpu=min(2, len(groups)), accelerator=1))
    terms = [
        term
        for half in halves
        for term in matmul(half.reshape(-1, len(lagged)), lagged).reshape(len(half), channels, -1)
    ]
    parts = [term[:, length - group - first :][:, :rows] for term, first in zip(terms, firsts, strict=True)]
    return sum(parts[1:], parts[0])
