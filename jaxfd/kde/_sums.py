"""Sums over a sample. Working a block at a time keeps intermediate results in cache, and long sums accurate."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.device import by_platform
from jaxfd.fusion import unfused

WORD = 32  # A long block folds into this many rows, so that the bits of a word can mark a column's values.
LONG = 8192

Kernel = Callable[[jax.Array], jax.Array]


def at_once(values: jax.Array) -> int:
    """How many values of this type to work on together."""
    return by_platform(cpu=2**17 // values.itemsize, accelerator=2**26)


def in_blocks(sample: jax.Array) -> jax.Array:
    """(*batch, value) -> (*batch, block, value), padded with NaN."""
    *batch, n = sample.shape
    blocks, unit = -(-n // at_once(sample)), WORD if n > LONG else 1
    size = -(-n // (blocks * unit)) * unit
    if n < blocks * size:  # One plain copy. `pad` is slower, and XLA repeats it for each reader.
        missing = lax.optimization_barrier(jnp.full_like(sample, jnp.nan, shape=(*batch, blocks * size - n)))
        sample = unfused(functools.partial(jnp.append, axis=-1), sample, missing)
    return sample.reshape(*batch, blocks, size)


def count_where(wanted: Kernel, values: jax.Array) -> jax.Array:
    """(*batch, block, value) -> (*batch,). A sum of the tests themselves would first write them all out."""
    return lax.population_count(_marks(wanted, values)).sum(axis=(-2, -1), dtype="int32")


def fold_where(
    wanted: Kernel,
    add: Callable[[jax.Array, jax.Array], jax.Array],
    total: jax.Array,
    block: jax.Array,
) -> jax.Array:
    """`total = add(total, some)` until it has had each wanted value of the block. `some` is filled up with NaN.

    The test runs in vectors and a scatter does not, so this is quick where few values are wanted.
    """
    marks = _marks(wanted, block)
    columns = jnp.arange(len(marks), dtype="int32")

    def next_of_each_column(_: jax.Array, state: Any) -> Any:
        marks, total = state
        row = jnp.minimum(lax.population_count(~marks & (marks - 1)).astype("int32"), WORD - 1)
        some = block.at[row * len(columns) + columns].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        return marks & (marks - 1), add(total, jnp.where(marks == 0, jnp.nan, some))

    turns = lax.population_count(marks).max().astype("int32")
    return lax.fori_loop(0, turns, next_of_each_column, (marks, total))[1]


def _marks(wanted: Kernel, block: jax.Array) -> jax.Array:
    """(..., value) -> (..., column): with the values folded into rows, bit r says whether that in row r is wanted."""
    rows = block.reshape(*block.shape[:-1], math.gcd(block.shape[-1], WORD), -1)
    bits = jnp.where(wanted(rows), 1 << lax.broadcasted_iota("uint32", rows.shape, rows.ndim - 2), 0)
    return jnp.bitwise_or.reduce(bits, axis=-2)


def over_blocks(total: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    totals = lax.map(jax.checkpoint(total, prevent_cse=False), values)
    return totals.sum(axis=0, dtype=totals.dtype)


def normal_pdf(z: jax.Array) -> jax.Array:
    return jnp.exp(-jnp.square(z * -math.sqrt(0.5))) / math.sqrt(2 * math.pi)


def normal_cdf(z: jax.Array) -> jax.Array:
    return lax.erfc(z * -math.sqrt(0.5)) / 2


def kernel_sums(
    kernels: Sequence[Kernel], values: jax.Array, x: jax.Array, h: jax.Array, reach: float = 40
) -> jax.Array:
    """Σ K((x - value) / h) over the finite values, for each kernel K.

    Arguments are clipped to ±reach, where nothing overflows, in the result or in its gradient.
    """

    def total(block: jax.Array) -> jax.Array:
        finite = jnp.isfinite(block)
        z = jnp.clip(jnp.where(finite, x - block, 0), -reach * h, reach * h) * (1 / h)
        return jnp.stack([jnp.where(finite, kernel(z), 0).sum() for kernel in kernels])

    return over_blocks(total, values)
