"""A recording of any length, reduced to what a plot can show."""

from typing import NamedTuple

import numpy as np

from jaxfd.events import Detection

SCORE, ALARM, LABEL, TIME = range(-4, 0)
MARKS = 4
PIECE = 2**16


class Rows(NamedTuple):
    """Rows from number `first` on, (time, channel + MARKS): the channels, then SCORE, ALARM, LABEL and TIME."""

    first: int
    table: np.ndarray

    @property
    def stop(self) -> int:
        return self.first + len(self.table)

    @property
    def values(self) -> np.ndarray:
        return self.table[:, :-MARKS]

    def between(self, start: int, stop: int) -> "Rows":
        """A view of those of these rows that are here."""
        start = max(start, self.first)
        return Rows(start, self.table[start - self.first : max(stop - self.first, 0)])

    def mark(
        self, score: np.ndarray, alarm: np.ndarray, labels: np.ndarray | None, time: np.ndarray | None
    ) -> None:
        self.table[:, SCORE], self.table[:, ALARM] = score, alarm
        self.table[:, LABEL] = np.nan if labels is None else labels != 0
        self.table[:, TIME] = np.nan if time is None else time


def unmarked(values: np.ndarray) -> np.ndarray:
    """A table for `Rows`. An infinite value is a missing one."""
    table = np.full((len(values), values.shape[1] + MARKS), np.nan)
    np.copyto(table[:, :-MARKS], values, where=np.isfinite(values))
    return table


def times(result: Detection, start: int, stop: int) -> np.ndarray | None:
    run = result.recording
    if run.time is not None:
        return run.time[start:stop]
    return np.arange(start, min(stop, len(run))) / run.rate if run.rate else None


class Envelope:
    """Each column's lowest and highest value in buckets of `size` rows, so that a one-row spike still shows.

    The size doubles whenever there would be more than `most` buckets. `first` is the first row's number.
    """

    def __init__(self, channels: int, first: int = 0, most: int = 1200) -> None:
        self.first, self.rows, self.size, self._most = first, 0, 1, most
        self.low = self.high = np.empty((0, channels + MARKS))

    @classmethod
    def of(cls, result: Detection, start: int, stop: int) -> "Envelope":
        envelope, run = cls(len(result.model.channels), start), result.recording
        for first in range(start, stop, PIECE):
            part = slice(first, min(first + PIECE, stop))
            rows, labels = Rows(first, unmarked(run.values[part])), run[part].labels
            rows.mark(result.score[part], result.alarm[part], labels, times(result, first, part.stop))
            envelope.add(rows.table)
        return envelope

    def add(self, table: np.ndarray) -> None:
        if not len(table):
            return
        while self.rows + len(table) > self.size * self._most:
            self._reduce(np.arange(0, len(self.low), 2))
            self.size *= 2
        starts = np.union1d(0, np.arange(-self.rows % self.size, len(table), self.size))
        held = len(self.low)
        self.low = np.vstack([self.low, np.fmin.reduceat(table, starts)])
        self.high = np.vstack([self.high, np.fmax.reduceat(table, starts)])
        if self.rows % self.size:  # The table's first rows belong to a bucket that was not full.
            self._reduce(np.delete(np.arange(len(self.low)), held))
        self.rows += len(table)

    @property
    def starts(self) -> np.ndarray:
        """The number of each bucket's first row."""
        return self.first + self.size * np.arange(len(self.low))

    def _reduce(self, starts: np.ndarray) -> None:
        self.low, self.high = np.fmin.reduceat(self.low, starts), np.fmax.reduceat(self.high, starts)
