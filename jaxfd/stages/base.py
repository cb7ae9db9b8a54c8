"""The stage protocol, and the two ways to combine stages."""

import dataclasses
import functools
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp

Carry = Any
Leaf = Any  # An array of a stage: NumPy while it is being fitted, JAX in a model.
Count = jax.Array | int | None

STAGE_TYPES: dict[str, type["Stage"]] = {}


def static(**options: Any) -> Any:
    """A field that is part of a stage's structure: hashable, and compiled in."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
class Stage:
    """A fitted step of a detector. Each subclass becomes a frozen dataclass and a pytree, and can be saved.

    Blocks are (time, feature), and a stage gives one row for each row that it is given. NaN marks a row that
    cannot be judged, and rows before the first are NaN. Most stages define only `apply` and `memory`; one with
    any other kind of state defines `init` and `step`.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        jax.tree_util.register_dataclass(cls)
        STAGE_TYPES[cls.type_name()] = cls

    @classmethod
    def type_name(cls) -> str:
        """The stage's name in a model file."""
        return cls.__name__ if cls.__module__.startswith("jaxfd.") else f"{cls.__module__}.{cls.__name__}"

    @property
    def memory(self) -> int:
        """How many earlier rows an output depends on. Missing rows stretch that: see `holes.reach`."""
        return 0

    @property
    def delay(self) -> int:
        """The look-ahead: the output at row t is the result for row t − delay."""
        return 0

    def apply(self, x: jax.Array) -> jax.Array:
        """(feature, memory + time) -> (feature, time). Time comes last here because a CPU vectorises along it."""
        raise NotImplementedError(f"{type(self).__name__} must define apply, or init and step")

    def init(self, block: jax.Array) -> Carry:
        """The carry before the first row, for blocks of this width."""
        return unseen(block, self.memory)

    def step(self, carry: Carry, block: jax.Array, count: Count = None) -> tuple[Carry, jax.Array]:
        """Advance by a block of any length. With `count`, rows from there on are padding and leave no trace."""
        carry, x = remember(carry, block.T, count)
        output = _apply(self, x).T
        if len(output) != len(block):
            raise ValueError(
                f"{type(self).__name__}.apply gave {len(output)} rows for {len(block)} new ones and {self.memory} "
                "earlier ones: it must give one for each new row, so check its `memory`"
            )
        return carry, output

    def __call__(self, x: jax.Array) -> jax.Array:
        """The outputs for a recording taken as one block."""
        return self.step(self.init(x), x)[1]


def unseen(block: jax.Array, rows: int) -> jax.Array:
    """An empty history, (feature, rows). Made from the block, so that it varies as the block does under shard_map."""
    return jnp.full_like(block, jnp.nan, shape=(block.shape[1], rows))


def remember(history: jax.Array, x: jax.Array, count: Count) -> tuple[jax.Array, jax.Array]:
    """Join a history and new rows, both (feature, time). Returns the next history, and the joined rows."""
    if not history.shape[1]:
        return history, x
    # Without the barrier XLA repeats the join, and all that feeds it, inside every shifted read.
    joined = jax.lax.optimization_barrier(jnp.concatenate([history, x], axis=1))
    start = x.shape[1] if count is None else count
    return jax.lax.dynamic_slice_in_dim(joined, start, history.shape[1], axis=1), joined


@jax.custom_jvp
def _apply(stage: Stage, x: jax.Array) -> jax.Array:
    return stage.apply(x)


@_apply.defjvp
def _apply_jvp(primals: tuple[Stage, jax.Array], tangents: tuple[Stage, jax.Array]) -> tuple[Any, Any]:
    """Differentiate with zeros in place of NaN, or 0 × NaN would spread from unjudged rows to every gradient."""
    stage, x = primals
    y = _apply(stage, x)
    _, tangent = jax.jvp(type(stage).apply, (stage, jnp.where(jnp.isnan(x), 0, x)), tangents)
    return y, jnp.where(jnp.isnan(y), 0, tangent)


class Chain(Stage):
    """Stages one after another."""

    stages: tuple[Stage, ...]

    @property
    def memory(self) -> int:
        return sum(stage.memory for stage in self.stages)

    @property
    def delay(self) -> int:
        return sum(stage.delay for stage in self.stages)

    def init(self, block: jax.Array) -> Carry:
        carries = [self.stages[0].init(block)]
        for before, stage in zip(self.stages, self.stages[1:], strict=False):
            output = jax.eval_shape(before.step, carries[-1], block)[1]
            block = jnp.zeros_like(block, output.dtype, shape=output.shape)
            carries.append(stage.init(block))
        return tuple(carries)

    def step(self, carry: Carry, block: jax.Array, count: Count = None) -> tuple[Carry, jax.Array]:
        carries = []
        for stage, own in zip(self.stages, carry, strict=True):
            own, block = stage.step(own, block, count)
            carries.append(own)
        return tuple(carries), block


class Lowest(Stage):
    """Detectors of equal delay side by side. A row is as healthy as the one that explains it best finds it."""

    stages: tuple[Stage, ...]

    @property
    def memory(self) -> int:
        return max(stage.memory for stage in self.stages)

    @property
    def delay(self) -> int:
        (delay,) = {stage.delay for stage in self.stages}
        return delay

    def init(self, block: jax.Array) -> Carry:
        return tuple(stage.init(block) for stage in self.stages)

    def step(self, carry: Carry, block: jax.Array, count: Count = None) -> tuple[Carry, jax.Array]:
        steps = [stage.step(own, block, count) for stage, own in zip(self.stages, carry, strict=True)]
        carries, scores = zip(*steps, strict=True)
        return carries, functools.reduce(jnp.minimum, scores)


def chain(*stages: Stage) -> Chain:
    """A `Chain` of these stages, in which no chain nests."""
    return Chain(tuple(part for s in stages for part in (s.stages if isinstance(s, Chain) else [s])))


def lowest(*stages: Stage) -> Lowest:
    """A `Lowest` of these detectors, and of those that any of them already holds side by side."""
    return Lowest(tuple(condition for stage in stages for condition in conditions(stage)))


def parts(stage: Stage) -> list[Stage]:
    """The stages that do the work, however they are chained or set side by side."""
    if isinstance(stage, Chain | Lowest):
        return [part for own in stage.stages for part in parts(own)]
    return [stage]


def conditions(detector: Stage) -> list[Chain]:
    """A detector as one plain chain for each condition that it was fitted or adapted to."""
    *shared, last = chain(detector).stages
    if not isinstance(last, Lowest):
        return [chain(detector)]
    return [chain(*shared, own) for branch in last.stages for own in conditions(branch)]
