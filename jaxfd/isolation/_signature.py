"""A fault's signature: Gaussians that describe its rows in three ways, and the divergences between two signatures.

The spectrum has a Gaussian for each frequency band of the whitened signal. The waveform is the signal beside itself
a quarter period earlier, at every frequency at once. Both are complex, which keeps the phase between channels.
The statistics are the paper's fault vector (eqs 40–44). Together they make a row of views: the bands, then those two.
"""

from statistics import median
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.device import matmul
from jaxfd.isolation._divergence import RIDGE, divergence

BLOCK = 2048
BINS = 4  # In the narrowest band.
# Band edges in steps of BINS: a quarter of an octave apart, from half the sampling rate down.
EDGES = np.unique(np.r_[0, np.round(BLOCK / 2 / BINS * 2 ** (-np.arange(33) / 4))]).astype(int)
WIDTHS = np.diff(EDGES) / EDGES[-1]
VIEWS = len(WIDTHS) + 2
PRIOR_SAMPLES = 2  # For each channel: how many samples of the usual spectrum join those of a band.
FLOOR = 1e-3
OFFSET_WEIGHT = 2  # Makes an offset of the other sign count for more than one of twice the size.


class Signature(NamedTuple):
    """Any leading axis is that of examples.

    spectra: the cross-spectral matrix of each band and then of the waveform, (band + 1, channel, channel).
    offsets: the means of the whitened signal and of the signal, (2, channel).
    mean, covariance: of the statistics, eqs 43–44.
    """

    rows: Any
    spectra: Any
    offsets: Any
    mean: Any
    covariance: Any


def signature(features: np.ndarray, channels: int) -> Signature:
    """Of rows of the whitened signal, the signal and the statistics, (time, 2 · channel + statistic)."""
    rows, width = features.shape
    shift = features[0] * (np.arange(width) >= 2 * channels)
    totals = [np.zeros(())] * 3
    for start in range(0, rows, BLOCK):
        block = np.zeros((BLOCK, width), np.float32)
        np.subtract(part := features[start : start + BLOCK], shift, out=block[: len(part)])
        totals = [
            total + np.asarray(s) / rows for total, s in zip(totals, _sums(block, channels), strict=True)
        ]
    spectra, means, second = totals
    mean = means[2 * channels :]
    reals = means[: 2 * channels].reshape(2, -1), mean + shift[2 * channels :], second - np.outer(mean, mean)
    return Signature(np.float32(rows), spectra.astype(np.complex64), *(x.astype(np.float32) for x in reals))


@jax.jit(static_argnums=1)
def _sums(block: jax.Array, channels: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    signals, statistics = block[:, : 2 * channels].T, block[:, 2 * channels :]
    whitened, plain = jnp.split(jnp.fft.rfft(signals)[:, :-1], 2)
    narrow = whitened.reshape(channels, -1, BINS)
    products = (narrow[:, None] * narrow[None].conj()).mean(axis=-1)
    steps = np.arange(EDGES[-1])[:, None]
    averages = ((EDGES[:-1] <= steps) & (steps < EDGES[1:])) / np.diff(EDGES)
    bands = matmul(products, jnp.asarray(averages, np.float32)).transpose(2, 0, 1)
    waveform = matmul(plain, plain.T.conj()) / plain.shape[1]
    return jnp.concatenate([bands, waveform[None]]), block.sum(axis=0), matmul(statistics.T, statistics)


def stack(signatures: list[Signature]) -> Signature:
    return Signature(*map(np.stack, zip(*signatures, strict=True)))


def usual_spectra(templates: Signature) -> np.ndarray:
    """The harmonic mean of each band, which follows the quietest examples and so is close to a healthy spectrum."""
    bands = templates.spectra[:, :-1].astype(complex)
    eye = np.eye(bands.shape[-1])
    usual = np.linalg.inv(np.linalg.inv(bands + eye * (FLOOR + 1e-6 * bands.real)).mean(axis=0))
    return np.concatenate([usual, eye[None]]).astype(np.complex64)


def with_usual(templates: Signature, usual: np.ndarray) -> Signature:
    """The templates, and after them one that has the usual spectra and nothing else."""
    blank = Signature(*(np.zeros_like(x[0]) for x in templates))
    last = blank._replace(rows=np.median(templates.rows), spectra=usual)
    return Signature(*(np.concatenate([x, y[None]]) for x, y in zip(templates, last, strict=True)))


def shared_rows(a: Signature, b: Signature) -> float:
    """The number of rows whose sampling error equals that of the difference between `a` and `b`.

    It is one figure for all examples. Were each allowed its own error, the shortest would be near to everything.
    """
    return 1 / sum(1 / median(np.ravel(side.rows).tolist()) for side in (a, b))


def _prior_shares(rows: Any, channels: int) -> Any:
    return PRIOR_SAMPLES * channels / (rows * WIDTHS / 2)


def chance(rows: float, channels: int) -> np.ndarray:
    """How the divergence between alike runs varies with their rows, up to a factor for each view, (view,)."""
    return np.r_[(1 + _prior_shares(rows, channels)) ** -2, 1, 1] / rows


@jax.jit
def compare(a: Signature, b: Signature, usual: jax.Array, rows: float) -> jax.Array:
    """The divergence in each view, (example, view). Either side may have one example in place of many.

    A few rows cannot fix a covariance, so both sides get a share of `usual` that grows as the rows get fewer.
    """
    shares = jnp.append(_prior_shares(rows, usual.shape[-1]), FLOOR + 1 / rows)
    prior = shares[None, :, None, None] * usual[None]
    # An offset is a line at zero frequency: it is the mean of the lowest band and of the waveform alone.
    places = jnp.asarray(OFFSET_WEIGHT * np.eye(len(usual))[:, [0, -1]] / np.sqrt([WIDTHS[0], 1]), np.float32)
    spectral = divergence(
        matmul(places, a.offsets), a.spectra + prior, matmul(places, b.offsets), b.spectra + prior, 0
    )
    statistical = divergence(a.mean, a.covariance, b.mean, b.covariance, RIDGE + 1 / rows)
    return jnp.hstack([spectral, statistical[:, None]])
