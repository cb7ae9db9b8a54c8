"""The public functions, their checks and their batches. `values` is one sample, laid out by `in_blocks`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from jaxfd.device import by_platform
from jaxfd.fusion import ONE_THREAD
from jaxfd.kde._select import order_statistics
from jaxfd.kde._solve import solve, tail_rank
from jaxfd.kde._sums import at_once, count_where, in_blocks, kernel_sums, normal_cdf, normal_pdf
from jaxfd.operands import as_operand
from jaxfd.wide import UNSPLIT, wide_jit

MAX_VALUES = 2**30
MAX_TERMS = 2**38
MIN_TAIL = 1e-12

_NORMAL_IQR = 1.3489795003921634
# A block's kernels are too brief to hand to another thread. Long sums stay trees, for their digits.
_OPTIONS = ONE_THREAD | UNSPLIT


def silverman(sample: ArrayLike, *, axis: int = -1) -> jax.Array:
    """The default bandwidth: Silverman's rule, min(σ, IQR / 1.349) · (3n / 4)^(-1/5).

    Where the quartiles tie, the step from them to the nearest other value stands in for the IQR.
    A constant sample gets the resolution of its floating-point type.
    """
    return _silverman(as_operand(sample), axis)


def density(
    sample: ArrayLike, x: ArrayLike, bandwidth: ArrayLike | None = None, *, axis: int = -1
) -> jax.Array:
    """The estimate's density at x (eq 35)."""
    return _evaluate(as_operand(sample), as_operand(x), _checked_bandwidth(bandwidth), axis, cumulative=False)


def cdf(sample: ArrayLike, x: ArrayLike, bandwidth: ArrayLike | None = None, *, axis: int = -1) -> jax.Array:
    """The estimate's probability of a value below x."""
    return _evaluate(as_operand(sample), as_operand(x), _checked_bandwidth(bandwidth), axis, cumulative=True)


def quantile(
    sample: ArrayLike, q: ArrayLike, bandwidth: ArrayLike | None = None, *, axis: int = -1
) -> jax.Array:
    """The least x at which `cdf` reaches q, to rounding: the control limit of eqs 36–37."""
    level: Any = q
    if not isinstance(q, jax.core.Tracer):
        # In float64 on the host, 1 - q keeps its digits. The nudge outweighs the rounding of q itself.
        level = np.asarray(q, float) * (1 - 1e-15)
        if not (np.minimum(level, 1 - level) > 0.99 * MIN_TAIL).all():
            raise ValueError(f"q must be a probability from {MIN_TAIL:g} to 1 - {MIN_TAIL:g}, got {q}.")
    return _quantile(as_operand(sample), level, 1 - level, _checked_bandwidth(bandwidth), axis)


def _checked_bandwidth(bandwidth: Any) -> Any:
    if bandwidth is None or isinstance(bandwidth, jax.core.Tracer):
        return bandwidth
    h = np.asarray(bandwidth)
    if h.dtype.kind not in "fiu" or not ((h > 0) & (h < np.inf)).all():
        raise ValueError(
            f"bandwidth must be a positive number, or None for Silverman's rule; got {bandwidth}."
        )
    return h


def _checked_samples(sample: jax.Array, axis: int) -> jax.Array:
    if not -sample.ndim <= axis < sample.ndim or not 0 < sample.shape[axis] <= MAX_VALUES:
        raise ValueError(f"Expected 1 to {MAX_VALUES:,} values along axis {axis}, got shape {sample.shape}.")
    dtype = jnp.result_type(sample, "float32")
    if not jnp.issubdtype(dtype, jnp.floating):
        raise ValueError(f"Expected a real sample, got {dtype}. Pass its magnitude or its real part.")
    return in_blocks(jnp.moveaxis(sample.astype(dtype), axis, -1))


