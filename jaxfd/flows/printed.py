"""The losses of the Cycle-Flow paper, as it prints them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxfd import coupling
from jaxfd.flows.adversarial import discriminator_loss, init_players, verdicts
from jaxfd.flows.networks import CouplingFlow, Perceptrons
from jaxfd.flows.training import Losses, Params

# Without a floor under 1 − D, the flow runs to infinity after a discriminator that has saturated.
LEAST_DOUBT = 1e-2


@dataclass(frozen=True)
class PrintedCycleFlow:
    """A flow `H` from `x` to a target, and back, trained by two discriminators alone. The sizes are Table 2's.

    A row is `x` and then its target. With the first network's residual as the target the losses are eqs 32–36,
    and with `x` itself they are eqs 25–29.
    """

    features: int

    @property
    def noise(self) -> int:
        return 0

    @property
    def flow(self) -> CouplingFlow:
        return CouplingFlow(self.features, couplings=4, hidden=(100, 100), squash="sigmoid")

    @property
    def discriminators(self) -> Perceptrons:
        return Perceptrons((self.features, 200, 100, 50, 1), stack=(2,))

    def init(self, key: jax.Array) -> Params:
        return init_players(self.flow, self.discriminators, key)

    def weights(self, params: Params) -> coupling.Weights:
        return self.flow.apply(params["flow"], method="weights")  # type: ignore[return-value]

    def loss(self, params: Params, rows: jax.Array, noise: jax.Array) -> tuple[jax.Array, Losses]:
        x, target = jnp.split(rows, 2, axis=1)
        forward, _ = self.flow.apply(params["flow"], x)
        reverse, _ = self.flow.apply(params["flow"], target, method="inverse")
        real, fake = jnp.stack([target.T, x.T]), jnp.stack([forward.T, reverse.T])
        on_real, on_fake, fooled = map(
            jax.nn.sigmoid, verdicts(self.discriminators, params["discriminators"], real, fake)
        )
        # The flow does not move the log D(real) of eqs 25 and 27.
        adversarial = 2 * jnp.mean(jnp.log(jnp.maximum(1 - fooled, LEAST_DOUBT)))
        discriminators = discriminator_loss(on_real, on_fake)
        losses = {
            "adversarial": adversarial,
            "discriminators": discriminators,
            "reconstruction": jnp.mean((forward - target) ** 2),
        }
        return adversarial + discriminators, losses

    def validation(self, params: Params, rows: jax.Array) -> jax.Array:
        """The mean square error, which the paper plots as its training loss."""
        x, target = jnp.split(rows, 2, axis=1)
        return jnp.mean((self.flow.apply(params["flow"], x)[0] - target) ** 2)
