"""Couplings that make the linear start's residual Gaussian, given what the signal has just been doing."""

import jax
import jax.numpy as jnp

from jaxfd import coupling
from jaxfd.device import matmul
from jaxfd.stages.base import Leaf, Stage
from jaxfd.stages.limits import widen

HISTORY = 32
LAGS = 8


def history_features(x: Leaf) -> Leaf:
    """Where each channel is, and its recent amplitudes: (channel, HISTORY + time) -> (feature, time).

    Row t is described by earlier rows alone. It also takes NumPy arrays.
    """
    xp = x.__array_namespace__()
    x, rows = x[:, :-1], x.shape[1] - HISTORY
    power = widen(x * x, 1, 4)
    amplitudes = [xp.log(mean + 1e-4) for mean in (power, widen(power, 4, HISTORY))]
    lagged = [x[:, : x.shape[1] - k] for k in range(LAGS)]
    if rows == 1:  # One operation, where a stream would pay for each lag.
        lagged = [x[:, : -LAGS - 1 : -1].T.reshape(-1, 1)]
    parts = [*lagged, *amplitudes]
    return xp.concatenate([part[:, part.shape[1] - rows :] for part in parts])


class Flow(Stage):
    """The residual `u` and the signal `x` to `u` and its latent `H(u | c)`.

    The context `c` is `whiten @ (features − mean)`, held between `low` and `high`: past what healthy data has
    shown, a network would extrapolate, and could explain a fault away.
    """

    mean: Leaf
    whiten: Leaf
    low: Leaf
    high: Leaf
    weights: coupling.Weights

    @property
    def memory(self) -> int:
        return HISTORY

    def apply(self, x: jax.Array) -> jax.Array:
        u, signal = jnp.split(x, 2)
        u = u[:, HISTORY:]
        context = matmul(self.whiten, history_features(signal) - self.mean[:, None])
        context = jnp.clip(context, self.low[:, None], self.high[:, None])
        return jnp.concatenate([u, coupling.forward(self.weights, u, context, "tanh")[0]])
