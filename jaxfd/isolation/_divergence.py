"""The symmetric Kullback–Leibler divergence between Gaussians."""

import jax
import jax.numpy as jnp

RIDGE = 1e-4
ROUND_OFF = (
    1e-6  # The share of a variance under which float32 cannot resolve what other features leave of it.
)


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

    def lanes(x: jax.Array) -> jax.Array:
        return jnp.broadcast_to(x, batch + x.shape[-2:]).reshape(-1, *x.shape[-2:]).transpose(1, 2, 0)

    a, b, shift = lanes(cov_a), lanes(cov_b), lanes(mean_a[..., None]) - lanes(mean_b[..., None])
    by_a = _whiten(a, ridge, jnp.concatenate([a - b, shift], axis=1))
    by_b = _whiten(b, ridge, jnp.concatenate([by_a[:, :d].conj().swapaxes(0, 1), shift], axis=1))
    terms = jnp.concatenate([by_b, by_a[:, d:]], axis=1)
    return (terms * terms.conj()).real.sum(axis=(0, 1)).reshape(batch) / 2


def _whiten(cov: jax.Array, ridge: float, x: jax.Array) -> jax.Array:
    """`chol(cov + ridge · I)⁻¹ x` by elimination: (d, d, batch), (d, m, batch) -> (d, m, batch).

    With the batch last, each step is a vector operation. LAPACK would take the small matrices one by one.
    """
    d = len(cov)
    eye = jnp.eye(d)[..., None]
    cov = cov + eye * (ridge + ROUND_OFF * cov.real)
    least = ROUND_OFF * (eye * cov.real).sum(axis=0)

    def eliminate(rest: jax.Array, k: jax.Array) -> tuple[jax.Array, jax.Array]:
        row = rest[k] * jax.lax.rsqrt(jnp.maximum(rest[k, k].real, least[k]))[None]
        return rest - row[:d, None].conj() * row[None], row[d:]

    return jax.lax.scan(eliminate, jnp.concatenate([cov, x], axis=1), jnp.arange(d))[1]
