"""Tell XLA what to compile apart, what to compile as one, and where to run it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxfd.device import by_platform

# A CPU's runtime wakes other threads when more than eight operations are ready at once, and for any that it has split.
# Scheduled for memory, operations wait for each other's buffers. A sum that is not made a tree stays one operation.
ONE_THREAD = {
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}


def jit_brief(function: Callable[..., Any], options: dict[str, Any] | None = None, **settings: Any) -> Any:
    """`jax.jit` for a function of microseconds, which waking a thread would double. Call it outside any other `jit`.

    A CPU hands all but the tiniest programs to a worker thread, unless they can call back into Python. So this one
    holds a callback that is never reached. JAX keeps no such program in its cache on disk.
    """

    @functools.wraps(function)
    def on_this_thread(*args: Any) -> Any:
        (*others, last), tree = jax.tree.flatten(function(*args))
        same = lax.cond(False, lambda: jax.pure_callback(lambda: None, last), lambda: last)
        return jax.tree.unflatten(tree, [*others, same])

    if by_platform(cpu=False, accelerator=True):
        return jax.jit(function, **settings)
    handed_over = jax.config.read("jax_cpu_enable_async_dispatch")
    chosen = on_this_thread if handed_over else function
    return jax.jit(chosen, compiler_options=ONE_THREAD | (options or {}), **settings)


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
