"""Limits that hold on fresh, autocorrelated data, from held-out statistics. Runs on the host."""

import itertools
from collections.abc import Sequence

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
    watched = np.array([[sample.holds(REPEATS) for sample in level] for level in levels])
    watched &= np.array(windows)[:, None] >= shortest
    weights = (watched * shares / np.maximum(watched.sum(axis=0), 1))[watched]
    samples = np.array(levels)[watched]

    frequent = np.array([sample.holds(400) for sample in samples])

    # Rows whose sizes rise and fall together are that many fewer looks at the tail.
    longer = levels[min(3, len(levels) - 1)][0]
    clustering = max(longer.window * longer.variation / max(levels[0][0].variation, 1e-30), 1)

    def limits_at(gain: float) -> np.ndarray:
        rates = far * weights / weights.sum() * np.where(frequent, gain, 1)
        found = [
            sample.limit(min(rate, far), clustering) for sample, rate in zip(samples, rates, strict=True)
        ]
        return np.maximum(found, floor) * margin * TIES

    # Splitting `far` is too cautious where statistics alarm together. With many rows, see how much so.
    found = limits_at(1)
    for gain in 1.25 ** np.arange(1, 9) if far * samples[0].rows >= 100 else ():
        bolder = limits_at(gain)
        if _highest_rate(samples[frequent], bolder[frequent]) > 0.9 * far:
            break
        found = bolder

    limits = np.full(watched.shape, np.inf)
    limits[watched] = found
    bases = np.minimum([[sample.mean**3 for sample in level] for level in levels], 0.9 * limits)
    return Limits(limits, bases, np.array([[sample.cap for sample in level] for level in levels]), windows)


class _Sample:
    """The held-out means of one statistic over one window. Their cube roots are close to Gaussian."""

    def __init__(self, series: np.ndarray, window: int, thin: int, floor: float) -> None:
        known = ~np.isnan(series)
        self.window, self.rows = window, np.count_nonzero(known) + window - 1
        self.peak = series.max(initial=0, where=known)
        self.series, self.values = series[::thin].copy(), series[::thin][known[::thin]]
        self.mean, self.variation, self.cap = 0.0, 0.0, np.inf
        if not self.holds(REPEATS):
            return
        roots = np.cbrt(self.values, dtype=np.float64)
        self.mean, self.deviation = roots.mean(), roots.std()
        self.variation = self.values.var(dtype=np.float64)
        if window >= CAPPED_FROM:
            self.cap = max((self.mean + CAP_SIGMAS * self.deviation) ** 3, floor)
        every = max(thin, window // 16)
        now, before = (np.cbrt(part[::every]) - self.mean for part in (series[window:], series[:-window]))
        pairs = np.count_nonzero(known[::every]) * self.deviation**2
        self.correlation = np.clip(np.nansum(now * before) / max(pairs, 1e-30), 0, 0.9)

    def holds(self, repeats: int) -> bool:
        return len(self.values) > 1 and self.rows >= repeats * self.window

    def limit(self, rate: float, clustering: float) -> float:
        """The larger of the plain quantile and a prediction limit for so few independent windows."""
        if rate == 0:
            return float(self.peak)  # Eq 41 of the Cycle-Flow paper.
        apart, rho = self.rows / self.window, self.correlation
        for_mean = max(apart * (1 - rho) / (1 + rho), 2)
        # Overlapping windows say half as much again about the spread as separate ones do.
        for_spread = max(1.5 * apart * (1 - rho**2) / (1 + rho**2), 3)
        t = -special.stdtrit(for_spread - 1, rate)
        predicted = (self.mean + self.deviation * t * np.sqrt((for_mean + 1) / (for_mean - 1))) ** 3

        # Well past the rate that the rows can show, the tail is taken to be exponential.
        quantile, top = np.quantile(self.values, [1 - rate, max(1 - 10 / len(self.values), 0.5)])
        tail = (self.values[self.values >= top].mean() - top) * max(
            -np.log(3 * rate * self.rows / clustering), 0
        )
        return float(max(predicted, quantile + tail))


def _levels(statistics: np.ndarray, windows: Sequence[int], thin: int, floor: float) -> list[list[_Sample]]:
    """A sample of each statistic in each window that the data supports, averaged as `Limits` does it."""
    means = np.ascontiguousarray(statistics.T, np.float32)
    levels = [[_Sample(series, 1, thin, floor) for series in means]]
    for window, wider in itertools.pairwise(windows):
        capped = np.minimum(means, np.array([[sample.cap] for sample in levels[-1]], np.float32))
        history = np.full((len(means), wider - window), np.nan, np.float32)
        means = widen(np.hstack([history, capped]), window, wider)
        level = [_Sample(series, wider, thin, floor) for series in means]
        if not any(sample.holds(REPEATS) for sample in level):
            break
        levels.append(level)
    return levels


def _highest_rate(samples: np.ndarray, limits: np.ndarray) -> float:
    """The alarm rate on held-out rows, plus a standard error from how it varies between stretches of them."""
    alarm = np.any([sample.series > limit for sample, limit in zip(samples, limits, strict=True)], axis=0)
    known = np.all(
        [~np.isnan(sample.series) for sample in samples if sample.window == samples[0].window], axis=0
    )
    rates = [part.mean() for part in np.array_split(alarm[known], 16)]
    return float(np.mean(rates) + np.std(rates, ddof=1) / 4)
