"""Where the estimate's CDF meets a level. A `side` of -1 mirrors the sample, so every tail is a lower one."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.device import by_platform
from jaxfd.kde._select import order_statistics
from jaxfd.kde._sums import LONG, count_where, fold_where, kernel_sums, normal_cdf, normal_pdf, over_blocks

_REACH = 10.0  # Bandwidths between a quantile of the estimate and that of the sample, at most.
_BINS, _BIN_WIDTH = 1024, 1 / 32  # They span ±16 bandwidths.
_NEAR = 6.0  # Within this many bandwidths of their middle, the bins hold every kernel that counts.
_GUESS_BLOCKS = 8  # With fewer, a guess saves too little.


def tail_rank(n: jax.Array, side: jax.Array, mass: jax.Array) -> jax.Array:
    """The rank, among n values, of the one that has `mass` of them beyond it."""
    return jnp.where(side < 0, n - 1 - mass.astype("int32"), mass.astype("int32"))


@jax.custom_jvp
def solve(
    values: jax.Array, n: jax.Array, side: jax.Array, mass: jax.Array, h: jax.Array, centre: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """The x at which Σ Φ(side · (x - value) / h) is `mass`, as a value of the sample and an offset from it.

    centre: the value at `tail_rank`, if that is known.
    """

    def around(centre: jax.Array) -> tuple[jax.Array, jax.Array]:
        return centre, side * h * _crossing(values, centre, side, mass, h)

    def exact() -> tuple[jax.Array, jax.Array]:
        return around(order_statistics(values, tail_rank(n, side, mass)[None])[0])

    if centre is not None:
        return around(centre)
    if by_platform(cpu=len(values) < _GUESS_BLOCKS, accelerator=True):
        return exact()
    # Any centre near the answer will do, and that of a thinned sample is usually one. The offset tells.
    thinned = values.ravel()[None, :: len(values) | 1]
    kept = count_where(jnp.isfinite, thinned)
    guess, offset = around(order_statistics(thinned, tail_rank(kept, side, mass * kept / n)[None])[0])
    return lax.cond(jnp.abs(offset) < _NEAR * h, lambda: (guess, offset), exact)


@solve.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> Any:
    """By the implicit function theorem."""
    values, _, side, _, h, _ = primals
    by_values, _, _, by_mass, by_h, _ = tangents
    centre, offset = solve(*primals)
    centre = lax.stop_gradient(centre)

    def total(kernel: Any, values: jax.Array, h: jax.Array) -> jax.Array:
        return kernel_sums([kernel], side * (values - centre), side * offset, h)[0]

    excess = jax.jvp(functools.partial(total, normal_cdf), (values, h), (by_values, by_h))[1] - by_mass
    return (centre, offset), (jnp.zeros_like(centre), excess * (-side * h / total(normal_pdf, values, h)))


def _crossing(
    values: jax.Array, centre: jax.Array, side: jax.Array, mass: jax.Array, h: jax.Array
) -> jax.Array:
    """The t within `_REACH` of 0 at which Σ Φ(t - side · (value - centre) / h) is `mass`."""
    t, kernels = jnp.zeros_like(values[0, 0] + mass + h), (normal_cdf, normal_pdf)
    if by_platform(cpu=values.size > LONG, accelerator=False):
        return _newton(functools.partial(_binned_sums, *_moments(values, centre, side / h)), mass, t)
    return _newton(lambda t: kernel_sums(kernels, side * (values - centre), t * h, h), mass, t)


def _moments(values: jax.Array, centre: jax.Array, scale: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Of `scale * (values - centre)`: how many lie below some narrow bins around 0, and (power, bin) Σ dᵖ in them.

    d is the distance from the bin's middle. There are as many powers as the precision needs.
    """
    edge, powers = _BINS // 2, 4 if values.dtype == "float32" else 8

    def position(x: jax.Array) -> jax.Array:
        return (x - centre) * scale * (1 / _BIN_WIDTH)

    def add(bins: jax.Array, x: jax.Array) -> jax.Array:
        z = position(x)
        nearest = jnp.round(z)
        # By the bits of p, which vectorises. A stack of the powers takes six times as long.
        d, p = (z - nearest)[:, None] * _BIN_WIDTH, lax.broadcasted_iota("int32", (len(z), powers), 1)
        terms = functools.reduce(
            jnp.multiply, (jnp.where(p & bit, d**bit, 1) for bit in (1, 2, 4) if bit < powers)
        )
        # NaN goes to spare bins in turn. To skip it would be a branch that the CPU cannot foresee.
        at = jnp.where(
            jnp.isnan(z), _BINS + (jnp.arange(len(z), dtype="int32") & 15), nearest.astype("int32") + edge
        )
        return bins.at[at].add(terms, mode="promise_in_bounds", wrap_negative_indices=False)

    def moments(block: jax.Array) -> jax.Array:
        empty = jnp.zeros_like(position(block[0]), shape=(_BINS + 16, powers))
        return fold_where(lambda x: jnp.abs(position(x)) <= edge - 1, add, empty, block)

    below = count_where(lambda x: jnp.isfinite(x) & (position(x) < 1 - edge), values)
    return below, over_blocks(moments, values)[:_BINS].T


def _binned_sums(below: jax.Array, moments: jax.Array, t: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Σ Φ(t - value) and its slope, by Taylor's series: Φ(z - d) = Φ(z) - φ(z) Σ Heₚ₋₁(z) dᵖ / p!."""
    z = t - (jnp.arange(_BINS, dtype=t.dtype) - _BINS // 2) * _BIN_WIDTH
    hermite = [jnp.ones_like(z), z]
    for p in range(1, len(moments) - 1):
        hermite.append(z * hermite[p] - p * hermite[p - 1])
    terms = [moment / math.factorial(p) for p, moment in enumerate(moments)]
    series, slopes = (sum(map(jnp.multiply, part, hermite)) for part in (terms[1:], terms))
    binned = (moments[0] * normal_cdf(z) - normal_pdf(z) * series).sum()
    return below + binned, (normal_pdf(z) * slopes).sum()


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
