"""Cut runs into folds, sum each fold's Gram matrix over all its rows, and hold out a sample of them."""

import itertools
from typing import NamedTuple

import numpy as np

from jaxfd.autoregression import _lagged
from jaxfd.autoregression._lagged import Part
from jaxfd.autoregression._ridge import VARIANCE_FLOOR
from jaxfd.rows import sample, sample_size, stretches, unkept
from jaxfd.tall import CACHED

FOLDS = 5
SHORT_RUN = 512
STRETCH = 1500
LARGE = 10  # In the first condition's standard deviations.


class HeldOut(NamedTuple):
    """Pieces of the runs, each followed by a row of NaN.

    residuals: each row's, by the filter of its fold, or NaN; (time, channel), in float32.
    folds:     the rows of `residuals` that lie in one fold, and which that is.
    pieces:    for each run, the pieces that were taken.
    """

    residuals: np.ndarray
    folds: list[tuple[slice, int]]
    pieces: list[list[np.ndarray]]

    def closed_up(self) -> np.ndarray:
        """The rows that windows run over, (time,): those with a residual, and the row of NaN after each piece."""
        kept = ~np.isnan(self.residuals[:, 0])
        kept[np.cumsum([len(piece) + 1 for run in self.pieces for piece in run]) - 1] = True
        return kept

    def runs(self) -> list[slice]:
        """The rows that came from each run."""
        stops = itertools.accumulate(sum(len(piece) + 1 for piece in run) for run in self.pieces)
        return [slice(a, b) for a, b in itertools.pairwise([0, *stops])]


class Folds:
    """The rows that follow `lags` known ones. Each fold has a fifth of every run, in up to `turns` stretches of it.

    Runs that are only snapshots are held out whole. `grams` has each fold's Gram matrix.
    """

    def __init__(self, runs: list[np.ndarray], lags: int, turns: int) -> None:
        self._runs, self._lags = runs, lags
        self._usable = [_usable(run, lags) for run in runs]
        self._counts = [int(np.count_nonzero(usable)) for usable in self._usable]
        cuts = _cuts(self._counts, turns)
        number = {fold: k for k, fold in enumerate(sorted({fold for own in cuts for _, _, fold in own}))}
        self._spans = [
            [(a, b, number[fold]) for (a, b), (_, _, fold) in zip(self._rows(i, own), own, strict=True)]
            for i, own in enumerate(cuts)
        ]
        kept = (self._part(i, *span) for i, spans in enumerate(self._spans) for span in spans)
        rest = (Part(x, _usable(x, lags)[lags:], i % len(number)) for i, x in enumerate(unkept(runs)))
        self.grams = _lagged.grams(itertools.chain(kept, rest), len(number), lags, runs[0].shape[1])
        # Round-off grows with the values, so the floor does too in a condition far larger than the first.
        squares = np.einsum("fii->fi", self.grams)
        squares += VARIANCE_FLOOR * np.maximum(squares - LARGE**2 * squares[:, :1], 0)

    def held_out(self, w: np.ndarray, far: float) -> HeldOut:
        """Enough rows to set limits for `far`, through their own fold's filter in `w`."""
        size = sample_size(int(self.grams[:, 0, 0].sum()), far)
        taken = [
            [(0, len(run))] if own == [(0, count)] else self._rows(i, own)
            for i, (run, count, own) in enumerate(
                zip(self._runs, self._counts, sample(self._counts, size=size), strict=True)
            )
        ]
        rows = sum(stop - start + 1 for own in taken for start, stop in own)
        residuals, folds = np.full((rows, w.shape[2]), np.nan, np.float32), []
        filters, at = _lagged.Filters(w.astype(self._runs[0].dtype)), 0
        for i, own in enumerate(taken):
            for start, stop in own:
                for a, b, fold in self._spans[i]:
                    if (a := max(a, start)) < (b := min(b, stop)):
                        folds.append((slice(at + a - start, at + b - start), fold))
                        filters.apply(self._part(i, a, b, fold), residuals[folds[-1][0]])
                at += stop - start + 1
        pieces = [[run[a:b] for a, b in own] for run, own in zip(self._runs, taken, strict=True)]
        return HeldOut(residuals, folds, pieces)

    def coarse(self, count: int) -> np.ndarray:
        """Means of the usable rows over stretches of one length, (stretch, channel): `count` or more, if there are."""
        stride, d = max(1, sum(self._counts) // count), self._runs[0].shape[1]
        means, left, ones = [], np.empty((0, d)), np.full(stride, 1 / stride)
        for run, usable in zip(self._runs, self._usable, strict=True):
            for start in range(0, len(run), size := max(CACHED // d, stride)):
                x = np.concatenate(
                    [left, run[start : start + size].compress(usable[start : start + size], 0)]
                )
                left = x[len(x) // stride * stride :]
                means.append(ones @ x[: len(x) - len(left)].reshape(-1, stride, d))
        return np.concatenate(means)

    def _rows(self, run: int, spans: list) -> list[tuple[int, int]]:
        """The starts and stops of spans that count only usable rows, as rows of the run."""
        if self._counts[run] == len(self._usable[run]) - self._lags:
            return [(a + self._lags, b + self._lags) for a, b, *_ in spans]
        rows = np.flatnonzero(self._usable[run])
        return [(int(rows[a]), int(rows[b - 1]) + 1) for a, b, *_ in spans]

    def _part(self, run: int, start: int, stop: int, fold: int) -> Part:
        return Part(self._runs[run][start - self._lags : stop], self._usable[run][start:stop], fold)


def _usable(run: np.ndarray, lags: int) -> np.ndarray:
    usable = ~np.isnan(run[:, 0])
    if lags:
        early = stretches(usable)[:, :1] + np.arange(lags)
        usable[early[early < len(run)]] = False
    return usable


def _cuts(counts: list[int], turns: int) -> list[list[tuple[int, int, int]]]:
    """For runs with these counts of rows: the start, stop and fold of each stretch."""
    total = sum(counts)
    if max(counts) < SHORT_RUN and max(counts) <= 0.6 * total:
        ends = itertools.accumulate(counts)
        cuts = [[(0, n, (end - n + n // 2) * FOLDS // total)] for n, end in zip(counts, ends, strict=True)]
    else:
        numbers = [FOLDS * min(max(n // (FOLDS * STRETCH), 1), turns) for n in counts]
        cuts = [
            [(-(-k * n // number), -(-(k + 1) * n // number), k % FOLDS) for k in range(number)]
            for n, number in zip(counts, numbers, strict=True)
        ]
    return [[(a, b, fold) for a, b, fold in own if a < b] for own in cuts]
