"""The symmetric Kullback–Leibler divergence between Gaussians."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.device import by_platform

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
    # Rows a power of two apart would compete for the same lines of the cache.
    block = by_platform(cpu=16 + max(256, 2**14 // d**2), accelerator=pairs)
    if pairs <= 2 * block:
        return each(*parts, ridge).reshape(batch)

    def fill(i: jax.Array, result: jax.Array) -> jax.Array:
        # The last block overlaps the one before it, so nothing is padded.
        found = each(*(jax.lax.dynamic_slice_in_dim(x, i * block, block) for x in parts), ridge)
        return jax.lax.dynamic_update_slice_in_dim(result, found, i * block, 0)

    empty = jnp.zeros_like(sum(x[:, 0, 0].real for x in parts))
    return jax.lax.fori_loop(0, -(-pairs // block), fill, empty).reshape(batch)


def _loading(variance: jax.Array, d: int, ridge: float) -> jax.Array:
    return ridge + ROUND_OFF * d * variance


@jax.custom_jvp
def _factored(a: jax.Array, b: jax.Array, mean_a: jax.Array, mean_b: jax.Array, ridge: float) -> jax.Array:
    """Two covariances, (pair, d, d), and two means, (pair, d, 1) -> (pair,)."""
    d, shift = a.shape[-1], mean_a - mean_b
    # On two cores, JAX 0.10 deadlocks when two batches are in LAPACK at once. So each call here awaits the last.
    both = jnp.stack([a, b])
    loaded = both + jnp.eye(d)[None, None] * _loading(both.real, d, ridge)
    factor_a, factor_b = jax.lax.linalg.cholesky(loaded, symmetrize_input=False)

    def solve(factor: jax.Array, x: jax.Array) -> jax.Array:
        # BLAS solves from the right, for the transpose, in 60% of the time.
        return jax.lax.linalg.triangular_solve(factor, x.mT, left_side=False, lower=True, transpose_a=True).mT

    by_a = solve(factor_a, jnp.concatenate([a - b, shift], axis=2))
    by_b = solve(factor_b, jnp.concatenate([by_a[..., :d].conj().mT, shift], axis=2))
    first, second = ((x * x.conj()).real.sum(axis=(1, 2)) for x in (by_b, by_a[..., d:]))
    return (first + second) / 2


@_factored.defjvp
def _factored_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[jax.Array, jax.Array]:
    """A pair at a time, because a solve's derivative is two solves side by side."""

    def singly(*args: Any) -> jax.Array:
        *parts, ridge = args
        return jax.lax.map(lambda pair: _factored.fun(*(x[None] for x in pair), ridge)[0], parts)

    return jax.jvp(singly, primals, tangents)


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
