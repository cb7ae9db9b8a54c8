"""The losses of a Cycle-Flow adversarial network."""

from dataclasses import dataclass
from typing import cast

import jax
import jax.numpy as jnp

from jaxfd.coupling import Pair
from jaxfd.flows.networks import CouplingFlow, Perceptrons, log_density
from jaxfd.flows.training import Losses, Params


@dataclass(frozen=True)
class CycleFlow:
    """Likelihood (eq 23 of the Cycle-Flow paper) plus `weight` times least-squares adversarial terms.

    A row of data is the flow's features and then its context. One discriminator tells the flow's latents from
    Gaussian noise; the other tells the reverse flow of noise from data. Both see the context.
    """

    flow: CouplingFlow
    discriminator: tuple[int, ...] = (200, 100, 50)
    weight: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "discriminator", tuple(self.discriminator))

    @property
    def noise(self) -> int:
        return self.flow.features

    @property
    def discriminators(self) -> Perceptrons:
        return Perceptrons((self.flow.features + self.flow.context, *self.discriminator, 1), stack=(2,))

    def init(self, key: jax.Array) -> Params:
        return init_players(self.flow, self.discriminators, key)

    def loss(self, params: Params, rows: jax.Array, noise: jax.Array) -> tuple[jax.Array, Losses]:
        x, context = jnp.split(rows, [self.flow.features], axis=1)
        z, log_det = cast(Pair, self.flow.apply(params["flow"], x, context))
        drawn, _ = self.flow.apply(params["flow"], noise, context, method="inverse")
        real, fake = (
            jnp.stack([jnp.hstack([a, context]).T for a in pair]) for pair in ((noise, x), (z, drawn))
        )
        on_real, on_fake, fooled = verdicts(self.discriminators, params["discriminators"], real, fake)
        losses = {
            "likelihood": -log_density(z, log_det).mean(),
            "adversarial": 2 * jnp.mean((fooled - 1) ** 2),
            "discriminators": discriminator_loss(on_real, on_fake),
        }
        return losses["likelihood"] + self.weight * losses["adversarial"] + losses["discriminators"], losses

    def validation(self, params: Params, rows: jax.Array) -> jax.Array:
        x, context = jnp.split(rows, [self.flow.features], axis=1)
        return -log_density(*self.flow.apply(params["flow"], x, context)).mean()


def init_players(flow: CouplingFlow, discriminators: Perceptrons, key: jax.Array) -> Params:
    first, second = jax.random.split(key)
    return {
        "flow": flow.init(first, method="weights"),
        "discriminators": discriminators.init(second, method="weights"),
    }


def discriminator_loss(on_real: jax.Array, on_fake: jax.Array) -> jax.Array:
    """Eq 26 plus eq 28, from the outputs of both discriminators, (2, 1, batch)."""
    return 2 * jnp.mean((on_real - 1) ** 2 + on_fake**2)


def verdicts(
    discriminators: Perceptrons, params: Params, real: jax.Array, fake: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The discriminators on `real`, on `fake`, and on `fake` again, all (2, feature, batch).

    Gradients of the first two reach only the discriminators, and those of the third only what made `fake`. So one
    backward pass over the summed losses updates both sides.
    """
    hold = jax.lax.stop_gradient
    on_real, on_fake = (discriminators.apply(params, hold(rows)) for rows in (real, fake))
    return on_real, on_fake, discriminators.apply(hold(params), fake)  # type: ignore[return-value]
