"""Choose rows on the host: the unbroken stretches of a mask, or an even sample."""

import numpy as np


def stretches(mask: np.ndarray) -> np.ndarray:
    """The first row of each stretch of True and the row after its last, (stretch, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def depths(x: np.ndarray) -> np.ndarray:
    """How many complete rows in succession end at each row of `x`, (time, channel)."""
    row = np.arange(len(x))
    return row - np.maximum.accumulate(np.where(np.isnan(x.sum(axis=1)), row, -1))


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """Exactly `count` rows, evenly repeated or thinned, so that recordings of any length share one program."""
    return rows[np.arange(count) * len(rows) // count]
