"""`fnr`: raise the fault-to-noise ratio with wavelets, then watch with Deep PCA."""

import bisect
import itertools
from typing import ClassVar

import numpy as np
from scipy import signal

from jaxfd import blocks, wavelets
from jaxfd.autoregression import FOLDS, join
from jaxfd.detectability import conditions
from jaxfd.methods.base import Fitted, Task, check_whole
from jaxfd.methods.deep_pca import Deep, sample
from jaxfd.stages import Denoise, Enhance, Stage, chain, denoise, enhance, lowest

MAX_OCTAVES = 12
PLAIN_OCTAVES = 4  # For a signal with no spectral line.
EDGE_SHARE = 0.25  # Of the healthy rows, at most this many are lost to the filters' reach.
CLEARANCE = 1.6  # The low-pass band has died away at this many times the frequency of its edge.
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
        if not 0 <= self.sigmas <= 10:
            raise ValueError(f"sigmas must be from 0 to 10, got {self.sigmas!r}")

    def rows_needed(self, channels: int) -> int:
        return 2 * enhance.reach(self.octaves or 2) + 2 * denoise.reach(self.denoise) + _least(channels)

    def fit(self, task: Task) -> Fitted:
        stretches = [x for run in task.runs for x in _stretches(run)]
        excerpt, channels = max(stretches, key=len)[:EXCERPT], task.runs[0].shape[1]
        _check_rows(stretches, self.rows_needed(channels) - _least(channels), channels)
        room = _room(np.array([len(x) for x in stretches])) // (1 + self.denoise)
        octaves = self.octaves or _octaves(excerpt, room)
        source = Enhance(_taps(octaves), np.zeros((octaves * enhance.VOICES + 1, channels)))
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
            [x for a, b in pieces for x in _stretches(run[a:b]) if len(x) > memory]
            for run, pieces in zip(
                task.runs, sample([len(run) for run in task.runs], 32 * memory), strict=True
            )
        ]
        _check_rows([x for run in runs for x in run], memory, channels)
        for stage in front:
            inner = slice(stage.delay, -stage.delay)
            runs = [[blocks.sweep_host(stage, x, np.zeros(channels))[inner] for x in run] for run in runs]
        trend, enhanced = _cross_fit(source, [run for run in runs if run], self.sigmas)
        monitor = self.monitor(enhanced, task.far)
        stage = chain(*front, Enhance(source.taps, trend), monitor.stage)
        return Fitted(stage, {"octaves": source.octaves, **monitor.notes})


def _least(channels: int) -> int:
    return max(32, 2 * channels)


def _check_rows(stretches: list[np.ndarray], memory: int, channels: int) -> None:
    if (rows := sum(max(len(x) - memory, 0) for x in stretches)) < _least(channels):
        raise ValueError(
            f"fnr loses {memory} rows of each unbroken run to its filters, and needs at least "
            f"{_least(channels)} rows besides, got {rows}: give longer runs, or fit with fewer octaves"
        )


def _stretches(run: np.ndarray) -> list[np.ndarray]:
    """The parts of a run that have no missing row."""
    edges = np.flatnonzero(np.diff(~np.isnan(run[:, 0]), prepend=False, append=False))
    return [run[a:b] for a, b in edges.reshape(-1, 2)]


def _room(lengths: np.ndarray) -> int:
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


def _taps(octaves: int) -> np.ndarray:
    """The Morlet bank's filters, each sampled at the rate at which `Enhance` runs it."""
    bank, lags = wavelets.MorletBank(octaves, enhance.VOICES), np.arange(-enhance.REACH, enhance.REACH + 1)
    full = bank.taps()
    taps = np.vstack(
        [2**k * full[bands, bank.reach + 2**k * lags] for k, bands in enumerate(enhance.levels(octaves))]
    )
    # Cut short, a band would let in a little of the signal's mean. That belongs to the low-pass band alone.
    taps[-1] /= taps[-1].sum()
    taps[:-1] -= taps[:-1].sum(axis=1, keepdims=True) * taps[-1]
    return np.stack([taps.real, taps.imag])


def _denoising(x: np.ndarray, room: int, stride: int) -> Denoise:
    """Levels by DTW and thresholds by peak-to-sum ratio, no deeper than there is room for."""
    level, low, high = wavelets.choose_thresholds(x[: 2**14].astype(np.float32), denoise.WAVELET, axis=0)
    depth = max(n for n in range(1, int(level.max()) + 1) if n == 1 or denoise.reach(n) <= room)
    margin = -(-denoise.reach(depth) // stride) * stride
    return Denoise(np.asarray(low)[:, :depth], np.asarray(high)[:, :depth], margin)


def _cross_fit(
    source: Enhance, runs: list[list[np.ndarray]], sigmas: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The trend, and the runs with each fold enhanced by the trend of the other folds. A run is its stretches."""
    taps, trend = np.asarray(source.taps, np.float32), np.array(source.trend, np.float32)
    outputs = [[np.empty((len(x) - source.memory, x.shape[1])) for x in run] for run in runs]
    parts = [
        (i, fold, x[a : b + source.memory], y[a:b])
        for i, run in enumerate(runs)
        for x, y in zip(run, outputs[i], strict=True)
        for fold, (a, b) in enumerate(itertools.pairwise(len(y) * np.arange(FOLDS + 1) // FOLDS))
        if b > a
    ]
    for channel in range(trend.shape[1]):  # One at a time, so that few coefficients are held.
        ws = [list(enhance.transform(taps, x[None, :, channel].astype(np.float32))) for _, _, x, _ in parts]
        moments = np.zeros((3, len(runs), FOLDS, len(trend)))
        for (i, fold, _, _), w in zip(parts, ws, strict=True):
            moments[:, i, fold] += _moments(w)
        whole = moments.sum(axis=2, keepdims=True)
        trends = np.maximum(
            _trend(np.concatenate([whole - moments, whole], axis=2), sigmas), trend[:, channel]
        )
        for (_, fold, _, y), w in zip(parts, ws, strict=True):
            y[:, channel] = enhance.invert(w, trends[fold, :, None])[0]
        trend[:, channel] = trends[-1]
    return trend, [join(run) for run in outputs]


def _moments(coefficients: list[tuple[np.ndarray, int]]) -> np.ndarray:
    """(3, band): the count of one channel's coefficients, and the sums of |W| and |W|²."""
    sums = []
    for (w,), rows in coefficients:
        power = (
            (w[:, 0] ** 2 + w[:, 1] ** 2).transpose(1, 0, 2).reshape(w.shape[2], -1)[:, :rows].astype(float)
        )
        sums.append([np.full(len(power), rows), np.sqrt(power).sum(axis=1), power.sum(axis=1)])
    return np.hstack(sums)


def _trend(moments: np.ndarray, sigmas: float) -> np.ndarray:
    """(3, run, ..., band) -> (..., band): mean|W| + sigmas · sd|W| in the run where that is highest."""
    mean, power = moments[1:] / np.maximum(moments[0], 1)
    trend = (mean + sigmas * np.sqrt(np.maximum(power - mean**2, 0))).max(axis=0)
    trend[..., -1] = 0
    return trend.astype(np.float32)
