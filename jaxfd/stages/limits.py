"""Average statistics over several windows at once, and compare each with its limit."""

import itertools
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.device import by_platform
from jaxfd.fusion import unfused
from jaxfd.stages.base import Carry, Count, Stage, remember, static, unseen
from jaxfd.stages.holes import Recent, close_up

Array = TypeVar("Array", jax.Array, np.ndarray)

WILD = 1e4


def widen(means: Array, window: int, wider: int) -> Array:
    """Means over `wider` rows from means over `window`: (feature, wider − window + time) -> (feature, time).

    Each is a fresh sum of a few terms, so unlike a running sum it cannot drift. It also takes NumPy arrays.
    """
    rows = means.shape[1] - (wider - window)
    parts = [means[:, start : start + rows] for start in range(0, wider, window)]
    return sum(parts[1:], parts[0]) * (window / wider)


class Limits(Stage):
    """Non-negative statistics to one score: the furthest that a windowed mean has gone from its base to its limit.

    `windows` starts at 1 and each divides the next. Arrays are (window, statistic): `bases` are the usual healthy
    values, and `limits` are infinite where a pair is not watched. A mean is held to its entry in `caps`
    before it joins a longer one, so that a spike does not keep the long windows in alarm. A window that has not
    filled is left out. A row is judged when its first statistic is known, and windows close up over the
    others: see `holes`.
    """

    limits: jax.Array
    bases: jax.Array
    caps: jax.Array
    windows: tuple[int, ...] = static()

    @property
    def memory(self) -> int:
        return self.windows[-1] - 1

    def init(self, block: jax.Array) -> Carry:
        histories = tuple(unseen(block, wider - window) for window, wider in itertools.pairwise(self.windows))
        return histories and (histories, Recent.start(block))

    def step(self, carry: Carry, block: jax.Array, count: Count = None) -> tuple[Carry, jax.Array]:
        if not self.memory:
            return carry, _scores(block, _highest(self._ratio(0, block.T)))
        recent, closed = close_up(carry[1], block.T, count)
        means, histories = closed.x, []
        worst = self._ratio(0, means)
        for level, (window, wider) in enumerate(itertools.pairwise(self.windows)):
            history, joined = remember(carry[0][level], self._held(level, means), closed.kept)
            means = widen(joined, window, wider)
            worst = jnp.maximum(worst, self._ratio(level + 1, means))
            # XLA would share a kernel for all windows among threads, and lose by it.
            if level % 2 and wider < self.windows[-1]:
                worst = _apart(worst)
            histories.append(history)
        return (tuple(histories), recent), _scores(block, _highest(worst).take(closed.rank, mode="clip"))

    def _held(self, level: int, means: jax.Array) -> jax.Array:
        cap = self.caps[level, :, None]
        # A wild value has had its alarm, and says nothing about the rows around it.
        return jnp.where(means > WILD * cap, self.bases[level, :, None], jnp.minimum(means, cap))

    def _ratio(self, level: int, means: jax.Array) -> jax.Array:
        base, limit = self.bases[level, :, None], self.limits[level, :, None]
        return jnp.where(means > base, means - base, 0) * (1 / (limit - base))


def _apart(ratios: jax.Array) -> jax.Array:
    """The ratios of a long block, from a kernel of their own on a CPU."""
    if by_platform(cpu=ratios.shape[1] < 256, accelerator=True):
        return ratios
    return unfused(lambda same: same, ratios)


def _highest(ratios: jax.Array) -> jax.Array:
    return _apart(ratios).max(axis=0)  # Fused into the reduction, the ratios take a slower kernel.


def _scores(statistics: jax.Array, highest: jax.Array) -> jax.Array:
    return jnp.where(jnp.isnan(statistics[:, :1]), jnp.nan, highest[:, None])
