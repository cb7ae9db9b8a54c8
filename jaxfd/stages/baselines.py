"""What the Cycle-Flow paper's own network, or a variational autoencoder, fails to reconstruct."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxfd import coupling
from jaxfd.device import matmul
from jaxfd.stages.base import Stage
from jaxfd.stages.scale import WILD


@dataclass(frozen=True, eq=False)
class _Residual:
    """`r = x − Σ_k network_k(x)`: eq 31 of the Cycle-Flow paper with one network, and eq 39 with two.

    `x` is the input less `centre`, the mean that rounding the model's own centre to float32 has left.
    `guard @ (x − rest)` is added to `r`. The guard, (channel, channel), is zero except along directions in which
    healthy rows never move: a network has learnt nothing there, and may pass a change straight through.
    """

    networks: tuple[Any, ...]
    centre: jax.Array
    guard: jax.Array
    rest: jax.Array

    @staticmethod
    def reconstruct(weights: Any, x: jax.Array) -> jax.Array:
        """One network's output: (channel, time) -> (channel, time)."""
        raise NotImplementedError

    def apply(self, x: jax.Array) -> jax.Array:
        x = x - self.centre[:, None]
        residual = x - sum(self.reconstruct(weights, x) for weights in self.networks)
        return jnp.clip(residual + matmul(self.guard, x - self.rest[:, None]), -WILD, WILD)


class CycleResidual(_Residual, Stage):
    """Each network is the weights of an unconditional coupling flow with a sigmoid on its scales."""

    @staticmethod
    def reconstruct(weights: coupling.Weights, x: jax.Array) -> jax.Array:
        return coupling.forward(weights, x, x[:0], "sigmoid")[0]


class VaeResidual(_Residual, Stage):
    """Each network is an encoder and a decoder. The latent is the posterior's mean, so scores are not random."""

    @staticmethod
    def reconstruct(weights: tuple[coupling.Weights, coupling.Weights], x: jax.Array) -> jax.Array:
        encoder, decoder = weights
        mean, _ = jnp.split(coupling.perceptron(encoder, x), 2)
        return coupling.perceptron(decoder, mean)


Residual = CycleResidual | VaeResidual
