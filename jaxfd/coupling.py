"""Perceptrons and affine couplings as pure functions of their weights.

Arrays are (feature, batch), which a CPU multiplies faster than (batch, feature). Equation numbers are those of
the Cycle-Flow paper. `jaxfd.flows` wraps these functions in Flax; scoring calls them without importing it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxfd.device import by_platform, cores, matmul, varying

Pair = tuple[jax.Array, jax.Array]
# One (kernel, bias) per layer: (..., out, in) and (..., out, 1). Leading axes stack networks of one shape.
Weights = tuple[Pair, ...]

APART = 2**21  # Terms of a product. A CPU does larger ones faster one by one than in a batch.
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

    def couple(own: Weights, x: jax.Array, log_det: jax.Array, context: jax.Array) -> Pair:
        kept, moved = jnp.split(x, [half])
        s, t = _scale_and_shift(own, kept, context, squash)
        return jnp.concatenate([moved * jnp.exp(s) + t, kept]), log_det + s.sum(axis=0)

    z, log_det = _each(couple, weights, x, context, reverse=False)
    return jnp.roll(z, len(weights[0][0]) * half, axis=0), log_det


def inverse(weights: Weights, z: jax.Array, context: jax.Array, squash: str) -> Pair:
    """The input of `forward`, and the log-determinant of this direction, by eqs 18–19 and 22."""
    half = len(z) // 2

    def uncouple(own: Weights, z: jax.Array, log_det: jax.Array, context: jax.Array) -> Pair:
        moved, kept = jnp.split(z, [len(z) - half])
        s, t = _scale_and_shift(own, kept, context, squash)
        return jnp.concatenate([kept, (moved - t) * jnp.exp(-s)]), log_det - s.sum(axis=0)

    return _each(uncouple, weights, jnp.roll(z, -len(weights[0][0]) * half, axis=0), context, reverse=True)


def _each(
    couple: Callable[..., Pair], weights: Weights, x: jax.Array, context: jax.Array, reverse: bool
) -> Pair:
    """Every coupling in turn. A large batch goes through each in blocks, whose hidden layers stay in the cache."""
    # XLA shares a product among cores only when it is large.
    rows, size = x.shape[1], by_platform(cpu=256 if cores() == 1 else 4096, accelerator=2**18)
    x, whole = x.astype(jnp.result_type(x, weights[0][0])), rows <= 4 * size
    if not whole:
        padded = (jnp.pad(part, ((0, 0), (0, -rows % size))) for part in (x, context))
        x, context = (part.reshape(len(part), -(-rows // size), size).swapaxes(0, 1) for part in padded)

    def turn(carry: Pair, own: Weights) -> tuple[Pair, None]:
        if whole:
            return couple(own, *carry, context), None
        return jax.lax.map(lambda block: couple(own, *block), (*carry, context)), None

    # A turn of a loop costs more than a coupling of one row does, or on an accelerator than any small one.
    unroll = by_platform(cpu=rows == 1, accelerator=True)
    start = varying((x, jnp.zeros_like(x[..., 0, :])), (weights, x, context))
    (y, log_det), _ = jax.lax.scan(turn, start, weights, reverse=reverse, unroll=unroll)
    if whole:
        return y, log_det
    return y.swapaxes(0, 1).reshape(y.shape[1], -1)[:, :rows], log_det.ravel()[:rows]


def _scale_and_shift(weights: Weights, kept: jax.Array, context: jax.Array, squash: str) -> Pair:
    given = jnp.concatenate([kept, context.astype(kept.dtype)])
    if by_platform(
        cpu=max(kernel[0].size for kernel, _ in weights) * given.shape[1] > APART, accelerator=False
    ):
        s, t = (perceptron(tuple((k[i], b[i]) for k, b in weights), given) for i in range(2))
    else:
        s, t = jax.vmap(perceptron, (0, None))(weights, given)
    return SQUASHES[squash](s), t
