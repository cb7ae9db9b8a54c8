"""Space vectors: three phase values as one complex number whose length is their peak."""

import math

import jax
import jax.numpy as jnp
from jax import lax

SQRT3 = math.sqrt(3)


def to_vector(phases: jax.Array) -> jax.Array:
    """Clarke's transform of the first three values. What they have in common drops out."""
    a, b, c = phases[0], phases[1], phases[2]
    return lax.complex((2 * a - b - c) * (1 / 3), (b - c) * (1 / SQRT3))


def to_phases(vector: jax.Array) -> jax.Array:
    """The three phase values, which sum to zero."""
    x, y = vector.real, vector.imag * SQRT3
    return jnp.stack([x, 0.5 * (y - x), -0.5 * (y + x)])


def rotation(angle: float | jax.Array) -> jax.Array:
    """exp(j·angle)."""
    return lax.complex(jnp.cos(angle), jnp.sin(angle))


def length(vector: jax.Array) -> jax.Array:
    return jnp.sqrt(vector.real**2 + vector.imag**2)
