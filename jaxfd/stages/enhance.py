"""Remove the healthy energy trend from a signal's Morlet transform, and invert it (Deep PCA paper, 2.2).

The two fastest octaves are filtered at the full rate, and each slower one at half the rate of the one before.
So one short length of filter serves them all, and any number of octaves costs less than three at the full rate.
The functions take NumPy arrays too, for fitting.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxfd.device import matmul
from jaxfd.stages.decimating import Decimating

VOICES = 4
REACH = 24  # Of a band's filter, at its own rate: 3.7 standard deviations of the longest Morlet envelope.
FRAME = 16
# An equiripple half-band filter: within 0.2% of 1 below 0.14 cycles a row, and of 0 above 0.36.
_SIDE = np.array([-0.00504, 0, 0.02353, 0, -0.07577, 0, 0.30728])
HALFBAND = np.r_[_SIDE, 0.5, _SIDE[::-1]]


class Enhance(Decimating):
    """Keep of each coefficient W only what its magnitude has over the trend T: `max(|W| − T, 0) · W / |W|`.

    taps:  (2, band, 2·REACH + 1), the real and imaginary parts of each band's filter, at the band's own rate.
    trend: (band, channel). The last band is the low-pass one, whose trend is 0.
    """

    taps: jax.Array
    trend: jax.Array

    @property
    def octaves(self) -> int:
        return self.taps.shape[-2] // VOICES

    @property
    def stride(self) -> int:
        return 2 ** (self.octaves - 2)

    @property
    def delay(self) -> int:
        return reach(self.octaves)

    def apply(self, x: jax.Array) -> jax.Array:
        return invert(list(transform(self.taps, x)), self.trend)


def reach(octaves: int) -> int:
    """How far to either side an enhanced row looks."""
    return REACH if octaves == 2 else 2 * reach(octaves - 1) + len(HALFBAND) - 1


def levels(octaves: int) -> list[slice]:
    """The bands that are filtered at each rate, from the full one down."""
    edges = [0, *range(2 * VOICES, octaves * VOICES, VOICES), octaves * VOICES + 1]
    return [slice(a, b) for a, b in itertools.pairwise(edges)]


def transform(taps: Any, x: Any) -> Iterator[tuple[Any, int]]:
    """Eq 22 for (channel, time), less `reach` at each end.

    For each rate: the coefficients, (channel, frame, 2, band, FRAME), and the rows of the frames that count.
    """
    octaves = taps.shape[1] // VOICES
    for level, bands in enumerate(levels(octaves)):
        margin = reach(octaves - level) - REACH
        rows = x.shape[1] - 2 * margin - 2 * REACH
        yield _convolve(x[:, margin : x.shape[1] - margin], taps[:, bands]), rows
        if margin:
            x = _resample(x, up=1, down=2)


def invert(coefficients: list[tuple[Any, int]], trend: Any) -> Any:
    """Eq 23, and the inverse transform, which is the sum of the bands' real parts: (channel, time)."""
    y = None
    for (w, rows), bands in reversed(list(zip(coefficients, levels(len(coefficients) + 1), strict=True))):
        xp = w.__array_namespace__()
        kept = 1 - trend[bands].T[:, None, :, None] * (w[:, :, 0] ** 2 + w[:, :, 1] ** 2 + 1e-20) ** -0.5
        excess = w[:, :, 0] * xp.maximum(kept, 0)
        own = sum(excess[:, :, band] for band in range(w.shape[3])).reshape(len(w), -1)[:, :rows]
        y = own if y is None else own + _resample(y, up=2, down=1)[:, :rows]
    return y


def _resample(x: Any, up: int, down: int) -> Any:
    """Put zeros between the rows, filter, and drop rows. Only outputs whose filter is covered are given."""
    y = _convolve(x, (up * HALFBAND).astype(x.dtype), up, down).reshape(len(x), -1)
    return y[:, : (up * x.shape[1] - len(HALFBAND)) // down + 1]


def _convolve(x: Any, taps: Any, up: int = 1, down: int = 1) -> Any:
    """(channel, time) by filters (..., tap), as (channel, frame, ..., FRAME · up). The last frame is padded.

    It is one product of overlapping frames with a Toeplitz matrix, which keeps the processor's multipliers
    busy where a convolution or a sum of shifted slices does not.
    """
    xp, length, hop = x.__array_namespace__(), taps.shape[-1], FRAME * down
    frames = -(-((up * x.shape[1] - length) // down + 1) // (FRAME * up))
    span = 1 + -(-(length - 1) // (up * hop))
    lag = length - 1 + down * np.arange(FRAME * up) - up * np.arange(span * hop)[:, None]
    toeplitz = xp.moveaxis(taps[..., lag % length] * (lag == lag % length), -2, 0)
    x = xp.pad(x, [(0, 0), (0, (frames + span) * hop - x.shape[1])]).reshape(len(x), -1, hop)
    x = xp.concatenate([x[:, k : k + frames] for k in range(span)], axis=2).reshape(-1, span * hop)
    y = (np.matmul if xp is np else matmul)(x, toeplitz.reshape(span * hop, -1))
    return y.reshape(-1, frames, *toeplitz.shape[1:])
