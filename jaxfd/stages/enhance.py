"""Remove the healthy energy trend from a signal's Morlet transform, and invert it (Deep PCA paper, 2.2).

The two fastest octaves are filtered at the full rate, and each slower one at half the rate of the one before.
So the same short filters serve them all, and any number of octaves costs less than three at the full rate.
Signals are (channel, time). The functions take NumPy arrays too, for fitting.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxfd.fusion import unfused
from jaxfd.stages.base import static
from jaxfd.stages.decimating import Decimating

VOICES = 4
REACH = 24  # Of the longest filter, at its own rate.
# An equiripple half-band filter is 1/2 at lag 0, these at lags ±1, ±3, ±5 and ±7, and 0 between. Its gain is
# within 0.2% of 1 below 0.14 cycles a row, and of 0 above 0.36.
HALFBAND = (0.30728, -0.07577, 0.02353, -0.00504)
HALFBAND_REACH = 2 * len(HALFBAND) - 1

# The real and imaginary parts of a filter from lag 0 on. The first is even in the lag, and the second odd.
Filter = tuple[tuple[float, ...], tuple[float, ...]]


class Enhance(Decimating):
    """Keep of each coefficient W only what its magnitude has over the trend T: `max(|W| − T, 0) · W / |W|`.

    trend:   (octave, voice, channel), fastest first. The low-pass band passes unchanged.
    filters: the voices of the first octave, those of every other octave, and the low-pass band.
    """

    trend: jax.Array | np.ndarray
    filters: tuple[Filter, ...] = static(repr=False)

    @property
    def octaves(self) -> int:
        return self.trend.shape[-3]

    @property
    def stride(self) -> int:
        return 2 ** (self.octaves - 2)

    @property
    def delay(self) -> int:
        return reach(self.octaves)

    def apply(self, x: Any) -> Any:
        xp, signals = x.__array_namespace__(), self._pyramid(x)
        first, others = (functools.partial(_excess, self.filters[k : k + VOICES]) for k in (0, VOICES))
        # Laid end to end, all octaves but the first go through one loop, which is compiled once.
        lengths = [signal.shape[1] for signal in signals]
        trends = [xp.repeat(t[..., None], n, axis=2) for t, n in zip(self.trend[1:], lengths, strict=True)]
        trends[-1] = trends[-1][..., : -2 * REACH]
        joined = unfused(others, xp.concatenate(signals, axis=1), xp.concatenate(trends, axis=2))
        spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        *faster, slowest = (joined[:, start : stop - 2 * REACH] for start, stop in spans)

        # The inverse transform is the sum of the bands' real parts.
        ((low, _),) = _transform(self.filters[-1:], signals[-1])
        y = slowest + low
        for octave in reversed(faster):
            y = octave + unfused(_doubled, y).reshape(len(y), -1)[:, : octave.shape[1]]
        return y + unfused(first, signals[0], self.trend[0, ..., None])

    def magnitudes(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """|W| in each octave, (voice, channel, time at the octave's rate)."""
        signals = self._pyramid(x)
        for k, signal in [(0, signals[0]), *((VOICES, signal) for signal in signals)]:
            yield np.sqrt([re * re + im * im for re, im in _transform(self.filters[k : k + VOICES], signal)])

    def _pyramid(self, x: Any) -> list[Any]:
        """The signal at the rate of each octave from the second on, cut to the rows that its filters read."""
        signals = []
        for octaves in range(self.octaves, 1, -1):
            margin = reach(octaves) - REACH
            signals.append(x[:, margin : x.shape[1] - margin])
            x = unfused(_halved, x) if margin else x
        return signals


def reach(octaves: int) -> int:
    """How far to either side an enhanced row looks."""
    return REACH if octaves == 2 else 2 * (reach(octaves - 1) + HALFBAND_REACH)


def _transform(filters: Sequence[Filter], x: Any) -> list[tuple[Any, Any]]:
    """Eq 22: the real and imaginary parts of W for each filter, less REACH rows at each end."""
    lags = range(max(len(real) for real, _ in filters))
    pairs = [[x[:, REACH - k : x.shape[1] - REACH - k] for k in (lag, -lag)] for lag in lags]
    even, odd = [pairs[0][0], *(a + b for a, b in pairs[1:])], [a - b for a, b in pairs[1:]]
    return [(_dot(real, even), _dot(imaginary[1:], odd)) for real, imaginary in filters]


def _excess(filters: Sequence[Filter], x: Any, trend: Any) -> Any:
    """Eq 23 on the magnitudes, with the phases kept: the real parts, summed over the voices."""
    xp = x.__array_namespace__()
    return sum(
        re * xp.maximum(1 - t / xp.sqrt(re * re + im * im + 1e-20), 0)
        for (re, im), t in zip(_transform(filters, x), trend, strict=True)
    )


def _halved(x: Any) -> Any:
    """Every other row of the half-band filter's output, less its reach at each end."""
    between = _midpoints(x[:, ::2])[:, : (x.shape[1] + 1) // 2 - HALFBAND_REACH]
    return between + 0.5 * x[:, HALFBAND_REACH::2][:, : between.shape[1]]


def _doubled(y: Any) -> Any:
    """Twice the rate, as pairs of rows: (channel, time, 2)."""
    between = 2 * _midpoints(y)
    return y.__array_namespace__().stack([between, y[:, len(HALFBAND) :][:, : between.shape[1]]], axis=2)


def _midpoints(x: Any) -> Any:
    """The half-band filter's odd lags: half the value between each two rows."""
    side, rows = len(HALFBAND), x.shape[1] - HALFBAND_REACH
    return _dot(HALFBAND, [x[:, side - 1 - k :][:, :rows] + x[:, side + k :][:, :rows] for k in range(side)])


def _dot(taps: Sequence[float], terms: Sequence[Any]) -> Any:
    """A sum of shifted rows, which XLA makes into one vector loop. Its convolution is far slower on a CPU."""
    total = taps[0] * terms[0]
    for tap, term in zip(taps[1:], terms[1:], strict=False):
        total += tap * term
    return total
