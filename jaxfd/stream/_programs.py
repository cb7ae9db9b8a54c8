"""The compiled steps of a stream. They take flat lists of arrays, which are the quickest to dispatch."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.stages.base import Carry, Stage

Arrays = list[jax.Array]

_ROW_STEPS: weakref.WeakKeyDictionary[Stage, Callable] = weakref.WeakKeyDictionary()


class Programs:
    """Shared by all pipelines of one structure. A state is the leaves of a carry that are not empty."""

    def __init__(self, structure: Any, weights: tuple[jax.ShapeDtypeStruct, ...], channels: int) -> None:
        self._structure = structure
        init = jax.jit(
            lambda weights: structure.unflatten(weights).init(jnp.zeros((1, channels), jnp.float32))
        )
        self._leaves, self._carry = jax.tree.flatten(init.eval_shape(list(weights)))
        self.init = lambda weights: _state(init(weights))
        self.advance = jax.jit(self._advance, donate_argnums=1)

    def row_step(self, pipeline: Stage) -> Callable[[Arrays, np.ndarray], tuple[Arrays, jax.Array]]:
        """`(state, row) -> (state, score)`, compiled with this pipeline's weights as constants.

        As arguments they would be sliced and transposed for every row, which takes as long as using them.
        """
        if pipeline not in _ROW_STEPS:
            constants = jax.tree.map(np.asarray, pipeline)
            _ROW_STEPS[pipeline] = jax.jit(
                lambda state, row: self._step(jax.tree.map(jnp.asarray, constants), state, row, None),
                donate_argnums=0,
            )
        return _ROW_STEPS[pipeline]

    def _step(self, stage: Stage, state: Arrays, block: jax.Array, count: Any) -> tuple[Arrays, jax.Array]:
        held = iter(state)
        leaves = [next(held) if leaf.size else jnp.zeros(leaf.shape, leaf.dtype) for leaf in self._leaves]
        carry, output = stage.step(self._carry.unflatten(leaves), block, count)
        return _state(carry), output[:, 0]

    def _advance(
        self, weights: Arrays, state: Arrays, blocks: jax.Array, rows: Any
    ) -> tuple[Arrays, jax.Array]:
        """Step through the first `rows` rows of `blocks`, (block, time, channel)."""
        stage, (count, size, _) = self._structure.unflatten(weights), blocks.shape
        if count == 1:
            return self._step(stage, state, blocks[0], rows)

        def advance(i: jax.Array, held: tuple[Arrays, jax.Array]) -> tuple[Arrays, jax.Array]:
            state, scores = self._step(stage, held[0], blocks[i], jnp.minimum(rows - i * size, size))
            return state, jax.lax.dynamic_update_slice_in_dim(held[1], scores, i * size, 0)

        scores = jnp.zeros(count * size, jnp.float32)
        return jax.lax.fori_loop(0, jax.lax.div(rows + size - 1, size), advance, (state, scores))


def programs(pipeline: Stage, channels: int) -> Programs:
    leaves, structure = jax.tree.flatten(pipeline)
    return _shared(structure, tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in leaves), channels)


_shared = functools.lru_cache(64)(Programs)


def _state(carry: Carry) -> Arrays:
    return [leaf for leaf in jax.tree.leaves(carry) if leaf.size]
