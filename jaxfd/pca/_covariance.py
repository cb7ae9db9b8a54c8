"""The mean and covariance of rows, in one pass. Below, z is a row less a point near the mean, and then a 1."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.device import by_platform, cores, matmul
from jaxfd.fusion import unfused

PANEL = 32  # Columns that a CPU's matrix product takes at once.
VECTOR_BYTES = 64
GROUP = 24  # Rows of which a vector each can stay in a CPU's registers.
CHAINS = 4  # Partial sums, so that an addition seldom waits for the last.
RUN = 128  # Steps added up one after another. Longer runs would lose digits.


def mean_and_covariance(x: jax.Array, wide: bool) -> tuple[jax.Array, jax.Array]:
    """Of x, (time, channel). `wide` says that this is compiled for a CPU's whole vectors."""
    rows, channels = x.shape
    # Moments about a point near the mean keep their digits.
    near = x[:: max(1, rows // 256)].mean(axis=0, keepdims=True, dtype=jnp.result_type(x, "float32"))
    # Outside these sizes, outer products are no faster or take too long to compile.
    if wide and rows >= 2**15 and 16 <= channels <= 128:
        gram = _gram_by_outer_products(x, near)
    else:
        gram = _gram_by_matmul(x, near)
    sums = gram[-1, :-1]
    return near[0] + sums / rows, (gram[:-1, :-1] - jnp.outer(sums, sums / rows)) / (rows - 1)


def _gram_by_matmul(x: jax.Array, near: jax.Array) -> jax.Array:
    """Σ zᵀz. It is symmetric, so the block above the diagonal of a 2 by 2 partition is left out."""
    rows, size = len(x), by_platform(cpu=2048, accelerator=2**18)
    cut = by_platform(cpu=PANEL * ((x.shape[1] + PANEL) // (2 * PANEL)), accelerator=0)

    def products(block: jax.Array) -> tuple[jax.Array, jax.Array]:
        z = jnp.pad(block - near, [(0, 0), (0, 1)], constant_values=1)
        return matmul(z.T, z[:, :cut]), matmul(z[:, cut:].T, z[:, cut:])

    left, corner = products(x[rows - rows % size :])
    if rows >= size:
        parts = lax.map(
            lambda i: products(lax.dynamic_slice_in_dim(x, i * size, size)), jnp.arange(rows // size)
        )
        left, corner = left + parts[0].sum(axis=0), corner + parts[1].sum(axis=0)
    return jnp.hstack([left, jnp.vstack([left[cut:].T, corner])])


def _gram_by_outer_products(x: jax.Array, near: jax.Array) -> jax.Array:
    """Σ zᵀz, in strips a vector wide that end at the diagonal: half the arithmetic of a matrix product."""
    (rows, channels), width = x.shape, VECTOR_BYTES // near.itemsize
    strips = [(max(stop - width, 0), stop) for stop in range(channels, 0, -width)]
    # A step's groups stay in one core's cache, or are enough for XLA to share among cores.
    groups = (2**10 if cores() == 1 else 2**13) // channels
    size = groups * GROUP
    runs = -(-rows // (size * RUN))
    steps = jnp.arange(rows // (size * runs) * runs).reshape(runs, -1)
    flat, origin = x.ravel(), jnp.tile(near, GROUP)

    def centred(flat: jax.Array, step: jax.Array) -> jax.Array:
        own = lax.dynamic_slice_in_dim(flat, step * size * channels, size * channels)
        return own.reshape(groups, -1) - origin

    def add_step(totals: list[jax.Array], step: jax.Array) -> Any:
        group = jnp.split(unfused(centred, flat, step), GROUP, axis=1)
        products = [[row[:, :b, None] * row[:, None, a:b] for row in group] for a, b in strips]
        return [
            total + _in_chains(terms) for total, terms in zip(totals, [group, *products], strict=True)
        ], None

    def run(steps: jax.Array) -> list[jax.Array]:
        shapes = [(channels,), *((b, b - a) for a, b in strips)]
        zeros = [jnp.zeros((groups, *shape), near.dtype) for shape in shapes]
        return [total.sum(axis=0) for total in lax.scan(add_step, zeros, steps)[0]]

    sums, *products = (total.sum(axis=0) for total in lax.map(run, steps))
    upper = jnp.hstack(
        [jnp.pad(strip, [(0, channels + 1 - len(strip)), (0, 0)]) for strip in products[::-1]]
        + [jnp.append(sums, steps.size * size)[:, None]]
    )
    return jnp.triu(upper) + jnp.triu(upper, 1).T + _gram_by_matmul(x[steps.size * size :], near)


def _in_chains(terms: list[jax.Array]) -> jax.Array:
    def added(terms: Iterable[jax.Array]) -> jax.Array:
        return functools.reduce(jnp.add, terms)

    return added(added(terms[k::CHAINS]) for k in range(CHAINS))
