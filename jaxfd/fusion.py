"""Tell XLA what to compile apart, and what to compile as one."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxfd.device import by_platform


def unfused(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` as a loop of its own. NumPy arrays stay in NumPy.

    Fused into its readers, it would run again for each value that they read, and a reshape would stop it vectorising.
    The CPU compiler drops a barrier before it fuses, but keeps a branch whose condition the barrier hid.
    """
    if all(isinstance(arg, np.ndarray) for arg in args):
        return function(*args)
    if by_platform(cpu=False, accelerator=True):
        return lax.optimization_barrier(function(*lax.optimization_barrier(args)))
    traced = jax.jit(function)
    return lax.cond(
        lax.optimization_barrier(True), traced, lambda *a: jax.tree.map(jnp.zeros_like, traced(*a)), *args
    )


def mark_small(result: jax.Array) -> jax.Array:
    """Have the loops of the jitted call that returned `result` compiled to one CPU function.

    XLA's CPU runtime dispatches each operation of a loop body separately, unless it has marked the call as small.
    Setting that mark ourselves makes a step cost nanoseconds. An XLA that ignores it gives the same result, slowly.
    The mark lands on the operation that made `result`, so nothing may come between the call and this.
    """
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")
