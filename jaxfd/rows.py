"""Choose rows on the host: the unbroken stretches of a mask, or an even sample."""

import numpy as np


def stretches(mask: np.ndarray) -> np.ndarray:
    """The first row of each stretch of True and the row after its last, (stretch, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """Exactly `count` rows, evenly repeated or thinned, so that recordings of any length share one program."""
    return rows[np.arange(count) * len(rows) // count]
