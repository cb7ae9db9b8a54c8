"""Keep XLA from fusing a loop into its readers, which would run it again for each value that they read."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfd.device import by_platform


def unfused(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` as a loop of its own. NumPy arrays stay in NumPy.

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
