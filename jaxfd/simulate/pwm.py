"""Three-level carrier modulation, with switching instants in closed form."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Switching(NamedTuple):
    """The share of an interval that each leg spends on each rail. It spends the rest on the midpoint."""

    upper: jax.Array
    lower: jax.Array


def compare(modulation: jax.Array, phase: jax.Array, span: jax.Array) -> Switching:
    """Compare references in [-1, 1] with two stacked triangles, from `phase` for `span` carrier cycles.

    The shares are exact wherever the edges fall, so a step need not resolve them.
    """

    def share_below(level: jax.Array) -> jax.Array:
        def cycles_below(phase: jax.Array) -> jax.Array:
            valley = jnp.floor(phase + 0.5)
            return valley * level + jnp.clip(phase - valley, -level / 2, level / 2)

        return (cycles_below(phase + span) - cycles_below(phase)) / span

    return Switching(
        upper=share_below(jnp.clip(modulation, 0, 1)), lower=1 - share_below(jnp.clip(modulation + 1, 0, 1))
    )


def misfire(switching: Switching, modulation: jax.Array, share: jax.Array) -> Switching:
    """Move each leg one level towards the rail opposite its reference, for `share` of the interval."""
    midpoint = 1 - switching.upper - switching.lower
    positive = modulation >= 0
    return Switching(
        upper=switching.upper + share * jnp.where(positive, -switching.upper, midpoint),
        lower=switching.lower + share * jnp.where(positive, midpoint, -switching.lower),
    )
