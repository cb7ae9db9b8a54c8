"""Close rows up over the holes that missing values leave, so that long windows still fill."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxfd.stages.base import Count, remember

LONGEST_HOLE = 256  # In rows that cannot be judged. A longer one restarts the windows.
REACH = 4  # A window finds its rows among this many times as many, or is left out.


class Places(NamedTuple):
    """Where the latest judged rows lay, (1, row), and how many rows have been skipped since the last of them.

    Only differences between places are used, so they may wrap round.
    """

    latest: jax.Array
    skipped: jax.Array

    @classmethod
    def start(cls, block: jax.Array, rows: int) -> "Places":
        zeros = jnp.zeros_like(block, jnp.int32, shape=(1, rows))
        return cls(zeros + jnp.arange(rows, dtype=jnp.int32)[None], zeros[0, 0])


class Closed(NamedTuple):
    """`x`, (feature, time), starts with the `count` judged rows. Row t of the block went to `rank[t]`.

    `places`, (1, earlier + time), are those of the earlier judged rows and then of these.
    """

    x: jax.Array
    count: jax.Array
    rank: jax.Array
    places: jax.Array

    def within_reach(self, window: int) -> jax.Array:
        """Whether the `window` judged rows that end at each row lie close enough together, (1, time)."""
        start = self.places.shape[1] - self.x.shape[1]
        return self.places[:, start:] - self.places[:, start - window + 1 : 1 - window] <= REACH * (
            window - 1
        )


def close_up(before: Places, x: jax.Array, count: Count) -> tuple[Places, Closed]:
    """Move the rows of `x`, (feature, time), whose first feature is known, to its front."""
    rows = jnp.arange(x.shape[1], dtype=jnp.int32)
    given = jnp.int32(len(rows) if count is None else count)
    judged = ~jnp.isnan(x[0]) & (rows < given)

    def stride(skipped: jax.Array) -> jax.Array:
        return jnp.where(skipped > LONGEST_HOLE, REACH * before.latest.size, skipped) + 1

    def in_place() -> tuple[jax.Array, jax.Array, jax.Array]:
        return x, jnp.zeros_like(judged, jnp.int32) + rows, stride(before.skipped) + rows

    def moved() -> tuple[jax.Array, jax.Array, jax.Array]:
        rank = jnp.cumsum(judged, dtype=jnp.int32) - 1
        order = jnp.zeros_like(rank).at[jnp.where(judged, rank, len(rows))].set(rows, mode="drop")
        skipped = jnp.diff(order, prepend=-1 - before.skipped) - 1
        return x[:, order], rank, jnp.cumsum(stride(skipped), dtype=jnp.int32)

    kept, end = judged.sum(dtype=jnp.int32), jnp.where(judged, rows + 1, 0).max(initial=0)
    x, rank, ahead = jax.lax.cond(kept == end, in_place, moved) if len(rows) > 1 else in_place()
    latest, places = remember(before.latest, before.latest[:, -1:] + ahead[None], kept)
    skipped = jnp.minimum(given - end + jnp.where(kept, 0, before.skipped), LONGEST_HOLE + 1)
    return Places(latest, skipped), Closed(x, kept, rank, places)
