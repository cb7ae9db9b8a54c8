"""Order statistics of a sample in blocks, in linear time on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfd.device import by_platform


@jax.custom_jvp
def order_statistics(values: jax.Array, ranks: jax.Array) -> jax.Array:
    """The finite values that sorting would put at `ranks`."""
    if by_platform(cpu=values.size > 1024, accelerator=False):
        return _radix_select(values, ranks)
    return jnp.sort(_missing_last(values).ravel())[ranks]


@order_statistics.defjvp
def _order_statistics_jvp(primals: Any, tangents: Any) -> Any:
    found = order_statistics(*primals)
    tied = primals[0].reshape(1, -1) == found[:, None]
    return found, jnp.where(tied, tangents[0].reshape(1, -1), 0).sum(axis=1) / tied.sum(
        axis=1, dtype=found.dtype
    )


def _missing_last(values: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(values), values, jnp.inf)


def _radix_select(values: jax.Array, ranks: jax.Array) -> jax.Array:
    """Find each value's bits a digit at a time, from histograms. XLA's CPU sort is far slower."""
    width, bits = 8 * values.itemsize, 11 if values.size > 2**14 else 8
    sign = np.array(1 << (width - 1), f"uint{width}")

    def next_digit(state: Any) -> Any:
        found, ranks, unknown = state
        shift = jnp.maximum(unknown, bits) - bits

        def tally(counts: jax.Array, block: jax.Array) -> Any:
            raw = _missing_last(block).view(sign.dtype)
            keys = jnp.where(raw < sign, raw | sign, ~raw)  # Unsigned integers in the order of the floats.
            # One histogram for the keys that begin like each wanted value, and a last one for the rest.
            rows = jnp.int32(len(ranks))
            for row in reversed(range(len(ranks))):
                rows = jnp.where((keys ^ found[row]) >> unknown == 0, row, rows)
            bins = (rows << bits) | ((keys >> shift) & (2**bits - 1)).astype("int32")
            # Four copies take turns. In one, each increment of a crowded bin would wait for the last.
            slots = 4 * bins + (jnp.arange(len(block), dtype="int32") & 3)
            return counts.at[slots].add(1, mode="promise_in_bounds", wrap_negative_indices=False), None

        copies, _ = lax.scan(tally, jnp.zeros_like(found, "int32", 4 * (len(ranks) + 1) << bits), values)
        counts = (copies[0::4] + copies[1::4] + copies[2::4] + copies[3::4]).reshape(-1, 2**bits)
        counts = counts[jnp.argmax(found[:, None] == found[None], axis=1)]
        passed = counts.cumsum(axis=1) <= ranks[:, None]
        found |= passed.sum(axis=1, dtype=found.dtype) << shift
        return found, ranks - jnp.where(passed, counts, 0).sum(axis=1, dtype=ranks.dtype), shift

    def unsettled(state: Any) -> jax.Array:
        """Long before its last digit, a float64 is the least value that begins as it does."""
        _, ranks, unknown = state
        return (unknown > 0) & ((width == 32) | (ranks > 0).any())

    start = (jnp.zeros_like(ranks, sign.dtype), ranks, jnp.full_like(ranks, width, sign.dtype, ()))
    found, _, _ = lax.while_loop(unsettled, next_digit, start)
    floors = jnp.where(found < sign, ~found, found ^ sign).view(values.dtype)

    def least(block: jax.Array) -> jax.Array:
        return jnp.stack([jnp.where(block < floor, jnp.inf, _missing_last(block)).min() for floor in floors])

    return floors if width == 32 else lax.map(least, values).min(axis=0)
