"""The networks, in Flax Linen."""

import itertools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxfd import coupling


class Perceptrons(nn.Module):
    """A stack of ReLU networks with the layer `sizes`, input first. With `silent`, each starts by returning zero."""

    sizes: tuple[int, ...]
    stack: tuple[int, ...] = ()
    silent: bool = False

    @nn.compact
    def weights(self) -> coupling.Weights:
        layers = self.param("layers", self._draw)
        # Flax compares the shapes of as many arrays as both sides have, and not how they nest.
        if not isinstance(layers, tuple | list) or len(layers) != len(self.sizes) - 1:
            raise ValueError(
                f"expected a tuple of {len(self.sizes) - 1} layers, got a {type(layers).__name__} of {len(layers)}: "
                "use the params of a network of these sizes, and restore saved ones with `from_bytes(params, ...)`"
            )
        return layers

    def __call__(self, x: jax.Array) -> jax.Array:
        """(*stack, feature, batch) -> (*stack, output, batch), all networks in one vmapped pass."""
        apply = coupling.perceptron
        for _ in self.stack:
            apply = jax.vmap(apply)
        return apply(self.weights(), x)

    def _draw(self, key: jax.Array) -> coupling.Weights:
        shapes = [(*self.stack, out, in_) for in_, out in itertools.pairwise(self.sizes)]
        # One draw for all layers: each separate draw adds to the compile time.
        ends = list(itertools.accumulate(math.prod(shape) for shape in shapes))
        draws = jnp.split(jax.random.uniform(key, (ends[-1],), jnp.float32, -1, 1), ends[:-1])
        kernels = [
            d.reshape(shape) / math.sqrt(max(shape[-1], 1)) for d, shape in zip(draws, shapes, strict=True)
        ]
        if self.silent:
            kernels[-1] = jnp.zeros_like(kernels[-1])
        return tuple((kernel, jnp.zeros((*kernel.shape[:-1], 1), jnp.float32)) for kernel in kernels)


class CouplingFlow(nn.Module):
    """Affine couplings between data and a standard Gaussian, optionally given a context.

    Data is (..., features) and a context (..., context). The scale `s` and shift `t` of each coupling are
    separate networks with the `hidden` sizes; `squash`, "tanh" or "sigmoid", bounds `s`. With "tanh" a new flow
    is the identity. Calling the module runs `forward`; reach the others with `apply(..., method="inverse")`.
    """

    features: int
    context: int = 0
    couplings: int = 4
    hidden: tuple[int, ...] = (100, 100)
    squash: str = "tanh"

    def __post_init__(self) -> None:
        self.hidden = tuple(self.hidden)  # Flax hashes a module by its fields as they were given.
        super().__post_init__()

    def setup(self) -> None:
        if self.squash not in coupling.SQUASHES:
            raise ValueError(f"squash is one of {', '.join(coupling.SQUASHES)}, got {self.squash!r}")
        kept = self.features // 2
        sizes = (kept + self.context, *self.hidden, self.features - kept)
        self.networks = Perceptrons(sizes, (self.couplings, 2), silent=True)

    def __call__(self, x: jax.Array, context: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        return self.forward(x, context)

    def weights(self) -> coupling.Weights:
        return self.networks.weights()

    def forward(self, x: jax.Array, context: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        """The latent `z`, and `log |det ∂z/∂x|`."""
        return self._run(coupling.forward, x, context)

    def inverse(self, z: jax.Array, context: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        """The data `x`, and `log |det ∂x/∂z|`."""
        return self._run(coupling.inverse, z, context)

    def log_prob(self, x: jax.Array, context: jax.Array | None = None) -> jax.Array:
        """The log-density of `x`, by eq 9 of the Cycle-Flow paper."""
        return log_density(*self.forward(x, context))

    def sample(
        self, key: jax.Array, shape: tuple[int, ...] = (), context: jax.Array | None = None
    ) -> jax.Array:
        """Draws of shape (*shape, features). The context broadcasts against `shape`."""
        shape = jnp.broadcast_shapes(shape, jnp.shape(context)[:-1] if context is not None else ())
        return self.inverse(jax.random.normal(key, (*shape, self.features)), context)[0]

    def _run(
        self, direction: Callable, x: jax.Array, context: jax.Array | None
    ) -> tuple[jax.Array, jax.Array]:
        x = jnp.asarray(x)
        context = x[..., :0] if context is None else jnp.asarray(context)
        if (*x.shape[-1:], *context.shape[-1:]) != (self.features, self.context):
            raise ValueError(
                f"expected {self.features} features and a context of {self.context} in the last axis, "
                f"got shapes {x.shape} and {context.shape}"
            )
        batch, weights = x.shape[:-1], self.weights()
        context = jnp.broadcast_to(context, (*batch, self.context)).reshape(math.prod(batch), self.context)
        y, log_det = direction(weights, x.reshape(-1, self.features).T, context.T, self.squash)
        return y.T.reshape(x.shape), log_det.reshape(batch)


def log_density(z: jax.Array, log_det: jax.Array) -> jax.Array:
    return log_det - 0.5 * jnp.sum(z**2 + math.log(2 * math.pi), axis=-1)
