"""Compile a nest of loops into one CPU function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata

from jaxfd.device import by_platform


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with its loops compiled to machine code on a CPU. Keep `grad` and `vmap` away from it.

    XLA's CPU runtime dispatches each operation of a loop body separately, unless it has marked the loop as
    small. Setting that mark ourselves makes a step cost nanoseconds. An XLA that ignores it gives the same
    result, slowly. The marked code may hold slices, updates and elementwise arithmetic only, and must read
    every argument: XLA aborts on one that it does not.
    """

    def marked(*args: Any) -> Any:
        (first, *others), tree = jax.tree.flatten(jax.jit(function)(*jax.tree.map(_unsharded, args)))
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(tree, map(_unsharded, [first, *others]))

    return by_platform(cpu=marked, accelerator=function)


def one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """`one_kernel`, with `vmap` as a loop around it. Derivatives come from the unmarked function."""
    looped: Any = jax.custom_jvp(sequential_vmap(one_kernel(function)))
    looped.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return by_platform(cpu=looped, accelerator=function)


def _unsharded(x: jax.Array) -> jax.Array:
    """x, through a slice that automatic sharding does not cross. Devices cannot talk inside a kernel."""
    start = lax.optimization_barrier(jnp.uint32(0))
    return lax.dynamic_slice(jnp.pad(x.ravel(), (0, 1)), (start,), (x.size,)).reshape(x.shape)
