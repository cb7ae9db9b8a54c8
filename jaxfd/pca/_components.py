"""Fit the components, share out their axes among statistics, and compute those."""

import functools
import itertools
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxfd.device import by_platform, cores, matmul
from jaxfd.fusion import unfused
from jaxfd.operands import as_operand
from jaxfd.pca._covariance import mean_and_covariance
from jaxfd.pieces import in_pieces
from jaxfd.wide import wide_jit

MAX_ORDER = 10
FEW_CHANNELS = 12  # Up to this many, one loop of multiplications and sums beats two matrix products.
MANY_CHANNELS = 128  # Past this many, the first product is nearly all the work.
CACHED_ROWS = 256


class Components(NamedTuple):
    """mean and variances are (channel,), largest variance first; axes is (axis, channel)."""

    mean: jax.Array
    variances: jax.Array
    axes: jax.Array

    @property
    def whiten(self) -> jax.Array:
        """Λ^(-1/2) Pᵀ: it takes x − mean to uncorrelated scores of variance 1."""
        return self.axes / self.variances[:, None] ** 0.5


def fit(x: ArrayLike) -> Components:
    """The components of the covariance of `x` (eq 25). Channels are not scaled, and a NaN makes all NaN."""
    if np.ndim(x) != 2 or np.shape(x)[0] < 2 or not np.shape(x)[1]:
        raise ValueError(f"expected (time, channel) with at least 2 rows, got shape {np.shape(x)}")
    return _decompose(*mean_and_covariance(as_operand(x)))


def decompose(mean: Any, covariance: Any, floor: float = 1e-30) -> Components:
    """From moments, in JAX or NumPy. Variances are raised to `floor`, and to what round-off can resolve."""
    xp = covariance.__array_namespace__()
    variances, axes = xp.linalg.eigh(covariance)
    floor = xp.maximum(floor, xp.finfo(variances.dtype).eps * variances[-1])
    return Components(mean, xp.maximum(variances[::-1], floor), axes.T[::-1])


def split(variances: ArrayLike, order: int = 2, contribution: float | None = None) -> tuple[int, ...]:
    """How many axes fall to the T² and to the SPE of each of the 2^order nodes (eqs 26–29), in that order.

    A node leads with half of its axes, or with the fewest that hold the share `contribution` of its variance.
    Order 0 is classical PCA.
    """
    if order not in range(MAX_ORDER + 1):
        raise ValueError(f"order must be a whole number from 0 to {MAX_ORDER}, got {order!r}")
    if contribution is not None and not (isinstance(contribution, numbers.Real) and 0 < contribution < 1):
        raise ValueError(f"contribution is a share between 0 and 1, such as 0.85; got {contribution!r}")

    def leading(node: np.ndarray) -> int:
        if contribution is None:
            return (len(node) + 1) // 2
        return int(np.searchsorted(node.cumsum(), contribution * node.sum())) + 1

    nodes = [np.asarray(variances, float)]
    for _ in range(int(order) + 1):
        nodes = [part for node in nodes for k in [leading(node)] for part in (node[:k], node[k:])]
    return tuple(map(len, nodes))


def names(sizes: tuple[int, ...]) -> tuple[str, ...]:
    """`T2 j,k` and `SPE j,k` for node k of order j. A statistic with no axes is dropped."""
    order = len(sizes).bit_length() - 2
    return tuple(
        ("T2", "SPE")[i % 2] + (f" {order},{i // 2 + 1}" if order else "") for i in np.flatnonzero(sizes)
    )


def weights(variances: Any, sizes: tuple[int, ...]) -> Any:
    """(statistic, axis): the weight of each squared whitened score, 1 in a T² (eq 30) and λ in an SPE (eq 31)."""
    part = np.repeat(np.arange(len(sizes)), sizes)
    xp = variances.__array_namespace__()
    return xp.where(part == np.flatnonzero(sizes)[:, None], xp.where(part % 2, variances, 1)[None], 0)


def statistics(components: Components, x: ArrayLike, sizes: tuple[int, ...]) -> jax.Array:
    """T² and SPE of each row, (time, statistic), for `sizes` from `split`. `(k, channels − k)` is classical."""
    channels = len(components.mean)
    if np.shape(x)[1:] != (channels,):
        raise ValueError(f"expected (time, {channels}), as the components were fitted to, got {np.shape(x)}")
    if sum(sizes) != channels or min(sizes) < 0:
        raise ValueError(f"expected sizes that share out all {channels} axes, got {sizes}")
    rows, sizes = as_operand(x), tuple(sizes)
    nbytes = len(rows) * sum(map(bool, sizes)) * components.mean.itemsize
    if FEW_CHANNELS < channels <= MANY_CHANNELS and cores() > 1:
        # A loop over blocks runs on one core. Counted at this size, rows worth sharing are made in pieces.
        nbytes = max(nbytes, min(16 * rows.size, 2**28))
    return in_pieces(lambda part: _statistics(components, part, sizes), rows, -2, nbytes)


def quadratic(weights: jax.Array, whiten: jax.Array, centred: jax.Array) -> jax.Array:
    """(channel, time) -> (statistic, time). An SPE sums its own axes: a difference of norms would cancel."""
    if len(whiten) > FEW_CHANNELS:
        return matmul(weights, matmul(whiten, centred) ** 2)
    return unfused(_product, weights, unfused(lambda *pair: _product(*pair) ** 2, whiten, centred))


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a @ b` as a sum of outer products."""
    return functools.reduce(jnp.add, (a[:, k, None] * b[None, k] for k in range(len(b))))


_decompose = jax.jit(decompose)


@functools.partial(wide_jit, static_argnums=2)
def _statistics(components: Components, x: jax.Array, sizes: tuple[int, ...]) -> jax.Array:
    # Fused into a loop over the rows, these would keep it from vectorising.
    mean, whiten, weighing = unfused(
        lambda c: (c.mean[None], c.whiten, weights(c.variances, sizes)), components
    )
    if len(whiten) <= FEW_CHANNELS:  # One loop, from a row to its statistics.
        centred = [x[:, k, None] - mean[0, k] for k in range(len(whiten))]
        squares = (functools.reduce(jnp.add, map(jnp.multiply, axis, centred)) ** 2 for axis in whiten)
        return functools.reduce(jnp.add, map(jnp.multiply, squares, weighing.T[:, None]))
    if len(whiten) > MANY_CHANNELS or len(x) <= CACHED_ROWS or by_platform(cpu=False, accelerator=True):
        return quadratic(weighing, whiten, (x - mean).T).T

    # Each axis belongs to one statistic, so its weight can join the first product, and the second is only sums.
    project = whiten * jnp.sqrt(weighing.sum(axis=0))[:, None]
    spans = list(itertools.pairwise(np.unique(np.cumsum((0, *sizes)))))

    def sums(scores: jax.Array) -> jax.Array:
        return jnp.stack([sum(row**2 for row in scores[a:b]) for a, b in spans])

    def write(i: jax.Array, y: jax.Array) -> jax.Array:
        """The last block overlaps the one before, because dynamic slices stay within bounds."""
        scores = matmul(project, (lax.dynamic_slice_in_dim(x, i * CACHED_ROWS, CACHED_ROWS) - mean).T)
        return lax.dynamic_update_slice_in_dim(y, unfused(sums, scores).T, i * CACHED_ROWS, 0)

    y = jnp.zeros_like(x, jnp.result_type(x, mean), shape=(len(x), len(spans)))
    return lax.fori_loop(0, -(-len(x) // CACHED_ROWS), write, y)
