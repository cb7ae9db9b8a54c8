"""The mean and covariance of rows, in one pass. Below, z is a row less a point near the mean, and then a 1."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.device import by_platform, cores, matmul
from jaxfd.fusion import unfused
from jaxfd.pieces import at_hand, on_all_cores
from jaxfd.wide import UNSPLIT, VECTOR_BYTES, untraced, wide_jit

PANEL = 32  # Columns that a CPU's matrix product takes at once.
PART = 2**14  # Fewer rows are not worth a thread.
GROUP = 24  # Rows of which a vector each can stay in a CPU's registers.
CHAINS = 4  # Partial sums, so that an addition seldom waits for the last.
RUN = 128  # Steps added up one after another. Longer runs would lose digits.


def mean_and_covariance(x: Any) -> tuple[jax.Array, jax.Array]:
    """Of x, (time, channel)."""
    rows, channels = x.shape
    # Outer products win only with a CPU's whole vectors. Outside these sizes they would not repay compiling.
    suited = rows >= 2 * PART and 16 <= channels <= 128 and x.size < 2**31
    if not (suited and by_platform(cpu=untraced(), accelerator=False)):
        return _moments(x, None, [])
    x = jnp.asarray(x)
    near, parts = _near_mean(x), min(cores(), rows // PART) if at_hand(x) else 1
    gram = functools.partial(_gram_by_outer_products, x, near, parts)
    return _moments(x, near, on_all_cores(gram, range(parts)) if parts > 1 else [gram(0)])


@jax.jit
def _moments(x: jax.Array, near: jax.Array | None, grams: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
    """`grams` are Σ zᵀz about `near` over the first parts of x, if there are any. Matrix products do the rest."""
    rows, near = len(x), _near_mean(x) if near is None else near
    done = len(grams) * math.prod(_layout(x, len(grams))) if grams else 0
    gram = sum(grams, _gram_by_matmul(x[done:], near))
    sums = gram[-1, :-1]
    return near[0] + sums / rows, (gram[:-1, :-1] - jnp.outer(sums, sums / rows)) / (rows - 1)


@jax.jit
def _near_mean(x: jax.Array) -> jax.Array:
    """(1, channel). Moments about a point near the mean keep their digits."""
    return x[:: max(1, len(x) // 256)].mean(axis=0, keepdims=True, dtype=jnp.result_type(x, "float32"))


def _layout(x: jax.Array, parts: int) -> tuple[int, int, int, int]:
    """A part's rows as (run, step, group, row). A step's groups stay in a core's cache."""
    rows, groups = len(x) // parts, 2**10 // x.shape[1]
    runs = -(-rows // (RUN * groups * GROUP))
    return runs, rows // (runs * groups * GROUP), groups, GROUP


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


@functools.partial(wide_jit, options=UNSPLIT, static_argnums=2)
def _gram_by_outer_products(x: jax.Array, near: jax.Array, parts: int, part: jax.Array) -> jax.Array:
    """Σ zᵀz, in strips a vector wide that end at the diagonal: half the arithmetic of a matrix product."""
    channels, width = x.shape[1], VECTOR_BYTES // near.itemsize
    strips = [(max(stop - width, 0), stop) for stop in range(channels, 0, -width)]
    runs, per_run, groups, _ = _layout(x, parts)
    size, steps = groups * GROUP, (part * runs * per_run + jnp.arange(runs * per_run)).reshape(runs, per_run)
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
    return jnp.triu(upper) + jnp.triu(upper, 1).T


def _in_chains(terms: list[jax.Array]) -> jax.Array:
    def added(terms: Iterable[jax.Array]) -> jax.Array:
        return functools.reduce(jnp.add, terms)

    return added(added(terms[k::CHAINS]) for k in range(CHAINS))
