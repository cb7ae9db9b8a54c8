"""The distance between two series."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxfd.device import by_platform
from jaxfd.dtw._grid import Cost, Grid
from jaxfd.dtw._kernel import one_kernel
from jaxfd.dtw._rules import COST, COST_AND_LENGTH
from jaxfd.dtw._sweep import sweep


@functools.partial(jax.jit, static_argnames=("cost", "radius", "normalize"))
def distance(
    a: ArrayLike,
    b: ArrayLike,
    *,
    cost: Cost = "absolute",
    radius: int | None = None,
    normalize: Literal["length", "root"] | None = None,
) -> jax.Array:
    """The cost of the cheapest warping path between a and b, each (time,) or (time, channel).

    normalize: "length" divides by the path's length k; "root" is sqrt(cost) / k (Deep PCA paper, eq 7).
    """
    dtype = jnp.result_type(a, b, float)
    x, y = (jnp.asarray(s, dtype).reshape(len(jnp.asarray(s)), -1).T[..., None] for s in (a, b))
    grid = Grid(x.shape[1], y.shape[1], radius)
    rule = COST_AND_LENGTH if normalize else COST
    chunk = by_platform(cpu=64, accelerator=None)
    total, *length = one_kernel(lambda x, y: sweep(x, y, grid, cost, rule, chunk)[0])(x, y)
    if normalize:
        total = (jnp.sqrt(total) if normalize == "root" else total) / length[0]
    return jnp.where(jnp.isfinite(x).all() & jnp.isfinite(y).all(), total[0], jnp.nan)
