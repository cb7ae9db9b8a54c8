"""Choose rows on the host: the unbroken stretches of a mask, or an even sample."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

SAMPLE_ROWS = 2**17
PIECE_ROWS = 2**12
FEWEST_ROWS = 2000  # That a sample takes from a run.


class Kept(list[np.ndarray]):
    """Runs that were kept from longer recordings. `rest` reads the other rows, once, a stretch at a time."""

    rest: Iterable[np.ndarray] = ()


def unkept(runs: list[np.ndarray]) -> Iterable[np.ndarray]:
    """The stretches that belong with these runs but are not in memory. They can only add to sums."""
    return runs.rest if isinstance(runs, Kept) else ()


def stretches(mask: np.ndarray) -> np.ndarray:
    """The first row of each stretch of True and the row after its last, (stretch, 2)."""
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    return (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2)


def depths(x: np.ndarray) -> np.ndarray:
    """How many complete rows in succession end at each row of `x`, (time, channel)."""
    row = np.arange(len(x))
    return row - np.maximum.accumulate(np.where(np.isnan(x.sum(axis=1)), row, -1))


def join(runs: list[np.ndarray]) -> np.ndarray:
    """The runs in one array, each followed by a row of NaN, so that no window spans two."""
    return np.vstack([part for run in runs for part in (run, np.full((1, run.shape[1]), np.nan))])


def evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """Exactly `count` rows, evenly repeated or thinned, so that recordings of any length share one program."""
    return rows[np.arange(count) * len(rows) // count]


def sample_size(rows: int, far: float) -> int:
    """How many of `rows` set the limits: enough for a thousand to alarm at `far`.

    Pieces also lie at most `far` of the rows apart, so a condition that they miss can add no more than that.
    """
    if far * rows <= 1000:
        return rows
    return max(SAMPLE_ROWS, int(1000 / far), PIECE_ROWS * math.ceil(1 / (far + PIECE_ROWS / rows) + 1))


def sample(lengths: list[int], least: int = 0, size: int = SAMPLE_ROWS) -> Iterator[list[tuple[int, int]]]:
    """For each run, the starts and stops of evenly spread pieces: about `size` rows in all, or `least` a run."""
    total = sum(lengths)
    for rows in lengths:
        share = max(size * rows // total, least, FEWEST_ROWS)
        if rows <= share:
            yield [(0, rows)]
            continue
        count = max(1, share // max(PIECE_ROWS, least // 8))
        starts = np.linspace(0, rows - share // count, count, dtype=int)
        yield [(a, a + share // count) for a in starts.tolist()]