def _each(function: Callable[..., jax.Array], samples: jax.Array, *scalars: jax.Array) -> jax.Array:
    """`function(values, *scalars)` over the broadcast batch, a bounded part of it at a time."""
    *batch, blocks, size = samples.shape
    shape = np.broadcast_shapes(tuple(batch), *(x.shape for x in scalars))
    if math.prod(shape) * blocks * size > MAX_TERMS:
        raise ValueError(
            f"One call may sum {MAX_TERMS:.1e} kernels, got {math.prod(shape):,} results of "
            f"{blocks * size:.1e} each. Ask for fewer points, or thin the sample."
        )
    scalars = tuple(x.astype(samples.dtype) for x in scalars)
    if not shape:
        return function(samples, *scalars)

    def one(arguments: list[jax.Array]) -> jax.Array:
        row, *others = arguments
        return function(samples.reshape(-1, blocks, size)[row] if batch else samples, *others)

    rows = jnp.arange(math.prod(batch)).reshape(batch)
    flat = [jnp.broadcast_to(x, shape).ravel() for x in (rows, *scalars)]
    together = at_once(samples) // size
    batch_size = together if together >= by_platform(cpu=32, accelerator=2) else None
    return lax.map(jax.checkpoint(one), flat, batch_size=batch_size).reshape(shape)


@functools.partial(wide_jit, options=_OPTIONS, static_argnames="axis")
def _silverman(sample: jax.Array, axis: int) -> jax.Array:
    def one(values: jax.Array) -> jax.Array:
        n = count_where(jnp.isfinite, values)
        return _rule_of_thumb(values, n, *order_statistics(values, _quartile_ranks(n)))

    return _each(one, _checked_samples(sample, axis))


@functools.partial(wide_jit, options=_OPTIONS, static_argnames=("axis", "cumulative"))
def _evaluate(sample: jax.Array, x: jax.Array, bandwidth: Any, axis: int, cumulative: bool) -> jax.Array:
    def one(values: jax.Array, x: jax.Array, h: jax.Array, n: jax.Array) -> jax.Array:
        (total,) = kernel_sums([normal_cdf if cumulative else normal_pdf], values, x, h)
        return jnp.where(h > 0, total / n / (1 if cumulative else h), jnp.nan)

    samples = _checked_samples(sample, axis)
    return _each(
        one,
        samples,
        x,
        _silverman(sample, axis) if bandwidth is None else bandwidth,
        count_where(jnp.isfinite, samples),
    )


@functools.partial(wide_jit, options=_OPTIONS, static_argnames="axis")
def _quantile(sample: jax.Array, below: jax.Array, above: jax.Array, bandwidth: Any, axis: int) -> jax.Array:
    def one(values: jax.Array, below: jax.Array, above: jax.Array, h: Any = None) -> jax.Array:
        n = count_where(jnp.isfinite, values)
        # Solve in the nearer tail, where a small sum keeps its digits. The upper one is the lower, mirrored.
        upper = above < below
        side = jnp.where(upper, -1, 1).astype(values.dtype)
        mass = n * jnp.where(upper, above, below) * (1 - side * 4 * jnp.finfo(values.dtype).eps)
        centre = None
        if h is None:  # The passes that find the quartiles find a third value for nothing.
            ranks = jnp.append(_quartile_ranks(n), tail_rank(n, side, mass))
            low, high, centre = order_statistics(values, ranks)
            h = _rule_of_thumb(values, n, low, high)
        limit = jnp.add(*solve(values, n, side, mass, h, centre))
        return jnp.where((mass > 0) & (h > 0), limit, jnp.nan)

    return _each(
        one, _checked_samples(sample, axis), below, above, *([] if bandwidth is None else [bandwidth])
    )


def _quartile_ranks(n: jax.Array) -> jax.Array:
    return jnp.stack([(n - 1) // 4, n - 1 - (n - 1) // 4])


def _rule_of_thumb(values: jax.Array, n: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    def step(block: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(block) & (block != low), jnp.abs(block - low), jnp.inf).min()

    n, info = n.astype(values.dtype), jnp.finfo(values.dtype)
    spread = lax.cond(high > low, lambda: high - low, lambda: lax.map(step, values).min())
    constant = spread == jnp.inf
    # In units of the spread, and clipped far beyond where σ could still be the smaller, no square overflows.
    unit = lax.stop_gradient(jnp.where(constant, 1, spread))
    total, squares = kernel_sums([jnp.positive, jnp.square], values, low, unit, reach=1e9)
    variance = (squares - total**2 / n) / jnp.maximum(n - 1, 1)
    deviation = jnp.minimum(unit * jnp.sqrt(jnp.where(constant, 1, variance)), spread / _NORMAL_IQR)
    resolution = jnp.maximum(info.eps * jnp.abs(lax.stop_gradient(low)), math.sqrt(info.tiny))
    return jnp.where(n == 0, jnp.nan, jnp.where(constant, resolution, deviation * (0.75 * n) ** -0.2))
