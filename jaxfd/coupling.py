"""Perceptrons and affine couplings as pure functions of their weights.

Arrays are (feature, batch), which a CPU multiplies faster than (batch, feature). Equation numbers are those of
the Cycle-Flow paper. `jaxfd.flows` wraps these functions in Flax; scoring calls them without importing it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxfd.device import by_platform, matmul

Pair = tuple[jax.Array, jax.Array]
# One (kernel, bias) per layer: (..., out, in) and (..., out, 1). Leading axes stack networks of one shape.
Weights = tuple[Pair, ...]

SQUASHES = {"tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid}


def perceptron(weights: Weights, x: jax.Array) -> jax.Array:
    """Dense layers with ReLU between them."""
    for depth, (kernel, bias) in enumerate(weights):
        x = _product(kernel, jax.nn.relu(x) if depth else x) + bias
    return x


def _product(kernel: jax.Array, x: jax.Array) -> jax.Array:
    """For one column it is a sum, which XLA fuses with the rest of the layer."""
    return jnp.sum(kernel * x.mT, axis=-1, keepdims=True) if x.shape[-1] == 1 else matmul(kernel, x)


def forward(weights: Weights, x: jax.Array, context: jax.Array, squash: str) -> Pair:
    """The latent and the log-determinant, (batch,), by eqs 16–17 and 20–21. `weights` are stacked (coupling, 2).

    Each coupling keeps the first half of the features, moves the rest, and swaps the two parts.
    """
    half = len(x) // 2

    def couple(carry: Pair, own: Weights) -> tuple[Pair, None]:
        kept, moved = jnp.split(carry[0], [half])
        s, t = _scale_and_shift(own, kept, context, squash)
        return (jnp.concatenate([moved * jnp.exp(s) + t, kept]), carry[1] + s.sum(axis=0)), None

    z, log_det = _scan(couple, x, weights, reverse=False)
    return jnp.roll(z, len(weights[0][0]) * half, axis=0), log_det


def inverse(weights: Weights, z: jax.Array, context: jax.Array, squash: str) -> Pair:
    """The input of `forward`, and the log-determinant of this direction, by eqs 18–19 and 22."""
    half = len(z) // 2

    def uncouple(carry: Pair, own: Weights) -> tuple[Pair, None]:
        moved, kept = jnp.split(carry[0], [len(z) - half])
        s, t = _scale_and_shift(own, kept, context, squash)
        return (jnp.concatenate([kept, (moved - t) * jnp.exp(-s)]), carry[1] - s.sum(axis=0)), None

    return _scan(uncouple, jnp.roll(z, -len(weights[0][0]) * half, axis=0), weights, reverse=True)


def _scan(couple: Callable, x: jax.Array, weights: Weights, reverse: bool) -> Pair:
    # A turn of a loop costs an accelerator more than a small coupling does.
    unroll = by_platform(cpu=False, accelerator=True)
    x = x.astype(jnp.result_type(x, weights[0][0]))
    return jax.lax.scan(couple, (x, jnp.zeros_like(x[0])), weights, reverse=reverse, unroll=unroll)[0]


def _scale_and_shift(weights: Weights, kept: jax.Array, context: jax.Array, squash: str) -> Pair:
    s, t = jax.vmap(perceptron, (0, None))(weights, jnp.concatenate([kept, context.astype(kept.dtype)]))
    return SQUASHES[squash](s), t


def in_blocks(direction: Callable, weights: Weights, x: jax.Array, context: jax.Array, squash: str) -> Pair:
    """`forward` or `inverse` over a batch of any size, with hidden layers that stay in the cache."""
    rows, size = x.shape[1], by_platform(cpu=256, accelerator=2**18)
    if rows <= 4 * size:
        return direction(weights, x, context, squash)
    both = jnp.pad(jnp.concatenate([x, context]), ((0, 0), (0, -rows % size)))
    blocks = both.reshape(len(both), -1, size).swapaxes(0, 1)
    y, log_det = jax.lax.map(lambda b: direction(weights, b[: len(x)], b[len(x) :], squash), blocks)
    return y.swapaxes(0, 1).reshape(len(x), -1)[:, :rows], log_det.ravel()[:rows]
