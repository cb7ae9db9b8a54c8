"""Perceptrons and affine couplings as pure functions of their weights.

Arrays are (feature, batch), which a CPU multiplies faster than (batch, feature). Equation numbers are those of
the Cycle-Flow paper. `jaxfd.flows` wraps these functions in Flax; scoring calls them without importing it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxfd.device import by_platform, matmul

# One (kernel, bias) per layer: (..., out, in) and (..., out, 1). Leading axes stack networks of one shape.
Weights = tuple[tuple[jax.Array, jax.Array], ...]

SQUASHES = {"tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid}


def perceptron(weights: Weights, x: jax.Array) -> jax.Array:
    """Dense layers with ReLU between them."""
    for depth, (kernel, bias) in enumerate(weights):
        x = matmul(kernel, jax.nn.relu(x) if depth else x) + bias
    return x


def forward(weights: Weights, x: jax.Array, context: jax.Array, squash: str) -> tuple[jax.Array, jax.Array]:
    """The latent and the log-determinant, (batch,), by eqs 16–17 and 20–21. `weights` are stacked (coupling, 2).

    Each coupling keeps the first half of the features, moves the rest, and swaps the two parts.
    """
    couplings, half = len(weights[0][0]), len(x) // 2
    log_det = jnp.zeros_like(x[0])
    for i in range(couplings):
        kept, moved = x[:half], x[half:]
        s, t = _scale_and_shift(weights, i, kept, context, squash)
        x, log_det = jnp.concatenate([moved * jnp.exp(s) + t, kept]), log_det + s.sum(axis=0)
    return jnp.roll(x, couplings * half, axis=0), log_det


def inverse(weights: Weights, z: jax.Array, context: jax.Array, squash: str) -> tuple[jax.Array, jax.Array]:
    """The input of `forward`, and the log-determinant of this direction, by eqs 18–19 and 22."""
    couplings, half = len(weights[0][0]), len(z) // 2
    z, log_det = jnp.roll(z, -couplings * half, axis=0), jnp.zeros_like(z[0])
    for i in reversed(range(couplings)):
        moved, kept = z[: len(z) - half], z[len(z) - half :]
        s, t = _scale_and_shift(weights, i, kept, context, squash)
        z, log_det = jnp.concatenate([kept, (moved - t) * jnp.exp(-s)]), log_det - s.sum(axis=0)
    return z, log_det


def _scale_and_shift(
    weights: Weights, i: int, kept: jax.Array, context: jax.Array, squash: str
) -> tuple[jax.Array, jax.Array]:
    given = jnp.concatenate([kept, context])
    s, t = (
        perceptron(tuple((kernel[i, j], bias[i, j]) for kernel, bias in weights), given) for j in range(2)
    )
    return SQUASHES[squash](s), t


def in_blocks(
    direction: Callable, weights: Weights, x: jax.Array, context: jax.Array, squash: str
) -> tuple[jax.Array, jax.Array]:
    """`forward` or `inverse` over a batch of any size, with hidden layers that stay in the cache."""
    rows, size = x.shape[1], by_platform(cpu=256, accelerator=2**18)
    if rows <= 4 * size:
        return direction(weights, x, context, squash)
    both = jnp.pad(jnp.concatenate([x, context]), ((0, 0), (0, -rows % size)))
    blocks = both.reshape(len(both), -1, size).swapaxes(0, 1)
    y, log_det = jax.lax.map(lambda b: direction(weights, b[: len(x)], b[len(x) :], squash), blocks)
    return y.swapaxes(0, 1).reshape(len(x), -1)[:, :rows], log_det.ravel()[:rows]
