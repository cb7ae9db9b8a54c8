"""The latest rows of a stream, by their numbers."""

import numpy as np

TIME, LABEL, GAP = -3, -2, -1


class History:
    """A float64 table of the raw channels and then TIME, LABEL and GAP, which is 1 on the row after a long gap.

    It holds the last block, and `keep` rows before it. `stop` is the number of rows that it has been given.
    """

    def __init__(self, channels: int, keep: int) -> None:
        self._channels, self._keep = channels, keep
        self._table, self._first, self.stop = np.empty((0, channels + 3)), 0, 0

    def append(self, values: np.ndarray) -> None:
        """Add rows with no time, label or gap."""
        if self.stop + len(values) - self._first > len(self._table):
            self._renew(self.kept(), self.stop, room=len(values) + self._keep)
        start = self.stop - self._first
        self._table[start : start + len(values), : self._channels] = values
        self.stop += len(values)

    def rows(self, start: int, stop: int) -> np.ndarray:
        """A view, which later rows never overwrite. Rows before the stream's first are left out."""
        return self._table[max(start, 0) - self._first : stop - self._first]

    def kept(self) -> np.ndarray:
        return self.rows(self.stop - self._keep, self.stop)

    def restore(self, kept: np.ndarray, stop: int) -> None:
        if kept.shape != (min(stop, self._keep), self._channels + 3):
            raise ValueError("the rows are not those of the stream")
        self._renew(kept, stop, room=0)

    def _renew(self, kept: np.ndarray, stop: int, room: int) -> None:
        self._table = np.zeros((len(kept) + room, self._channels + 3))
        self._table[:, TIME] = np.nan
        self._table[: len(kept)] = kept
        self._first, self.stop = stop - len(kept), stop
