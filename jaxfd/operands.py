"""Hand users' arrays to a jitted function."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def as_operand(x: Any) -> Any:
    """`jit` takes NumPy arrays faster than `jnp.asarray` does, but would trace a list number by number."""
    return x if isinstance(x, float | np.ndarray | jax.Array) else jnp.asarray(x)
