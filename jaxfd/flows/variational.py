"""The variational autoencoder that the Cycle-Flow paper compares with."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxfd import coupling
from jaxfd.flows.networks import Perceptrons
from jaxfd.flows.training import Losses, Params

LATENT = 10
LOG_VARIANCE = 20.0  # The bound on a posterior's, which keeps its exponential finite.


@dataclass(frozen=True)
class Variational:
    """Squared error plus `beta` times the posterior's divergence from a standard Gaussian. The sizes are Table 3's.

    A row is `x` and then the target that is decoded from it. `beta` is twice the variance of the decoder's noise.
    """

    features: int
    beta: float = 1.0

    @property
    def noise(self) -> int:
        return LATENT

    def init(self, key: jax.Array) -> Params:
        encoder = Perceptrons((self.features, 200, 50, 2 * LATENT))
        decoder = Perceptrons((LATENT, 50, 200, self.features), silent=True)
        return tuple(
            network.init_with_output(own, method="weights")[0]
            for network, own in zip((encoder, decoder), jax.random.split(key), strict=True)
        )

    def weights(self, params: Params) -> tuple[coupling.Weights, coupling.Weights]:
        return params

    def loss(self, params: Params, rows: jax.Array, noise: jax.Array) -> tuple[jax.Array, Losses]:
        encoder, decoder = params
        x, target = jnp.split(rows.T, 2)
        mean, log_variance = jnp.split(coupling.perceptron(encoder, x), 2)
        log_variance = jnp.clip(log_variance, -LOG_VARIANCE, LOG_VARIANCE)
        decoded = coupling.perceptron(decoder, mean + jnp.exp(log_variance / 2) * noise.T)
        losses = {
            "reconstruction": jnp.mean((decoded - target) ** 2),
            "divergence": LATENT / 2 * jnp.mean(mean**2 + jnp.exp(log_variance) - 1 - log_variance),
        }
        return self.features * losses["reconstruction"] + self.beta * losses["divergence"], losses

    def validation(self, params: Params, rows: jax.Array) -> jax.Array:
        """The mean square error from the posterior's mean, as in scoring."""
        return self.loss(params, rows, jnp.zeros((len(rows), LATENT)))[1]["reconstruction"]
