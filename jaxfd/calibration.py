"""Limits that hold on fresh, autocorrelated data, from held-out statistics. Runs on the host."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxfd.stages.limits import Limits, widen

WINDOWS = (1, 2, 8, 32, 128, 512, 2048)
REPEATS = 8  # A window is watched only where the data holds this many of it.
FREQUENT = 400  # With this many, its alarm rate can be seen too.
CAPPED_FROM = 8
CAP_SIGMAS = 4.0
MANY_ALARMS = 100
TOP = 10  # The highest means, which show how long the tail is.
AT_ONCE = 2**19  # Values that stay in the cache from one window to the next.
THINNED_FROM = 8192  # Known means.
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
    series = np.ascontiguousarray(statistics.T, np.float32)
    levels = _levels(series, windows, np.full(len(series), shortest), far, floor)
    windows = tuple(windows[: len(levels)])
    tails = np.array([level.tail for level in levels])
    table = _summary(levels, tails, windows)
    watched = table.holds(REPEATS) & (table.window >= shortest)
    weights = (watched * shares / np.maximum(watched.sum(axis=0), 1))[watched]
    samples, frequent = _Summary(*np.array(table)[:, watched]), table.holds(FREQUENT) & watched

    # Rows whose sizes rise and fall together are that many fewer looks at the tail.
    longer = min(3, len(levels) - 1)
    clustering = max(windows[longer] * _variation(levels[longer]) / max(_variation(levels[0]), 1e-30), 1)

    # Splitting `far` is too cautious where statistics alarm together. With many rows, see how much so.
    many = far * samples.rows[0] >= MANY_ALARMS and frequent.any()
    gains = np.where(frequent[watched], 1.25 ** np.arange(9 if many else 1)[:, None], 1)
    rates = np.minimum(far * weights / weights.sum() * gains, far)
    quantiles = _exceeded(tails[watched], samples.kept, rates)
    tried = np.full((len(gains), *watched.shape), np.inf)
    found = samples.limit(rates, quantiles, clustering) if far else quantiles
    tried[:, watched] = np.maximum(found, floor) * margin * TIES
    limits: Any = tried[0]
    if many:
        known = ~np.isnan(series)[frequent.any(axis=0)].any(axis=0)
        too_bold = _highest_rates(levels, np.where(frequent, tried[1:], np.inf), known) > 0.9 * far
        limits = tried[np.argmax([*too_bold, True])]
    caps: Any = table.cap
    return Limits(limits, np.minimum(table.mean**3, 0.9 * limits), caps, windows)


class _Summary(NamedTuple):
    """Of the held-out means of each statistic over a window. Their cube roots are close to Gaussian.

    rows, kept:  the rows behind the means, and the means that are known.
    mean, deviation, correlation: of the cube roots; the last from one whole window to the next.
    excess:      by how much the ten or so highest means exceed the lowest of them, on average.
    """

    window: np.ndarray
    rows: np.ndarray
    kept: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    correlation: np.ndarray
    excess: np.ndarray
    cap: np.ndarray

    def holds(self, repeats: int) -> np.ndarray:
        return _holds(self.kept, self.window, repeats)

    def limit(self, rate: np.ndarray, quantile: np.ndarray, clustering: float) -> np.ndarray:
        """The larger of the plain quantile and a prediction limit for so few independent windows.

        At a rate of 0 the limit is the highest value instead: eq 41 of the Cycle-Flow paper.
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


class _Level(NamedTuple):
    """What is kept of the means over one window. The moments are those of their cube roots.

    first: the first statistic's means.
    tail:  each watched statistic's highest means, falling.
    peaks: the means in those tails, where alarms can be many; `peak_statistics` and `peak_rows` place them.
    """

    first: np.ndarray
    tail: np.ndarray
    peaks: np.ndarray
    peak_statistics: np.ndarray
    peak_rows: np.ndarray
    kept: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray
    cap: np.ndarray


