"""`fnr`: raise the fault-to-noise ratio with wavelets, then watch with Deep PCA."""

import bisect
import functools
import itertools
from typing import ClassVar

import numpy as np
from scipy import signal

from jaxfd import blocks, wavelets
from jaxfd.methods.base import Fitted, Task, check_number, check_whole
from jaxfd.methods.deep_pca import Deep
from jaxfd.rows import join, sample, stretches
from jaxfd.stages import Denoise, Enhance, Stage, chain, conditions, denoise, enhance, lowest

MAX_OCTAVES = 12
PLAIN_OCTAVES = 4  # For a signal with no spectral line.
EDGE_SHARE = 0.25  # Of the healthy rows, at most this many are lost to the filters' reach.
CLEARANCE = 1.6  # The low-pass band has died away at this many times the frequency of its edge.
PERIODS_KEPT = 3.55  # To either side of a filter's middle: 3.7 standard deviations of its envelope.
AT_ONCE = 2**14  # Values that are filtered together when fitting, so that few coefficients are held.
EXCERPT = 2**17


class Fnr(Deep):
    """Enhancement, then Deep PCA.

    denoise: first zero the wavelet details that look like noise.
    octaves: of the Morlet bank. By default it reaches just past the slowest strong line of the spectrum.
    sigmas:  the healthy trend is this many standard deviations above a band's mean magnitude.
    """

    name: ClassVar[str] = "fnr"
    denoise: bool = False
    octaves: int | None = None
    sigmas: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.octaves is not None:
            check_whole("octaves", self.octaves, 2, MAX_OCTAVES)
        if not isinstance(self.denoise, bool):
            raise ValueError(f"denoise must be True or False, got {self.denoise!r}")
        check_number("sigmas", self.sigmas)

    def rows_needed(self, channels: int) -> int:
        return 2 * enhance.reach(self.octaves or 2) + 2 * denoise.reach(self.denoise) + _fewest_rows(channels)

    def fit(self, task: Task) -> Fitted:
        parts = [x for run in task.runs for x in _unbroken(run)]
        excerpt, channels = max(parts, key=len)[:EXCERPT], task.runs[0].shape[1]
        _check_rows(parts, self.rows_needed(channels) - _fewest_rows(channels), channels)
        room = _longest_reach(np.array([len(x) for x in parts])) // (1 + self.denoise)
        octaves = self.octaves or _octaves(excerpt, room)
        source = Enhance(np.zeros((octaves, enhance.VOICES, channels)), morlet_filters())
        return self.condition(
            [_denoising(excerpt, room, source.stride)] if self.denoise else [], source, task
        )

    def adapt(self, fitted: Fitted, task: Task) -> Fitted:
        """Raise the trend to cover the new condition, and give that components and limits of its own."""
        earlier = conditions(fitted.stage)
        *front, source, _, _ = earlier[-1].stages
        assert isinstance(source, Enhance)
        second = self.condition(front, source, task)
        return Fitted(lowest(*earlier, second.stage), second.notes)

    def condition(self, front: list[Stage], source: Enhance, task: Task) -> Fitted:
        """The detector whose trend is the highest of the source's and of each run's."""
        memory, channels = chain(*front, source).memory, task.runs[0].shape[1]
        runs = [
            [x for a, b in pieces for x in _unbroken(run[a:b]) if len(x) > memory]
            for run, pieces in zip(
                task.runs, sample([len(run) for run in task.runs], 32 * memory), strict=True
            )
        ]
        _check_rows([x for run in runs for x in run], memory, channels)
        for stage in front:
            inner = slice(stage.delay, -stage.delay)
            runs = [[blocks.sweep_host(stage, x, np.zeros(channels))[inner] for x in run] for run in runs]
        enhancing, enhanced = _enhancing(source, [run for run in runs if run], self.sigmas)
        monitor = self.monitor(enhanced, task.far)
        stage = chain(*front, enhancing, monitor.stage)
        return Fitted(stage, {"octaves": source.octaves, "statistics": monitor.notes["statistics"]})


def _fewest_rows(channels: int) -> int:
    return max(32, 2 * channels)


def _check_rows(parts: list[np.ndarray], memory: int, channels: int) -> None:
    if (rows := sum(max(len(x) - memory, 0) for x in parts)) < _fewest_rows(channels):
        raise ValueError(
            f"fnr loses {memory} rows of each unbroken run to its filters, and needs at least "
            f"{_fewest_rows(channels)} rows besides, got {rows}: give longer runs, or fit with fewer octaves"
        )


