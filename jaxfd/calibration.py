"""Limits that hold on fresh, autocorrelated data, from held-out statistics. Runs on the host."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxfd.stages.limits import Limits, widen

WINDOWS = (1, 2, 8, 32, 128, 512, 2048)
REPEATS = 8  # A window is watched only where the data holds this many of it.
CAPPED_FROM = 8
CAP_SIGMAS = 4.0
TIES = 1.001  # A value that ties with a quantile must not alarm through round-off.


def calibrate(
    statistics: np.ndarray,
    far: float,
    *,
    windows: Sequence[int] = WINDOWS,
    shares: np.ndarray | float = 1.0,
    shortest: np.ndarray | int = 1,
    margin: float = 1.0,
    floor: float = 1e-12,
) -> Limits:
    """Limits that a share `far` of fresh rows exceeds, over all statistics and windows together.

    statistics: (time, statistic), non-negative, from rows that the model was not fitted to. NaN marks rows that
                do not count, and the ends of runs.
    shares:     each statistic's weight in `far`, which it splits evenly between its windows.
    shortest:   the shortest window in which each statistic is watched.
    margin:     multiplies every limit.
    floor:      the lowest limit, for statistics that are only round-off when healthy.
    """
    levels = _levels(statistics, windows, max(1, int(len(statistics) * min(far / 1000, 2**-16))), floor)
    windows = tuple(windows[: len(levels)])
    table = _Summary(*np.stack([level.summary for level in levels], axis=1))
    watched = table.holds(REPEATS) & (table.window >= shortest)
    weights = (watched * shares / np.maximum(watched.sum(axis=0), 1))[watched]
    samples, frequent = _Summary(*np.array(table)[:, watched]), table.holds(400) & watched

    # Rows whose sizes rise and fall together are that many fewer looks at the tail.
    longer = min(3, len(levels) - 1)
    clustering = max(windows[longer] * table.variation[longer, 0] / max(table.variation[0, 0], 1e-30), 1)

    def limits_at(gain: float) -> np.ndarray:
        rates = np.zeros(watched.shape)
        rates[watched] = np.minimum(far * weights / weights.sum() * np.where(frequent[watched], gain, 1), far)
        quantiles = np.array([level.quantile(1 - own) for level, own in zip(levels, rates, strict=True)])
        found = samples.limit(rates[watched], quantiles[watched], clustering) if far else samples.peak
        limits = np.full(watched.shape, np.inf)
        limits[watched] = np.maximum(found, floor) * margin * TIES
        return limits

    # Splitting `far` is too cautious where statistics alarm together. With many rows, see how much so.
    limits: Any = limits_at(1)
    for gain in 1.25 ** np.arange(1, 9) if far * samples.rows[0] >= 100 and frequent.any() else ():
        bolder = limits_at(gain)
        if _highest_rate(levels, frequent, bolder) > 0.9 * far:
            break
        limits = bolder
    caps: Any = table.cap
    return Limits(limits, np.minimum(table.mean**3, 0.9 * limits), caps, windows)


class _Summary(NamedTuple):
    """Of the held-out means of each statistic over a window. Their cube roots are close to Gaussian.

    rows, kept:  the rows behind the means, and the means that are left after thinning.
    mean, deviation, correlation: of the cube roots; the last from one whole window to the next.
    excess:      by how much the ten or so highest means exceed the lowest of them, on average.
    """

    window: np.ndarray
    rows: np.ndarray
    kept: np.ndarray
    peak: np.ndarray
    variation: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    correlation: np.ndarray
    excess: np.ndarray
    cap: np.ndarray

    def holds(self, repeats: int) -> np.ndarray:
        return (self.kept > 1) & (self.rows >= repeats * self.window)

    def limit(self, rate: np.ndarray, quantile: np.ndarray, clustering: float) -> np.ndarray:
        """The larger of the plain quantile and a prediction limit for so few independent windows.

        At a rate of 0 the limit is the `peak` instead: eq 41 of the Cycle-Flow paper.
        """
        apart, rho = self.rows / self.window, self.correlation
        for_mean = np.maximum(apart * (1 - rho) / (1 + rho), 2)
        # Overlapping windows say half as much again about the spread as separate ones do.
        for_spread = np.maximum(1.5 * apart * (1 - rho**2) / (1 + rho**2), 3)
        t = -special.stdtrit(for_spread - 1, rate)
        predicted = (self.mean + self.deviation * t * np.sqrt((for_mean + 1) / (for_mean - 1))) ** 3

        # Well past the rate that the rows can show, the tail is taken to be exponential.
        tail = self.excess * np.maximum(-np.log(3 * rate * self.rows / clustering), 0)
        return np.maximum(predicted, quantile + tail)


class _Level:
    """The held-out means of every statistic over one window, (statistic, time), of which one in `thin` is kept."""

    def __init__(self, means: np.ndarray, window: int, thin: int, floor: float) -> None:
        self.series = np.ascontiguousarray(means[:, ::thin])
        self.ordered = np.sort(self.series, axis=1)
        missing = np.isnan(self.series)
        self.kept = missing.shape[1] - _count(missing)
        rows = (means.shape[1] - _count(np.isnan(means)) if thin > 1 else self.kept) + window - 1
        enough = (self.kept > 1) & (rows >= REPEATS * window)

        def centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The values less their mean and 0 where missing; their mean; their variance."""
            values = values.astype(np.float64)
            np.copyto(values, 0, where=missing)
            mean = enough * values.sum(axis=1) / np.maximum(self.kept, 1)
            values -= mean[:, None]
            np.copyto(values, 0, where=missing)
            return values, mean, enough * np.vecdot(values, values) / np.maximum(self.kept, 1)

        roots, mean, variance = centred(_cube_root(self.series))
        every = max(thin, window // 16)
        if thin == 1:
            now, before = roots[:, window::every], roots[:, :-window:every]
        else:
            now, before = (
                np.nan_to_num(_cube_root(part[:, ::every]) - mean[:, None])
                for part in (means[:, window:], means[:, :-window])
            )
        pairs = _count(~np.isnan(means[:, ::every])) * variance
        correlation = np.clip(np.vecdot(now, before) / np.maximum(pairs, 1e-30), 0, 0.9)

        top = self.quantile(np.maximum(1 - 10 / np.maximum(self.kept, 1), 0.5))
        above = (
            own[np.searchsorted(own, least) : n]
            for own, least, n in zip(self.ordered, top, self.kept, strict=True)
        )
        cap = np.maximum((mean + CAP_SIGMAS * np.sqrt(variance)) ** 3, floor)
        self.summary = _Summary(
            window=np.full(len(means), window),
            rows=rows,
            kept=self.kept,
            peak=np.fmax.reduce(means, axis=1, initial=0),
            variation=centred(self.series)[2],
            mean=mean,
            deviation=np.sqrt(variance),
            correlation=correlation,
            excess=np.array([own.sum(dtype=np.float64) / max(len(own), 1) for own in above]) - top,
            cap=np.where(enough & (window >= CAPPED_FROM), cap, np.inf),
        )

    def quantile(self, q: np.ndarray) -> np.ndarray:
        """Each statistic's own quantile, interpolated as NumPy does it."""
        last = np.maximum(self.kept - 1, 0)
        below, fraction = np.divmod(q * last, 1)
        ranks = np.minimum(np.add(below.astype(int), [[0], [1]]), last)
        low, high = self.ordered[np.arange(len(last)), ranks]
        return low + fraction * (high - low)


def _count(flags: np.ndarray) -> np.ndarray:
    """Along time. NumPy counts a whole array several times faster than it counts along an axis."""
    return np.array([np.count_nonzero(row) for row in flags])


def _cube_root(x: np.ndarray) -> np.ndarray:
    """NumPy vectorises these two on any processor, and `cbrt` only with AVX-512."""
    with np.errstate(divide="ignore"):
        return np.exp(np.log(x) * (1 / 3))


def _levels(statistics: np.ndarray, windows: Sequence[int], thin: int, floor: float) -> list[_Level]:
    """The statistics in each window that the data supports, averaged as `Limits` does it."""
    means = np.ascontiguousarray(statistics.T, np.float32)
    levels = [_Level(means, 1, thin, floor)]
    for window, wider in itertools.pairwise(windows):
        if len(statistics) < REPEATS * wider:
            break
        capped = np.full((len(means), wider - window + means.shape[1]), np.nan, np.float32)
        np.minimum(means, levels[-1].summary.cap[:, None].astype(np.float32), out=capped[:, wider - window :])
        means = widen(capped, window, wider)
        level = _Level(means, wider, thin, floor)
        if not level.summary.holds(REPEATS).any():
            break
        levels.append(level)
    return levels


def _highest_rate(levels: list[_Level], chosen: np.ndarray, limits: np.ndarray) -> float:
    """The alarm rate on held-out rows, plus a standard error from how it varies between stretches of them."""
    series = [level.series[own] for level, own in zip(levels, chosen, strict=True) if own.any()]
    alarm = (np.vstack(series) > limits[chosen][:, None]).any(axis=0)
    rates = [part.mean() for part in np.array_split(alarm[~np.isnan(series[0]).any(axis=0)], 16)]
    return float(np.mean(rates) + np.std(rates, ddof=1) / 4)
