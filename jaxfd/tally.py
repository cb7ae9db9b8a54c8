"""The metrics of a labelled recording that comes in pieces, without holding its rows."""

import math

import numpy as np

from jaxfd import metrics
from jaxfd.stream import Update

SAMPLE = 2**21  # The AUC is exact up to this many rows of each class, and from a random sample past it.


class Tally:
    def __init__(self) -> None:
        self._counts = np.zeros((2, 2), np.int64)  # (faulty, alarm), of the judged rows.
        # Row, faulty and alarm: where the label changes, and at each fault's first alarm in a piece.
        self._turns: list[np.ndarray] = []
        self._scores: list[list[np.ndarray]] = [[], []]
        self._shares, self._random = [1.0, 1.0], np.random.default_rng(0)

    def add(self, update: Update, labels: np.ndarray) -> None:
        valid, found = update.valid, labels & update.alarm
        changes, alarms = np.flatnonzero(np.diff(labels, prepend=~labels[:1])), np.flatnonzero(found)
        following = np.searchsorted(alarms, changes)
        turns = np.union1d(changes, alarms[following[following < len(alarms)]])
        self._turns.append(np.stack([update.start + turns, labels[turns], found[turns]]))
        for faulty, rows in enumerate([valid & ~labels, valid & labels]):
            self._counts[faulty] += (
                np.count_nonzero(rows & ~update.alarm),
                np.count_nonzero(rows & update.alarm),
            )
            self._scores[faulty].append(self._thinned(update.score[rows], self._shares[faulty]))
            if self._counts[faulty].sum() * self._shares[faulty] > SAMPLE:
                self._scores[faulty] = [self._thinned(np.concatenate(self._scores[faulty]), 0.5)]
                self._shares[faulty] /= 2

    def figures(self) -> dict[str, float]:
        """A figure with nothing to count is NaN."""
        rows, labels, found = np.hstack(self._turns)
        onsets = np.flatnonzero(np.diff(labels, prepend=0) > 0)
        later = metrics.delays(labels, found.astype(bool))
        caught, later = onsets[~np.isnan(later)], later[~np.isnan(later)].astype(int)
        healthy, faulty = map(np.concatenate, self._scores)
        (quiet, false), (missed, true) = self._counts.tolist()
        return {
            "detection_rate": true / (true + missed or math.nan),
            "false_alarm_rate": false / (false + quiet or math.nan),
            "precision": true / (true + false or math.nan),
            "roc_auc": metrics.roc_auc(
                np.repeat([False, True], [len(healthy), len(faulty)]), np.r_[healthy, faulty]
            ),
            "faults": len(onsets),
            "faults_found": len(caught),
            "median_delay": float(np.median(rows[caught + later] - rows[caught]))
            if len(caught)
            else math.nan,
        }

    def _thinned(self, score: np.ndarray, share: float) -> np.ndarray:
        return score if share == 1 else score[self._random.random(len(score), np.float32) < share]
