"""What the wavelet stages share: a look-ahead, and a grid of samples that must not move with the blocks."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.fusion import unfused
from jaxfd.stages.base import Carry, Count, Stage, remember


class Decimating(Stage):
    """A filter that reads `delay` rows to either side, and keeps one row in `stride` at its coarsest level.

    `apply` takes (feature, memory + time) with no NaN, starting a multiple of `stride` rows from the first row
    of the recording. A row is NaN when any row within `delay` of it is missing.
    """

    @property
    def stride(self) -> int:
        raise NotImplementedError

    @property
    def memory(self) -> int:
        return 2 * self.delay

    def init(self, block: jax.Array) -> Carry:
        """The history; the rows from the grid to the next block's look-back; the complete rows in succession."""
        history = jnp.zeros_like(block, shape=(block.shape[1], self.memory + self.stride - 1))
        zero = jnp.zeros_like(block, "int32", shape=())
        return history, zero + -self.memory % self.stride, zero

    def step(self, carry: Carry, block: jax.Array, count: Count = None) -> tuple[Carry, jax.Array]:
        history, phase, unbroken = carry
        rows, spare = len(block), self.stride - 1
        taken = rows if count is None else count
        new = unfused(jnp.transpose, block)
        missing = jnp.isnan(new)
        history, x = remember(history, jnp.pad(jnp.where(missing, 0, new), [(0, 0), (0, spare)]), taken)
        x = lax.dynamic_slice_in_dim(x, spare - phase, self.memory + rows + spare, axis=1)
        y = lax.dynamic_slice_in_dim(self.apply(x), phase, rows, axis=1)

        row = jnp.arange(rows + 1, dtype="int32")
        unbroken = row - lax.cummax(jnp.append(-unbroken, jnp.where(missing.any(axis=0), row[1:], -unbroken)))
        phase = ((phase + taken) % self.stride).astype("int32")
        carry = history, phase, jnp.minimum(unbroken[taken], self.memory)
        return carry, jnp.where(unbroken[None, 1:] > self.memory, y, jnp.nan).T
