"""Gaussian kernel density estimates, and the control limits they give (Deep PCA paper, eqs 35–37).

No grid is laid over the range of the data, so heavy tails and outliers cost no accuracy.
Samples lie along `axis`. Their other axes are a batch, against which the remaining arguments broadcast.
NaN and infinity count as missing, and a sample with nothing else gives NaN.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike

from jaxfd.device import by_platform
from jaxfd.operands import as_operand
from jaxfd.wide import UNSPLIT, wide_jit

MAX_VALUES = 2**30
MAX_TERMS = 2**38
MIN_TAIL = 1e-12

_NORMAL_IQR = 1.3489795003921634
_REACH = 10.0  # Bandwidths between a quantile of the estimate and that of the sample, at most.
_BINS, _BIN_WIDTH = 4096, 1 / 128  # They span ±16 bandwidths.

Kernel = Callable[[jax.Array], jax.Array]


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
    """Floats of shape (*batch, block, value), padded with NaN. Below, `values` is one such (block, value).

    Working a block at a time keeps intermediate results in cache, and long sums accurate.
    """
    if not -sample.ndim <= axis < sample.ndim or not 0 < sample.shape[axis] <= MAX_VALUES:
        raise ValueError(f"Expected 1 to {MAX_VALUES:,} values along axis {axis}, got shape {sample.shape}.")
    dtype = jnp.result_type(sample, "float32")
    if not jnp.issubdtype(dtype, jnp.floating):
        raise ValueError(f"Expected a real sample, got {dtype}. Pass its magnitude or its real part.")
    sample = jnp.moveaxis(sample.astype(dtype), axis, -1)
    *batch, n = sample.shape
    blocks = -(-n // _at_once())
    padded = jnp.pad(sample, [(0, 0)] * len(batch) + [(0, -n % blocks)], constant_values=jnp.nan)
    return padded.reshape(*batch, blocks, -(-n // blocks))


def _at_once() -> int:
    return by_platform(cpu=2**15, accelerator=2**26)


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
    together = _at_once() // size
    batch_size = together if together >= by_platform(cpu=32, accelerator=2) else None
    return lax.map(jax.checkpoint(one), flat, batch_size=batch_size).reshape(shape)


@functools.partial(wide_jit, options=UNSPLIT, static_argnames="axis")
def _silverman(sample: jax.Array, axis: int) -> jax.Array:
    def one(values: jax.Array) -> jax.Array:
        n = _count(values)
        return _rule_of_thumb(values, n, *_order_statistics(values, _quartile_ranks(n)))

    return _each(one, _checked_samples(sample, axis))


@functools.partial(wide_jit, options=UNSPLIT, static_argnames=("axis", "cumulative"))
def _evaluate(sample: jax.Array, x: jax.Array, bandwidth: Any, axis: int, cumulative: bool) -> jax.Array:
    def one(values: jax.Array, x: jax.Array, h: jax.Array, n: jax.Array) -> jax.Array:
        (total,) = _sums([_normal_cdf if cumulative else _normal_pdf], values, x, h)
        return jnp.where(h > 0, total / n / (1 if cumulative else h), jnp.nan)

    samples = _checked_samples(sample, axis)
    return _each(
        one, samples, x, _silverman(sample, axis) if bandwidth is None else bandwidth, _count(samples)
    )


@functools.partial(wide_jit, options=UNSPLIT, static_argnames="axis")
def _quantile(sample: jax.Array, below: jax.Array, above: jax.Array, bandwidth: Any, axis: int) -> jax.Array:
    def one(values: jax.Array, below: jax.Array, above: jax.Array, h: Any = None) -> jax.Array:
        n = _count(values)
        # Solve in the nearer tail, where a small sum keeps its digits. The upper one is the lower, mirrored.
        upper = above < below
        side = jnp.where(upper, -1, 1).astype(values.dtype)
        mass = n * jnp.where(upper, above, below) * (1 - side * 4 * jnp.finfo(values.dtype).eps)
        rank = jnp.where(upper, n - 1 - mass.astype("int32"), mass.astype("int32"))[None]
        if h is None:
            centre, low, high = _order_statistics(values, jnp.concatenate([rank, _quartile_ranks(n)]))
            h = _rule_of_thumb(values, n, low, high)
        else:
            (centre,) = _order_statistics(values, rank)
        centre = lax.stop_gradient(centre)
        limit = centre + side * _offset(values, centre, side, mass, h)
        return jnp.where((mass > 0) & (h > 0), limit, jnp.nan)

    return _each(
        one, _checked_samples(sample, axis), below, above, *([] if bandwidth is None else [bandwidth])
    )


def _count(values: jax.Array) -> jax.Array:
    return _over_blocks(
        lambda block: jnp.isfinite(block).sum(axis=-1, dtype="int32"), jnp.moveaxis(values, -2, 0)
    )


def _over_blocks(total: Callable[[jax.Array], jax.Array], values: jax.Array) -> jax.Array:
    totals = lax.map(jax.checkpoint(total, prevent_cse=False), values)
    return totals.sum(axis=0, dtype=totals.dtype)


def _normal_pdf(z: jax.Array) -> jax.Array:
    return jnp.exp(-jnp.square(z * -math.sqrt(0.5))) / math.sqrt(2 * math.pi)


def _normal_cdf(z: jax.Array) -> jax.Array:
    return lax.erfc(z * -math.sqrt(0.5)) / 2


def _sums(
    kernels: Sequence[Kernel], values: jax.Array, x: jax.Array, h: jax.Array, reach: float = 40
) -> jax.Array:
    """Σ K((x - value) / h) over the finite values, for each kernel K.

    Arguments are clipped to ±reach, where nothing overflows, in the result or in its gradient.
    """

    def total(block: jax.Array) -> jax.Array:
        finite = jnp.isfinite(block)
        z = jnp.clip(jnp.where(finite, x - block, 0), -reach * h, reach * h) * (1 / h)
        return jnp.stack([jnp.where(finite, kernel(z), 0).sum() for kernel in kernels])

    return _over_blocks(total, values)


@jax.custom_jvp
def _offset(
    values: jax.Array, centre: jax.Array, side: jax.Array, mass: jax.Array, h: jax.Array
) -> jax.Array:
    """The x near 0 at which the CDFs of kernels at `side * (values - centre)` sum to `mass`."""
    t, kernels = jnp.zeros_like(values[0, 0] + mass + h), (_normal_cdf, _normal_pdf)
    if by_platform(cpu=values.size > 2 * _BINS, accelerator=False):
        return h * _newton(functools.partial(_binned_sums, _moments(values, centre, side / h)), mass, t)
    return h * _newton(lambda t: _sums(kernels, side * (values - centre), t * h, h), mass, t)


@_offset.defjvp
def _offset_jvp(primals: Any, tangents: Any) -> Any:
    """By the implicit function theorem."""
    values, centre, side, _, h = primals
    x = _offset(*primals)

    def excess(
        values: jax.Array, centre: jax.Array, side: jax.Array, mass: jax.Array, h: jax.Array
    ) -> jax.Array:
        return _sums([_normal_cdf], side * (values - centre), x, h)[0] - mass

    (slope,) = _sums([_normal_pdf], side * (values - centre), x, h)
    return x, jax.jvp(excess, primals, tangents)[1] * (-h / slope)


def _moments(values: jax.Array, centre: jax.Array, scale: jax.Array) -> jax.Array:
    """(power, bin): Σ dᵖ over `scale * (values - centre)`, in narrow bins around 0. Lower values join the first.

    d is the distance from the bin's middle. There are as many powers as the precision needs.
    """
    edge, powers = _BINS // 2, 2 if values.dtype == "float32" else 6

    def moments(block: jax.Array) -> jax.Array:
        z = jnp.where(jnp.isfinite(block), jnp.clip((block - centre) * scale / _BIN_WIDTH, -edge, edge), edge)
        nearest = jnp.round(z)
        bins = jnp.zeros_like(z, shape=(_BINS, powers)).at[nearest.astype("int32") + edge]
        # By the bits of p, which vectorises. A stack of the powers takes six times as long.
        d, p = (z - nearest)[:, None] * _BIN_WIDTH, lax.broadcasted_iota("int32", (len(z), powers), 1)
        terms = functools.reduce(
            jnp.multiply, (jnp.where(p & bit, d**bit, 1) for bit in (1, 2, 4) if bit < powers)
        )
        return bins.add(terms, mode="drop", wrap_negative_indices=False)

    return _over_blocks(moments, values).T


def _binned_sums(moments: jax.Array, t: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Σ Φ(t - value) and its slope, by Taylor's series: Φ(z - d) = Φ(z) - φ(z) Σ Heₚ₋₁(z) dᵖ / p!."""
    z = t - (jnp.arange(_BINS, dtype=t.dtype) - _BINS // 2) * _BIN_WIDTH
    hermite = [jnp.ones_like(z), z]
    for p in range(1, len(moments) - 1):
        hermite.append(z * hermite[p] - p * hermite[p - 1])
    terms = [moment / math.factorial(p) for p, moment in enumerate(moments)]
    series, slopes = (sum(map(jnp.multiply, part, hermite)) for part in (terms[1:], terms))
    return (moments[0] * _normal_cdf(z) - _normal_pdf(z) * series).sum(), (_normal_pdf(z) * slopes).sum()


def _newton(value_and_slope: Callable[[jax.Array], Any], target: jax.Array, t: jax.Array) -> jax.Array:
    """Where a rising, positive function meets `target`: Newton's method on its logarithm, in a bracket."""
    eps = jnp.finfo(t.dtype).eps

    def improve(state: Any) -> Any:
        steps, _, t, low, high = state
        value, slope = value_and_slope(t)
        excess = jnp.log1p((value - target) / target)
        low, high = jnp.where(excess < 0, t, low), jnp.where(excess < 0, high, t)
        newton = t - excess * value / slope
        inside = (low <= newton) & (newton <= high)
        # The error after a Newton step is about the square of that step.
        close = inside & (jnp.abs(newton - t) < eps**0.4)
        going = ~close & (jnp.abs(excess) > eps) & (high - low > _REACH * eps)
        return steps + 1, going, jnp.where(inside, newton, jnp.where(going, (low + high) / 2, t)), low, high

    start = (0, jnp.ones_like(t, bool), t, jnp.full_like(t, -_REACH), jnp.full_like(t, _REACH))
    return lax.while_loop(lambda state: state[1] & (state[0] < 100), improve, start)[2]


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
    total, squares = _sums([jnp.positive, jnp.square], values, low, unit, reach=1e9)
    variance = (squares - total**2 / n) / jnp.maximum(n - 1, 1)
    deviation = jnp.minimum(unit * jnp.sqrt(jnp.where(constant, 1, variance)), spread / _NORMAL_IQR)
    resolution = jnp.maximum(info.eps * jnp.abs(lax.stop_gradient(low)), math.sqrt(info.tiny))
    return jnp.where(n == 0, jnp.nan, jnp.where(constant, resolution, deviation * (0.75 * n) ** -0.2))


@jax.custom_jvp
def _order_statistics(values: jax.Array, ranks: jax.Array) -> jax.Array:
    """The finite values that sorting would put at `ranks`."""
    if by_platform(cpu=values.size > 1024, accelerator=False):
        return _radix_select(values, ranks)
    return jnp.sort(_missing_last(values).ravel())[ranks]


@_order_statistics.defjvp
def _order_statistics_jvp(primals: Any, tangents: Any) -> Any:
    found = _order_statistics(*primals)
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
