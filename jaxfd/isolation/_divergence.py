"""The symmetric Kullback–Leibler divergence between Gaussians."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.device import by_platform, cores

RIDGE = 1e-4
ROUND_OFF = 2e-7  # Each feature adds an error of about this share of a variance to a float32 factorisation.
UNROLLED = 12
_CONJUGATE = np.array([1, -1], np.float32)[:, None, None]


@jax.jit
def divergence(
    mean_a: jax.Array, cov_a: jax.Array, mean_b: jax.Array, cov_b: jax.Array, ridge: float = RIDGE
) -> jax.Array:
    """`KL(a‖b) + KL(b‖a)`, eq 45 of the Deep PCA paper, with `ridge · I` added to both covariances.

    Means are (..., d) and covariances (..., d, d), real or Hermitian; the leading axes broadcast. It is computed
    as a sum of squares, `½ (‖A^-½ (A − B) B^-½‖² + ‖A^-½ δ‖² + ‖B^-½ δ‖²)`, so it is never negative, and it is
    exactly zero for equal arguments.
    """
    shapes = mean_a.shape, cov_a.shape, mean_b.shape, cov_b.shape
    tails = mean_a.shape[-1:] * 2, cov_a.shape[-2:], mean_b.shape[-1:] * 2, cov_b.shape[-2:]
    if not mean_a.ndim or len(set(tails)) > 1:
        raise ValueError(
            f"expected means of shape (..., d) and covariances of shape (..., d, d), got {shapes}"
        )
    d = mean_a.shape[-1]
    batch = jnp.broadcast_shapes(mean_a.shape[:-1], cov_a.shape[:-2], mean_b.shape[:-1], cov_b.shape[:-2])

    dtype, pairs = jnp.result_type(mean_a, cov_a, mean_b, cov_b, float), math.prod(batch)
    parts = [
        jnp.broadcast_to(x.astype(dtype), batch + x.shape[-2:]).reshape(pairs, *x.shape[-2:])
        for x in (cov_a, cov_b, mean_a[..., None], mean_b[..., None])
    ]
    each: Callable[..., jax.Array] = _unrolled if d <= UNROLLED else _factored
    block = by_platform(cpu=_cpu_block(d), accelerator=pairs + 1)
    if pairs < 2 * block:
        return each(*parts, ridge).reshape(batch)

    def fill(i: jax.Array, result: jax.Array) -> jax.Array:
        # The last block overlaps the one before it, so nothing is padded.
        found = each(*(jax.lax.dynamic_slice_in_dim(x, i * block, block) for x in parts), ridge)
        return jax.lax.dynamic_update_slice_in_dim(result, found, i * block, 0)

    empty = jnp.zeros_like(sum(x[:, 0, 0].real for x in parts))
    return jax.lax.fori_loop(0, -(-pairs // block), fill, empty).reshape(batch)


def _cpu_block(d: int) -> int:
    """How many pairs to take at once."""
    if d > UNROLLED and cores() > 1 and jax.__version_info__ < (0, 12):
        # JAX shares a larger LAPACK call among its threads and blocks one meanwhile: two at once hang two cores.
        return max(1, 2**16 // d**3)
    return 16 + max(256, 2**14 // d**2)  # Rows a power of two apart would compete for the cache's lines.


def _loading(variance: jax.Array, d: int, ridge: float) -> jax.Array:
    return ridge + ROUND_OFF * d * variance


def _factored(a: jax.Array, b: jax.Array, mean_a: jax.Array, mean_b: jax.Array, ridge: float) -> jax.Array:
    """Two covariances, (pair, d, d), and two means, (pair, d, 1) -> (pair,)."""
    d, shift = a.shape[-1], mean_a - mean_b

    def whiten(cov: jax.Array, x: jax.Array) -> jax.Array:
        loaded = cov + jnp.eye(d)[None] * _loading(cov.real, d, ridge)
        factor = jax.lax.linalg.cholesky(loaded, symmetrize_input=False)
        # BLAS solves from the right, for the transpose, in 60% of the time.
        return jax.lax.linalg.triangular_solve(factor, x.mT, left_side=False, lower=True, transpose_a=True).mT

    by_a = whiten(a, jnp.concatenate([a - b, shift], axis=2))
    # The second factorisation has to wait for the first, since under `vmap` the limit of `_cpu_block` does not hold.
    b = jnp.where(jnp.isnan(by_a[:, :1, :1]), jnp.nan, b)
    by_b = whiten(b, jnp.concatenate([by_a[..., :d].conj().mT, shift], axis=2))
    first, second = ((x * x.conj()).real.sum(axis=(1, 2)) for x in (by_b, by_a[..., d:]))
    return (first + second) / 2


def _unrolled(a: jax.Array, b: jax.Array, mean_a: jax.Array, mean_b: jax.Array, ridge: float) -> jax.Array:
    """`_factored` with the pairs last, where each step is a vector operation. LAPACK takes matrices one by one."""
    d = a.shape[-1]
    a, b, shift = map(_planes, (a, b, mean_a - mean_b))
    by_a = _eliminate(a, ridge, jnp.concatenate([a - b, shift], axis=2))
    adjoint = _CONJUGATE[: len(a), None] * by_a[:, :, :d].swapaxes(1, 2)
    by_b = _eliminate(b, ridge, jnp.concatenate([adjoint, shift], axis=2))
    return ((by_b**2).sum(axis=(0, 1, 2)) + (by_a[:, :, d] ** 2).sum(axis=(0, 1))) / 2


def _planes(x: jax.Array) -> jax.Array:
    """(pair, d, m) -> (part, d, m, pair), real and any imaginary: JAX 0.10 vectorises only real numbers."""
    pairs, d, m = x.shape
    parts = [x.real, x.imag] if jnp.iscomplexobj(x) else [x]
    # Transposed as one matrix: JAX 0.12 is slower over three axes.
    return jnp.stack(parts, axis=1).reshape(pairs, len(parts) * d * m).T.reshape(len(parts), d, m, pairs)


def _eliminate(cov: jax.Array, ridge: float, x: jax.Array) -> jax.Array:
    """`chol(cov + ridge · I)⁻¹ x`: (part, d, d, pair), (part, d, m, pair) -> (part, d, m, pair)."""
    d = cov.shape[1]
    augmented, rows = jnp.concatenate([cov, x], axis=2), list[jax.Array]()
    for k in range(d):
        row, variance = augmented[:, k, k:], cov[0, k, k]
        for j, earlier in enumerate(rows):
            row -= _times_conjugate(earlier[:, k - j :], earlier[:, k - j, None])
        pivot = jnp.maximum(row[0, 0] + _loading(variance, d, ridge), ROUND_OFF * variance)
        # The barrier keeps XLA from computing a row again in each later one.
        rows.append(jax.lax.optimization_barrier(row * jax.lax.rsqrt(pivot)[None, None]))
    return jnp.stack([row[:, d - k :] for k, row in enumerate(rows)], axis=1)


def _times_conjugate(x: jax.Array, y: jax.Array) -> jax.Array:
    """`x · conj(y)`, where the first of three axes holds the parts."""
    return x * y if len(x) == 1 else x * y[:1] + x[::-1] * (_CONJUGATE * y[1:])
