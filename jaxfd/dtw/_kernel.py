"""Compile a nest of loops into one CPU function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap

from jaxfd.device import by_platform
from jaxfd.fusion import mark_small


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with its loops compiled to machine code on a CPU. Keep `grad` and `vmap` away from it.

    It may hold slices, updates and elementwise arithmetic only, and must read every argument: XLA aborts on one
    that it does not.
    """

    def marked(*args: Any) -> Any:
        (first, *others), tree = jax.tree.flatten(jax.jit(function)(*jax.tree.map(_unsharded, args)))
        return jax.tree.unflatten(tree, map(_unsharded, [mark_small(first), *others]))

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
