"""A fault's signature: Gaussians that describe its rows in three ways, and the divergences between two signatures.

The spectrum has a Gaussian for each frequency band of the whitened signal. The waveform is the signal beside itself
a quarter period earlier, at every frequency at once. Both are complex, which keeps the phase between channels.
The statistics are the paper's fault vector (eqs 40–44). Together they make a row of views: the bands, then those two.
"""

import itertools
from statistics import median
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd import tall
from jaxfd.device import matmul
from jaxfd.fusion import ONE_THREAD
from jaxfd.isolation._divergence import RIDGE, divergence
from jaxfd.wide import OPTIONS

BLOCK = 2048
CHUNK = 4 * BLOCK  # Rows that stay in the cache.
TERMS = 256  # In each partial sum of the waveform.
BINS = 4  # In the narrowest band.
# Band edges in steps of BINS: a quarter of an octave apart, from half the sampling rate down.
EDGES = np.unique(np.r_[0, np.round(BLOCK / 2 / BINS * 2 ** (-np.arange(33) / 4))]).astype(int)
WIDTHS = np.diff(EDGES) / EDGES[-1]
_AVERAGING = (2 / np.append(WIDTHS, 1)).astype(np.float32)  # BLOCK over each view's number of frequencies.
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
    """Of rows of the whitened signal, the signal and the statistics, (time, 2 · channel + statistic).

    It stays on the host, where the rows are: XLA is no faster at this.
    """
    rows, totals = len(features), [np.zeros(())] * 4
    for start in range(0, rows, CHUNK):
        chunk = features[start : start + CHUNK]
        signals, statistics = chunk[:, : 2 * channels], chunk[:, 2 * channels :].astype(np.float64)
        sums = _spectra(signals), tall.sums(signals), tall.sums(statistics), statistics.T @ statistics
        totals = [total + part for total, part in zip(totals, sums, strict=True)]
    spectra, offsets, mean, second = (total / rows for total in totals)
    reals = offsets.reshape(2, -1), mean, second - np.outer(mean, mean)
    return Signature(np.float32(rows), spectra.astype(np.complex64), *(x.astype(np.float32) for x in reals))


def _spectra(signals: np.ndarray) -> np.ndarray:
    """(time, 2 · channel) -> (band + 1, channel, channel): a sum over blocks, and a mean over a band's frequencies."""
    (rows, width), count = signals.shape, -(-len(signals) // BLOCK)
    blocks = np.zeros((count, BLOCK, width), np.float32)
    blocks.reshape(-1, width)[:rows] = signals
    bins: np.ndarray = np.empty((BLOCK // 2 + 1, count, width), np.complex64)
    np.fft.rfft(blocks, axis=1, norm="ortho", out=bins.swapaxes(0, 1))  # Unscaled, it would work in float64.
    # Real products of the real and imaginary parts take half the time of complex ones. The copy keeps NumPy from
    # choosing BLAS's symmetric product, which is the slower at these sizes.
    parts = bins[:-1].view(np.float32).reshape(-1, 2, width)
    left, right = parts.transpose(1, 2, 0), parts.copy().swapaxes(0, 1)
    bands = [left[0, :, a:b] @ right[0, a:b] for a, b in itertools.pairwise((BINS * count * EDGES).tolist())]
    # In one sum, the round-off of so many terms would swamp the waveform's weak directions.
    waveform = left[1].reshape(width, -1, TERMS).swapaxes(0, 1) @ right[1].reshape(-1, TERMS, width)
    products = np.array([*bands, waveform.sum(axis=0)])
    # Rows and columns alternate real and imaginary, so a row viewed as complex is its part times each channel.
    by_part = products.view(np.complex64).conj()
    return (by_part[:, ::2] + 1j * by_part[:, 1::2]) * _AVERAGING[:, None, None]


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


@jax.jit(compiler_options=OPTIONS | ONE_THREAD)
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