def _levels(
    series: np.ndarray, windows: Sequence[int], shortest: np.ndarray, far: float, floor: float
) -> list[_Level]:
    """Of each window that the data supports. A few statistics at a time go through them all, within the cache."""
    together = max(1, AT_ONCE // series.shape[1])
    groups = [
        list(_averaged(series, slice(first, first + together), windows, shortest, far, floor))
        for first in range(0, len(series), together)
    ]
    levels = [_Level(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*groups, strict=True)]
    supported = [_holds(level.kept, n, REPEATS).any() for level, n in zip(levels, windows, strict=False)]
    return levels[: [*supported, False].index(False, 1)]


def _averaged(
    series: np.ndarray, some: slice, windows: Sequence[int], shortest: np.ndarray, far: float, floor: float
) -> Iterator[_Level]:
    """Some of the statistics in each window, averaged as `Limits` does it. The first mean ends at row `window − 1`."""
    means, rows = series[some], series.shape[1]
    size = min(max(int(far * rows), TOP) + 2, rows)
    for window, wider in itertools.pairwise([*windows, rows]):
        kept, watched = _known(np.isnan(means)), shortest[some] <= window
        enough = _holds(kept, window, REPEATS)
        tail = np.zeros((len(means), size), np.float32)
        tail[watched, : means.shape[1]] = _highest(means[watched], size)

        tried = watched & _holds(kept, window, FREQUENT) & (far * rows >= MANY_ALARMS)
        lowest = np.where(tried, tail[:, -1], np.inf)[:, None]
        places = np.flatnonzero(means > lowest) if tried.any() else np.empty(0, int)
        statistics, starts = np.divmod(places, means.shape[1])
        peaks = means.take(places), some.start + statistics, starts + window - 1

        # 32 means to a window show the moments. Fewer keep step with a drive's switching, and move the caps.
        every = max(window // 32, 1) if kept.min() > max(THINNED_FROM, rows / 4) else 1
        needed = enough & (watched | (window >= CAPPED_FROM))
        mean, variance, covariance = moments = np.zeros((3, len(means)))
        moments[:, needed] = _moments(means[:, ::every][needed], window // every)
        cap = np.full(len(means), np.inf)
        if window >= CAPPED_FROM:
            np.maximum((mean + CAP_SIGMAS * np.sqrt(variance)) ** 3, floor, out=cap, where=enough)
        first = np.empty(0, np.float32) if some.start else means[0].copy()
        yield _Level(first, tail, *peaks, kept, mean, variance, covariance, cap)

        if rows < REPEATS * wider:
            return
        if window >= CAPPED_FROM:  # `np.minimum` does not vectorise with a column.
            np.copyto(means, held := cap.astype(np.float32)[:, None], where=means > held)
        means = widen(means, window, wider)


def _known(missing: np.ndarray) -> np.ndarray:
    """How many values each statistic has. Row by row is far faster than along an axis."""
    return missing.shape[1] - np.array([np.count_nonzero(row) for row in missing], int)


def _highest(means: np.ndarray, size: int) -> np.ndarray:
    """Each statistic's `size` highest means, falling. Overwrites `means`."""
    np.copyto(means, 0, where=np.isnan(means))
    # Floats from 0 up are in the order of their bits.
    means.view(np.int32).partition(-min(size, means.shape[1]))
    return np.sort(means[:, -size:])[:, ::-1]


def _moments(means: np.ndarray, lag: int) -> tuple[np.ndarray, ...]:
    """The mean, variance and covariance at `lag` of each statistic's cube roots. Overwrites `means`."""
    missing = np.isnan(means)
    share = 1 / _known(missing)
    # NumPy vectorises `log` and `exp` on any processor, and `cbrt` only with AVX-512.
    with np.errstate(divide="ignore"):
        roots = np.exp(np.multiply(np.log(means, out=means), 1 / 3, out=means), out=means)
    np.copyto(roots, 0, where=missing)
    mean = share * roots.sum(axis=1)
    roots -= mean.astype(np.float32)[:, None]
    np.copyto(roots, 0, where=missing)
    return mean, share * np.vecdot(roots, roots), share * np.vecdot(roots[:, lag:], roots[:, :-lag])


def _holds(kept: np.ndarray, window: Any, repeats: int) -> np.ndarray:
    """Whether so many known means cover that many separate windows."""
    return (kept > 1) & (kept > (repeats - 1) * window)


def _summary(levels: list[_Level], tails: np.ndarray, windows: Sequence[int]) -> _Summary:
    """Of every window and statistic, (window, statistic) each."""
    kept, mean, variance, covariance, cap = np.stack(
        [(level.kept, level.mean, level.variance, level.covariance, level.cap) for level in levels], axis=1
    )
    window = np.repeat(windows, kept.shape[1]).reshape(kept.shape)
    top = _exceeded(tails, kept, np.minimum((TOP + 1) / (kept + 1), 0.5))
    above = tails[..., : 2 * TOP] - top[..., None]
    excess = np.maximum(above, 0).sum(axis=-1) / np.maximum((above >= 0).sum(axis=-1), 1)
    correlation = np.clip(covariance / np.maximum(variance, 1e-30), 0, 0.9)
    return _Summary(window, kept + window - 1, kept, mean, np.sqrt(variance), correlation, excess, cap)


def _exceeded(tails: np.ndarray, kept: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """The value that a share `rate` of fresh means exceeds. On average, k / (n + 1) exceed the k-th highest of n."""
    rank, fraction = np.divmod(np.maximum(rate * (kept + 1) - 1, 0), 1)
    size = tails.shape[-1]
    first = np.arange(0, tails.size, size).reshape(kept.shape)
    high, low = (tails.take(first + np.minimum(rank.astype(int) + k, size - 1)) for k in range(2))
    return high + fraction * (low - high)


def _variation(level: _Level) -> float:
    """The variance of the first statistic."""
    known = level.first[~np.isnan(level.first)].astype(np.float64)
    if not level.variance[0]:
        return 0
    known -= known.sum() / len(known)
    return known @ known / len(known)


def _highest_rates(levels: list[_Level], limits: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each table of limits, the alarm rate on the `known` rows, plus a standard error from 16 stretches of them."""
    pairs = np.concatenate([k * limits.shape[2] + level.peak_statistics for k, level in enumerate(levels)])
    rows, peaks = map(np.concatenate, zip(*((level.peak_rows, level.peaks) for level in levels), strict=True))
    near = np.flatnonzero(known[rows] & (peaks > limits.min(axis=0).take(pairs)))
    table, peak = np.nonzero(peaks[near] > limits.reshape(len(limits), -1).take(pairs[near], axis=1))
    alarm = np.zeros((len(limits), len(known)), bool)
    alarm[table, rows[near][peak]] = True

    counted = np.flatnonzero(known)
    edges = np.arange(17) * len(counted) // 16
    bounds = np.append(counted[edges[:-1]], len(known))
    rates = np.diff([np.flatnonzero(own).searchsorted(bounds) for own in alarm]) / np.diff(edges)
    return rates.mean(axis=1) + rates.std(axis=1, ddof=1) / 4