def _unbroken(run: np.ndarray) -> list[np.ndarray]:
    """The parts of a run that have no missing row."""
    return [run[a:b] for a, b in stretches(~np.isnan(run[:, 0]))]


def _longest_reach(lengths: np.ndarray) -> int:
    """The longest reach that costs stretches of these lengths no more than EDGE_SHARE of their rows."""
    lost = lambda reach: np.minimum(lengths, 2 * reach).sum()  # noqa: E731
    return bisect.bisect(range(lengths.max()), EDGE_SHARE * lengths.sum(), key=lost) - 1


def _octaves(x: np.ndarray, room: int) -> int:
    """The fewest that keep each channel's strongest line out of the low-pass band, where there is room.

    A line left there would pass unchanged, and hide whatever the other bands reveal.
    """
    most = max(n for n in range(2, MAX_OCTAVES + 1) if n == 2 or enhance.reach(n) <= room)
    frequencies, power = signal.welch(x, nperseg=min(len(x), 2 ** (most + 4)), axis=0)
    peaks = power.argmax(axis=0)
    lines = [
        k for k, p in zip(peaks, power.T, strict=True) if k >= 4 and p[k] > 10 * p[k // 4 : k // 2 + 1].mean()
    ]
    needed = np.ceil(np.log2(CLEARANCE / frequencies[lines])) - 1
    return int(min(needed[needed <= most + 1].max(initial=PLAIN_OCTAVES), most))


@functools.cache
def morlet_filters() -> tuple[enhance.Filter, ...]:
    """The filters of `Enhance`, cut from the Morlet bank. Its octaves differ only in scale, but for the first."""
    bank, voices = wavelets.MorletBank(7, enhance.VOICES), enhance.VOICES
    taps = bank.taps()[:, bank.reach :]
    # The fourth octave runs at a quarter of the rate. All that is slower makes its low-pass band.
    fourth, slower = 4 * taps[3 * voices : 4 * voices, ::4], 4 * taps[4 * voices :, ::4].real.sum(axis=0)
    reaches = np.ceil(PERIODS_KEPT * bank.periods[: 2 * voices]).clip(enhance.REACH // 2, enhance.REACH)
    bands = [band[: int(n) + 1] for band, n in zip([*taps[:voices], *fourth], reaches, strict=True)]

    def with_gain(band: np.ndarray, gain: float) -> enhance.Filter:
        """Cut short, a band would let in a little of the signal's mean. That belongs to the low-pass band alone."""
        envelope, twice = np.abs(band), np.r_[1, np.full(len(band) - 1, 2)]
        real = band.real + (gain - twice @ band.real) * envelope / (twice @ envelope)
        return tuple(real.round(8).tolist()), tuple(band.imag.round(8).tolist())

    return *(with_gain(band, 0) for band in bands), with_gain(slower[: enhance.REACH + 1], 1)


def _denoising(x: np.ndarray, room: int, stride: int) -> Denoise:
    """Levels by DTW and thresholds by peak-to-sum ratio, no deeper than there is room for."""
    level, low, high = wavelets.choose_thresholds(x[: 2**14].astype(np.float32), denoise.WAVELET, axis=0)
    depth = max(n for n in range(1, int(level.max()) + 1) if n == 1 or denoise.reach(n) <= room)
    margin = -(-denoise.reach(depth) // stride) * stride
    return Denoise(low[:, :depth], high[:, :depth], margin)


def _enhancing(
    source: Enhance, runs: list[list[np.ndarray]], sigmas: float
) -> tuple[Enhance, list[np.ndarray]]:
    """The stage whose trend also covers these runs, and what it makes of them. A run is a list of stretches."""
    trend = np.array(source.trend, np.float32)
    outputs = [[np.empty((len(x) - source.memory, x.shape[1]), order="F") for x in run] for run in runs]
    together = max(1, AT_ONCE // max(map(len, itertools.chain(*runs))))
    for first in range(0, trend.shape[2], together):
        some = np.s_[..., first : first + together]
        signals = [[np.ascontiguousarray(x[some].T, np.float32) for x in run] for run in runs]
        for run in signals:
            octaves = (
                np.concatenate(parts, axis=2) for parts in zip(*map(source.magnitudes, run), strict=True)
            )
            trend[some] = np.maximum(trend[some], [w.mean(axis=2) + sigmas * w.std(axis=2) for w in octaves])
        for x, y in zip(itertools.chain(*signals), itertools.chain(*outputs), strict=True):
            y[some] = Enhance(trend[some], source.filters).apply(x).T
    return Enhance(trend, source.filters), [join(run) for run in outputs]
