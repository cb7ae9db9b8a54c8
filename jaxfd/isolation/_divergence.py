"""The symmetric Kullback–Leibler divergence between Gaussians."""

import jax
import jax.numpy as jnp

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

    dtype = jnp.result_type(mean_a, cov_a, mean_b, cov_b, float)

    def lanes(x: jax.Array) -> jax.Array:
        return (
            jnp.broadcast_to(x.astype(dtype), batch + x.shape[-2:])
            .reshape(-1, *x.shape[-2:])
            .transpose(1, 2, 0)
        )

    a, b, shift = lanes(cov_a), lanes(cov_b), lanes(mean_a[..., None]) - lanes(mean_b[..., None])
    by_a = _whiten(a, ridge, jnp.concatenate([a - b, shift], axis=1))
    by_b = _whiten(b, ridge, jnp.concatenate([by_a[:, :d].conj().swapaxes(0, 1), shift], axis=1))
    terms = jnp.concatenate([by_b, by_a[:, d:]], axis=1)
    return (terms * terms.conj()).real.sum(axis=(0, 1)).reshape(batch) / 2


def _whiten(cov: jax.Array, ridge: float, x: jax.Array) -> jax.Array:
    """`chol(cov + ridge · I)⁻¹ x`: (d, d, batch), (d, m, batch) -> (d, m, batch)."""
    d = len(cov)
    cov = cov + jnp.eye(d)[..., None] * (ridge + ROUND_OFF * d * cov.real)
    if d > UNROLLED:
        factor = jax.lax.linalg.cholesky(cov.transpose(2, 0, 1), symmetrize_input=False)
        solved = jax.lax.linalg.triangular_solve(factor, x.transpose(2, 0, 1), left_side=True, lower=True)
        return solved.transpose(1, 2, 0)
    # With the batch last, each step of the elimination is a vector operation: three times as fast as LAPACK,
    # which takes small matrices one by one. The barrier keeps XLA from computing a row again in each later one.
    augmented, rows = jnp.concatenate([cov, x], axis=1), list[jax.Array]()
    for k in range(d):
        row = augmented[k, k:] - sum(r[k - j :] * r[k - j].conj()[None] for j, r in enumerate(rows))
        pivot = jnp.maximum(row[0].real, ROUND_OFF * cov[k, k].real)
        rows.append(jax.lax.optimization_barrier(row * jax.lax.rsqrt(pivot)[None]))
    return jnp.stack([row[d - k :] for k, row in enumerate(rows)])
