"""Limits that hold on fresh, autocorrelated data, from held-out statistics. Runs on the host."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxfd.stages.limits import Limits, widen

WINDOWS = (1, 2, 8, 32, 128, 512, 2048)
REPEATS = 8  # A window is watched only where the data holds this many of it.
CAPPED_FROM = 8
CAP_SIGMAS = 4.0
MANY_ALARMS = 100
TOP = 10  # The highest means, which show how long the tail is.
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
    levels = list(_levels(series, windows, far, floor))
    windows = tuple(windows[: len(levels)])
    tails = np.array([level.tail for level in levels])
    table = _summary(levels, tails, windows)
    watched = table.holds(REPEATS) & (table.window >= shortest)
    weights = (watched * shares / np.maximum(watched.sum(axis=0), 1))[watched]
    samples, frequent = _Summary(*np.array(table)[:, watched]), table.holds(400) & watched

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

    first:   the first statistic's means.
    highest: the statistic, the row and the value of each mean in the tail, where alarms can be many.
    tail:    each statistic's highest means, falling.
    """

    first: np.ndarray
    highest: tuple[np.ndarray, ...]
    tail: np.ndarray
    kept: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray
    cap: np.ndarray


def _levels(means: np.ndarray, windows: Sequence[int], far: float, floor: float) -> Iterator[_Level]:
    """The statistics in each window that the data supports, averaged as `Limits` does it."""
    count, rows = means.shape
    work, size = np.empty_like(means), min(max(int(far * rows), TOP) + 2, rows)
    for window, wider in zip(windows, [*windows[1:], None], strict=True):
        missing = np.isnan(means)
        kept = rows - np.array([np.count_nonzero(row) for row in missing])  # Far faster than along an axis.
        enough = _holds(kept, window, REPEATS)
        if window > 1 and not enough.any():
            return

        np.copyto(work, means)
        np.copyto(work, 0, where=missing)
        work.view(np.int32).partition(rows - size)  # Floats from 0 up are in the order of their bits.
        tail = np.sort(work[:, rows - size :])[:, ::-1]
        places = np.flatnonzero(means > tail[:, -1:]) if far * rows >= MANY_ALARMS else None
        highest = () if places is None else (*np.divmod(places, rows), means.take(places))

        # NumPy vectorises `log` and `exp` on any processor, and `cbrt` only with AVX-512.
        with np.errstate(divide="ignore"):
            roots = np.exp(np.multiply(np.log(means, out=work), 1 / 3, out=work), out=work)
        share = enough / np.maximum(kept, 1)
        np.copyto(roots, 0, where=missing)
        mean = share * roots.sum(axis=1)
        roots -= mean.astype(np.float32)[:, None]
        np.copyto(roots, 0, where=missing)
        variance, every = share * np.vecdot(roots, roots), max(1, window // 16)
        pairs = kept if every == 1 else (~missing[:, ::every]).sum(axis=1)
        covariance = (
            np.vecdot(roots[:, window::every], roots[:, :-window:every]) * enough / np.maximum(pairs, 1)
        )
        cap = np.full(count, np.inf)
        if window >= CAPPED_FROM:
            np.maximum((mean + CAP_SIGMAS * np.sqrt(variance)) ** 3, floor, out=cap, where=enough)
        yield _Level(means[0].copy(), highest, tail, kept, mean, variance, covariance, cap)

        if wider is None or rows < REPEATS * wider:
            return
        capped = np.empty((count, wider - window + rows), np.float32)
        capped[:, : wider - window] = np.nan
        np.minimum(means, cap.astype(np.float32)[:, None], out=capped[:, wider - window :])
        means = widen(capped, window, wider)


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
    alarm = np.zeros((len(limits), len(known)), bool)
    for own, table in zip(alarm, limits, strict=True):
        for (statistics, rows, values), limit in zip((level.highest for level in levels), table, strict=True):
            own[rows[values > limit[statistics]]] = True
    parts = np.array_split(alarm.compress(known, axis=1), 16, axis=1)
    rates = np.array([[np.count_nonzero(row) / len(row) for row in part] for part in parts])
    return rates.mean(axis=0) + rates.std(axis=0, ddof=1) / 4
