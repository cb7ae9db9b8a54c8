"""What a cell of the sweep holds, and how it follows from its three neighbours."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

Cells = tuple[jax.Array, ...]

BOTH, UP, LEFT = 0, 1, 2
_NEVER = 2**30


class Rule(NamedTuple):
    """A cell holds the cost of reaching it, then any counters, which are 1 in the first cell.

    wall:   the values of a cell that no path may visit.
    extend: (cost, cells at (i-1, j-1), (i-1, j) and (i, j-1)) -> the cell at (i, j).
    note:   (the new cell and the same three) -> values to keep for every cell, in quadratic memory.
    """

    wall: tuple[float, ...]
    extend: Callable[[jax.Array, Cells, Cells, Cells], Cells]
    note: Callable[[Cells, Cells, Cells, Cells], Cells] = lambda *_: ()


def _least(x: jax.Array, y: jax.Array, z: jax.Array) -> jax.Array:
    # Each of these is one instruction. `jnp.minimum` takes three to pass NaN on, which callers do once.
    x = jnp.where(x < y, x, y)
    return jnp.where(x < z, x, z)


def _cheapest(cost: jax.Array, both: Cells, up: Cells, left: Cells) -> Cells:
    """Deep PCA paper, eq 8."""
    return (cost + _least(both[0], up[0], left[0]),)


def _cheapest_then_shortest(cost: jax.Array, both: Cells, up: Cells, left: Cells) -> Cells:
    """Ties go to the shorter path, so the length does not depend on which series comes first."""
    best = _least(both[0], up[0], left[0])
    lengths = (jnp.where(total == best, length, _NEVER) for total, length in (both, up, left))
    return cost + best, 1 + _least(*lengths)


def _move(cell: Cells, both: Cells, up: Cells, left: Cells) -> Cells:
    best = _least(both[0], up[0], left[0])
    by_both, by_up = ((total == best) & (length + 1 == cell[1]) for total, length in (both, up))
    return (jnp.where(by_both, jnp.int8(BOTH), jnp.where(by_up, jnp.int8(UP), jnp.int8(LEFT))),)


def _soft_terms(both: Cells, up: Cells, left: Cells) -> tuple[jax.Array, list[jax.Array]]:
    """The least of the three, and exp(least - x) for each."""
    best = _least(both[0], up[0], left[0])
    return best, [jnp.exp(best - total) for (total,) in (both, up, left)]


def _softest(cost: jax.Array, *neighbours: Cells) -> Cells:
    """Eq 8 with -log Σ exp(-x) for the minimum."""
    best, terms = _soft_terms(*neighbours)
    return (cost + jnp.where(best < jnp.inf, best - jnp.log(sum(terms)), best),)


def _odds(cell: Cells, *neighbours: Cells) -> Cells:
    """The probability that a path came by each move. That of LEFT is what remains."""
    _, terms = _soft_terms(*neighbours)
    return terms[BOTH] / sum(terms), terms[UP] / sum(terms)


COST = Rule((jnp.inf,), _cheapest)
COST_AND_LENGTH = Rule((jnp.inf, _NEVER), _cheapest_then_shortest)
MOVES = COST_AND_LENGTH._replace(note=_move)
SOFT_COST = Rule((jnp.inf,), _softest)
ODDS = SOFT_COST._replace(note=_odds)
