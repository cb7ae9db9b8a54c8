"""What differs between a CPU and an accelerator, and between one device and the next."""

import os
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

T = TypeVar("T")


def by_platform(*, cpu: T, accelerator: T) -> T:
    """Pick a block size or a formulation for the default backend. Both must give the same result."""
    return cpu if jax.default_backend() == "cpu" else accelerator


def cores() -> int:
    """How many of the CPU's cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def matmul(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """`a @ b` in full float32. Accelerators default to TF32 or bfloat16, which moves false-alarm rates."""
    return jnp.matmul(a, b, precision="highest")


def varying(carry: T, inputs: Any) -> T:
    """A loop's first carry. Under `shard_map`, it must already differ between devices wherever `inputs` do."""

    def axes(leaf: Any) -> frozenset[Any]:
        return jax.typeof(leaf).manual_axis_type.varying

    wanted = frozenset().union(*map(axes, jax.tree.leaves(inputs)))
    return jax.tree.map(lambda leaf: jax.lax.pcast(leaf, tuple(wanted - axes(leaf)), to="varying"), carry)
