"""The symmetric Kullback–Leibler divergence between Gaussians."""

import math

import jax
import jax.numpy as jnp

from jaxfd.device import by_platform

RIDGE = 1e-4
ROUND_OFF = 2e-7  # Each feature adds an error of about this share of a variance to a float32 factorisation.
UNROLLED = 12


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
    block = by_platform(cpu=max(256, 2**16 // d**2), accelerator=pairs)
    if pairs <= 2 * block:
        return _pairs(parts, ridge).reshape(batch)

    def fill(i: jax.Array, result: jax.Array) -> jax.Array:
        # The last block overlaps the one before it, so nothing is padded.
        found = _pairs([jax.lax.dynamic_slice_in_dim(x, i * block, block) for x in parts], ridge)
        return jax.lax.dynamic_update_slice_in_dim(result, found, i * block, 0)

    empty = jnp.zeros_like(sum(x[:, 0, 0].real for x in parts))
    return jax.lax.fori_loop(0, -(-pairs // block), fill, empty).reshape(batch)


def _pairs(parts: list[jax.Array], ridge: float) -> jax.Array:
    """Two covariances, (pair, d, d), and two means, (pair, d, 1) -> (pair,)."""
    a, b, mean_a, mean_b = (x.transpose(1, 2, 0) for x in parts)
    d, shift = len(a), mean_a - mean_b
    by_a = _whiten(a, ridge, jnp.concatenate([a - b, shift], axis=1))
    by_b = _whiten(b, ridge, jnp.concatenate([by_a[:, :d].conj().swapaxes(0, 1), shift], axis=1))
    terms = jnp.concatenate([by_b, by_a[:, d:]], axis=1)
    return (terms * terms.conj()).real.sum(axis=(0, 1)) / 2


def _whiten(cov: jax.Array, ridge: float, x: jax.Array) -> jax.Array:
    """`chol(cov + ridge · I)⁻¹ x`: (d, d, batch), (d, m, batch) -> (d, m, batch)."""
    d = len(cov)
    cov = cov + jnp.eye(d)[..., None] * (ridge + ROUND_OFF * d * cov.real)
    if d > UNROLLED:
        factor = jax.lax.linalg.cholesky(cov.transpose(2, 0, 1), symmetrize_input=False)
        # BLAS solves from the right, for the transpose, in 60% of the time.
        return jax.lax.linalg.triangular_solve(factor, x.T, left_side=False, lower=True, transpose_a=True).T
    # With the batch last, each step of the elimination is a vector operation: three times as fast as LAPACK,
    # which takes small matrices one by one. The barrier keeps XLA from computing a row again in each later one.
    augmented, rows = jnp.concatenate([cov, x], axis=1), list[jax.Array]()
    for k in range(d):
        row = augmented[k, k:] - sum(r[k - j :] * r[k - j].conj()[None] for j, r in enumerate(rows))
        pivot = jnp.maximum(row[0].real, ROUND_OFF * cov[k, k].real)
        rows.append(jax.lax.optimization_barrier(row * jax.lax.rsqrt(pivot)[None]))
    return jnp.stack([row[d - k :] for k, row in enumerate(rows)])
