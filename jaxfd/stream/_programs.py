"""The compiled steps of a stream. Each array passed adds to a dispatch, so they take few."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.stages.base import Carry, Stage

State = list[jax.Array]


class Programs:
    """Shared by all pipelines of one structure.

    `weights` is a pipeline's arrays in one vector. A state is the leaves of a carry that are not empty: they stay
    apart because packing would copy them all for every row.
    """

    def __init__(self, structure: Any, shapes: tuple[tuple[int, ...], ...], channels: int) -> None:
        self._structure, self._shapes = structure, shapes
        self._init = jax.jit(lambda weights: self._stage(weights).init(jnp.zeros((1, channels), jnp.float32)))
        weights = jax.ShapeDtypeStruct((sum(map(math.prod, shapes)),), jnp.float32)
        self._leaves, self._carry = jax.tree.flatten(self._init.eval_shape(weights))
        self.one_row = jax.jit(
            lambda weights, *rest: self._step(self._stage(weights), *rest), donate_argnums=1
        )
        self.advance = jax.jit(self._advance, donate_argnums=1)

    def init(self, weights: jax.Array) -> State:
        return _state(self._init(weights))

    def _stage(self, weights: jax.Array) -> Stage:
        sizes = [math.prod(shape) for shape in self._shapes]
        return self._structure.unflatten(map(jax.lax.reshape, jax.lax.split(weights, sizes), self._shapes))

    def _step(
        self, stage: Stage, state: State, block: jax.Array, count: Any = None
    ) -> tuple[State, jax.Array]:
        held = iter(state)
        leaves = [next(held) if leaf.size else jnp.zeros(leaf.shape, leaf.dtype) for leaf in self._leaves]
        carry, output = stage.step(jax.tree.unflatten(self._carry, leaves), block, count)
        return _state(carry), output[:, 0]

    def _advance(
        self, weights: jax.Array, state: State, blocks: jax.Array, rows: Any
    ) -> tuple[State, jax.Array]:
        """Step through the first `rows` rows of `blocks`, (block, time, channel)."""
        stage, (count, size, _) = self._stage(weights), blocks.shape
        if count == 1:
            return self._step(stage, state, blocks[0], rows)

        def advance(i: jax.Array, held: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, scores = self._step(stage, held[0], blocks[i], jnp.minimum(rows - i * size, size))
            return state, jax.lax.dynamic_update_slice_in_dim(held[1], scores, i * size, 0)

        scores = jnp.zeros(count * size, jnp.float32)
        return jax.lax.fori_loop(0, jax.lax.div(rows + size - 1, size), advance, (state, scores))


def programs(pipeline: Stage, channels: int) -> tuple[Programs, jax.Array]:
    """The programs for this pipeline, and the `weights` to call them with."""
    leaves, structure = jax.tree.flatten(pipeline)
    weights = jax.device_put(np.concatenate([np.ravel(np.asarray(leaf, np.float32)) for leaf in leaves]))
    return _shared(structure, tuple(map(np.shape, leaves)), channels), weights


_shared = functools.lru_cache(64)(Programs)


def _state(carry: Carry) -> State:
    return [leaf for leaf in jax.tree.leaves(carry) if leaf.size]
