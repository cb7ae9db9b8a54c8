"""The compiled steps of a stream. Each array passed adds to a dispatch, so they take few."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd import blocks, wide
from jaxfd.fusion import jit_brief
from jaxfd.stages.base import Carry, Count, Stage

Shape = tuple[int, ...]
State = list[jax.Array]
SMALL = 2048  # Copying this many values takes as long as passing one more array.


class Programs:
    """Shared by all pipelines of one structure.

    `weights` is a pipeline's arrays in one vector. A state holds the leaves of a carry that are not empty: first the
    small ones in one vector, then the others.
    """

    def __init__(self, structure: Any, shapes: tuple[Shape, ...], channels: int) -> None:
        self._structure, self._shapes = structure, shapes
        fresh = jax.jit(lambda weights: self._stage(weights).init(jnp.zeros((1, channels), jnp.float32)))
        weights = jax.ShapeDtypeStruct((sum(map(math.prod, shapes)),), jnp.float32)
        self._fresh = fresh.eval_shape(weights)
        self.leaves = _held(self._fresh)
        self._small = [leaf.size <= SMALL and leaf.dtype == jnp.float32 for leaf in self.leaves]
        self.init = jax.jit(lambda weights: self.state(_held(fresh(weights))))
        self.step = jit_brief(self._step, donate_argnums=1)
        self.advance = jax.jit(self._advance, donate_argnums=1, compiler_options=wide.OPTIONS | wide.UNSPLIT)

    def state(self, leaves: Sequence[Any]) -> State:
        """The state that holds these leaves of a carry. It shares no memory with NumPy ones."""
        small = [leaf.ravel() for leaf in itertools.compress(leaves, self._small)]
        others = [leaf for leaf, packed in zip(leaves, self._small, strict=True) if not packed]
        vector = [small[0].__array_namespace__().concatenate(small)] if small else []
        return [jnp.array(part) for part in vector + others]

    def unpacked(self, state: Sequence[Any]) -> list[Any]:
        """The inverse of `state`."""
        shapes = [leaf.shape for leaf in itertools.compress(self.leaves, self._small)]
        others = iter(state)
        small = iter(_split(next(others), shapes) if shapes else ())
        return [next(small if packed else others) for packed in self._small]

    def _stage(self, weights: jax.Array) -> Stage:
        return self._structure.unflatten(_split(weights, self._shapes))

    def _carry(self, state: State) -> Carry:
        held = iter(self.unpacked(state))
        return jax.tree.map(lambda leaf: next(held) if leaf.size else jnp.zeros_like(leaf), self._fresh)

    def _step(
        self, weights: jax.Array, state: State, block: jax.Array, rows: Count = None
    ) -> tuple[State, jax.Array]:
        """Step through the first `rows` rows of a block, (time, channel)."""
        carry, scores = self._stage(weights).step(self._carry(state), block, rows)
        return self.state(_held(carry)), scores.ravel()

    def _advance(
        self, weights: jax.Array, state: State, parts: jax.Array, rows: jax.Array
    ) -> tuple[State, jax.Array]:
        """The same for many blocks, (block, time, channel)."""
        count = jax.lax.div(rows + parts.shape[1] - 1, parts.shape[1])
        carry, scores = blocks.advance(self._stage(weights), self._carry(state), parts, count, rows)
        return self.state(_held(carry)), scores.ravel()


def programs(pipeline: Stage, channels: int) -> tuple[Programs, jax.Array]:
    """The programs for this pipeline, and the `weights` to call them with."""
    leaves, structure = jax.tree.flatten(pipeline)
    weights = jax.device_put(np.concatenate([np.ravel(np.asarray(leaf, np.float32)) for leaf in leaves]))
    return _shared(structure, tuple(map(np.shape, leaves)), channels), weights


_shared = functools.lru_cache(64)(Programs)


def _held(carry: Carry) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(carry) if leaf.size]


def _split(vector: Any, shapes: Sequence[Shape]) -> list[Any]:
    spans = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    return [vector[start:stop].reshape(shape) for (start, stop), shape in zip(spans, shapes, strict=True)]
