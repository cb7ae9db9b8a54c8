"""What a cell of the sweep holds when the cheapest path is wanted."""

import jax
import jax.numpy as jnp

from jaxfd.dtw._sweep import Cells, Rule

BOTH, UP, LEFT = 0, 1, 2
_NEVER = 2**30


def least(x: jax.Array, y: jax.Array, z: jax.Array) -> jax.Array:
    # Each of these is one instruction. `jnp.minimum` takes three to pass NaN on, which callers do once instead.
    x = jnp.where(x < y, x, y)
    return jnp.where(x < z, x, z)


def _cheapest(cost: jax.Array, both: Cells, up: Cells, left: Cells) -> Cells:
    return (cost + least(both[0], up[0], left[0]),)


def _cheapest_then_shortest(cost: jax.Array, both: Cells, up: Cells, left: Cells) -> Cells:
    """Ties go to the shorter path, so the length does not depend on which series comes first."""
    best = least(both[0], up[0], left[0])
    lengths = (jnp.where(total == best, length, _NEVER) for total, length in (both, up, left))
    return cost + best, 1 + least(*lengths)


def _move(cell: Cells, both: Cells, up: Cells, left: Cells) -> jax.Array:
    best = least(both[0], up[0], left[0])
    by_both, by_up = ((total == best) & (length + 1 == cell[1]) for total, length in (both, up))
    return jnp.where(by_both, BOTH, jnp.where(by_up, UP, LEFT)).astype("int8")


COST = Rule((jnp.inf,), _cheapest)
COST_AND_LENGTH = Rule((jnp.inf, _NEVER), _cheapest_then_shortest)
MOVES = COST_AND_LENGTH._replace(note=_move)
