"""Which cells of the cost matrix a warping path may visit, and what each one costs."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp

Cost = Literal["absolute", "squared"]


@jax.custom_jvp
def _absolute(difference: jax.Array) -> jax.Array:
    return jnp.abs(difference)


# JAX gives `abs` a slope of 1 at 0, which would push two equal series apart.
_absolute.defjvps(lambda tangent, _, difference: tangent * jnp.sign(difference))

COSTS: dict[Cost, Callable[[jax.Array], jax.Array]] = {"absolute": _absolute, "squared": jnp.square}


class Grid(NamedTuple):
    """The cells (i, j) of an n by m matrix inside a Sakoe–Chiba band. Diagonal k holds those with i + j = k.

    The band is widened by the difference of the lengths, so it always joins the two corners.
    """

    n: int
    m: int
    radius: int | None
    cost: Cost

    @property
    def diagonals(self) -> int:
        return self.n + self.m - 1

    @property
    def width(self) -> int:
        """The most cells on one diagonal."""
        if self.radius is None:
            return min(self.n, self.m)
        return min(self.n, self.m, self.radius + abs(self.n - self.m) // 2 + 1)

    def first_row(self, k: jax.Array) -> jax.Array:
        row = jnp.maximum(k - self.m + 1, 0)
        if self.radius is None:
            return row
        return jnp.maximum(row, (k - self.radius - max(self.m - self.n, 0) + 1) >> 1)

    def last_row(self, k: jax.Array) -> jax.Array:
        row = jnp.minimum(k, self.n - 1)
        if self.radius is None:
            return row
        return jnp.minimum(row, (k + self.radius + max(self.n - self.m, 0)) >> 1)
