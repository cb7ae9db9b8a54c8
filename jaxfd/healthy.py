"""Make healthy recordings ready for a method: leave out what must not be learnt, then centre and scale."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxfd import tall
from jaxfd.inputs import filled
from jaxfd.recording import Recording, listing
from jaxfd.rows import Kept
from jaxfd.stages.scale import WILD

FAR_OUT = 50  # Widths of the middle 90% of a channel's values.
ABSURD = 1e7
# Where the rows lie that show the bulk. At random, since a stride could keep step with the signal.
_PICKS = np.sort(np.random.default_rng(0).random(2048))


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Sample(Recording):
    """Stretches of a recording that is too long for memory, one after another.

    seams: the first row of each stretch but the first.
    rest:  the other stretches, which are read only if a method can sum over them.
    """

    seams: Sequence[int] = ()
    rest: Iterable[Recording] = ()

    def gaps(self) -> np.ndarray:
        return np.union1d(Recording.gaps(self), self.seams).astype(np.intp)


class Healthy(NamedTuple):
    """`runs` are `(values − centre) / spread`. Missing, wild and faulty rows are NaN; `rows` are not."""

    runs: list[np.ndarray]
    rows: int
    centre: np.ndarray
    spread: np.ndarray


def prepare(
    runs: list[Recording],
    channels: tuple[str, ...],
    needed: int,
    dtype: type = np.float64,
    scaling: tuple[np.ndarray, np.ndarray] | None = None,
) -> Healthy:
    """Without a `scaling`, the centre and spread are the rows' own mean and standard deviation, in float32."""
    values = [_parted(_without_faults(run)) for run in runs]
    given = values[0] if len(values) == 1 else np.concatenate(values)
    _check_count(len(given), needed, given.shape)
    median, width = _bulk(given, channels, needed)
    if not width.all():
        # The width of a flat bulk is a guess, in units of which the squares of rare values could vanish in float32.
        given, width = np.asarray(given, float), np.where(width, width, 100 * np.maximum(np.abs(median), 1))
    mean, deviation, farthest = _moments(given, median, width)
    usable, reach = _usable(given, median, width, suspects=np.flatnonzero(~(farthest < FAR_OUT * width)))
    rows = int(np.count_nonzero(usable))
    _check_count(rows, needed, given.shape)
    if scaling is None and rows < len(given):
        mean, deviation, _ = _moments(given, median, width, usable)
    centre, spread = scaling or _scaling(mean, deviation, channels)

    def scaled(given: np.ndarray, usable: np.ndarray, clipped: bool) -> np.ndarray:
        x: np.ndarray = np.empty(given.shape, dtype)
        origin, gain = centre.astype(np.result_type(given, x)), (1 / spread.astype(float)).astype(dtype)
        with np.errstate(over="ignore"):  # Such a value is either left out or clipped.
            for block in tall.blocks(given):
                tall.apply(np.subtract, np.ascontiguousarray(given[block]), origin, out=x[block])
                tall.apply(np.multiply, x[block], gain, out=x[block])
        x[np.flatnonzero(~usable)] = np.nan
        return x.clip(-WILD, WILD, out=x) if clipped else x

    x = scaled(given, usable, clipped=scaling is not None)
    rest = (_parted(_blanked(stretch)) for run in runs if isinstance(run, Sample) for stretch in run.rest)
    kept = Kept(x[a:b] for a, b in itertools.pairwise([0, *itertools.accumulate(map(len, values))]))
    kept.rest = (scaled(own, (np.abs(own - median) <= reach).all(axis=1), clipped=True) for own in rest)
    return Healthy(kept, rows, centre, spread)


def _check_count(rows: int, needed: int, shape: tuple[int, ...]) -> None:
    if rows < needed:
        hint = ". The values look transposed: recordings are (time, channel)" * (shape[0] < shape[1] / 2)
        raise ValueError(
            f"fitting {shape[1]} channels needs at least {needed} complete rows, got {rows}{hint}"
        )


def _parted(run: Recording) -> np.ndarray:
    """The values with a row of NaN in each gap in time, so that no row is predicted across one."""
    return filled(run.values, run.gaps())[0]


def _without_faults(run: Recording) -> Recording:
    if run.labels is not None and len(run) and np.all(run.labels):
        raise ValueError(
            "every row of a run is labelled faulty: give healthy rows, or name the healthy label"
        )
    return _blanked(run)


def _blanked(run: Recording) -> Recording:
    if run.labels is None or not np.any(run.labels):
        return run
    faulty = np.asarray(run.labels, bool)[:, None]
    return dataclasses.replace(run, values=np.where(faulty, np.nan, run.values))


def _bulk(x: np.ndarray, channels: tuple[str, ...], needed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's median and the width of its middle 90%, from a sample of the complete rows."""
    picked = x if len(x) <= len(_PICKS) else x.take((_PICKS * len(x)).astype(int), axis=0)
    if not np.isfinite(picked).all():
        missing, complete = ~np.isfinite(x), np.ones(len(x), bool)
        complete[np.flatnonzero(missing) // x.shape[1]] = False  # Far faster than along the short axis.
        rows = np.flatnonzero(complete)
        if not len(rows) and (empty := missing.all(axis=0)).any():
            raise ValueError(f"no value at all in {channels[empty.argmax()]}: leave it out of the channels")
        _check_count(len(rows), needed, x.shape)
        picked = x[rows if len(rows) <= len(_PICKS) else rows[(_PICKS * len(rows)).astype(int)]]
    ordered = picked.T.copy()
    ordered.sort()
    low, median, high = ordered[:, [int(share * len(picked)) for share in (0.05, 0.5, 0.95)]].T.astype(float)
    return median, high - low


def _moments(
    x: np.ndarray, median: np.ndarray, width: np.ndarray, usable: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, and a bound on any value's distance from the median.

    Sums are taken about the median, so that an offset costs no precision and a constant stays one. Each partial sum
    has few enough rows for float32, and no square is above the sum that holds it.
    """
    d = x.shape[1]
    sums = np.zeros((3, tall.ROWS * d))
    with np.errstate(all="ignore"):
        origin, gain = (np.tile(row.astype(x.dtype), tall.ROWS) for row in (median, 1 / width))
        for block in tall.blocks(x):
            rows = x[block]
            if spare := -len(rows) % tall.ROWS:
                rows = np.concatenate([rows, origin.reshape(-1, d)[:spare]])
            moved = rows.reshape(-1, len(origin)) - origin
            moved *= gain
            if usable is not None:
                moved.reshape(-1, d)[np.flatnonzero(~usable[block])] = 0
            sums[0] += tall.sums(moved)
            sums[1] += (squares := tall.sums(np.square(moved, out=moved)))
            np.maximum(sums[2], squares, out=sums[2])
        sums = sums.reshape(3, -1, d)
        mean, square = sums[:2].sum(axis=1) / (len(x) if usable is None else np.count_nonzero(usable))
        deviation, farthest = np.sqrt([np.maximum(square - mean**2, 0), sums[2].max(axis=0)])
        return median + width * mean, width * deviation, width * farthest


def _usable(
    x: np.ndarray, median: np.ndarray, width: np.ndarray, suspects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are within each channel's reach of its median, and that reach. Only the `suspects` are read.

    Rows far outside the bulk are beyond reach where they are few, and rows absurdly far outside it always are.
    """
    usable, reach = np.ones(len(x), bool), FAR_OUT * width
    for j in suspects:
        distance = np.abs(x[:, j] - median[j])
        if np.count_nonzero(distance > reach[j]) > 3 + 0.01 * len(x):
            reach[j] = ABSURD * width[j]
        usable &= distance <= reach[j]
    return usable, reach


def _scaling(
    centre: np.ndarray, spread: np.ndarray, channels: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation in float32. A constant channel's spread is its own size."""
    constant = spread <= 1e-14 * np.abs(centre)
    if constant.all():
        raise ValueError(f"every channel is constant ({listing(channels)}): there is nothing to learn")
    spread = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    if (beyond := ~((np.abs(centre) < 1e30) & (np.abs(np.log10(spread)) < 30))).any():
        raise ValueError(f"{channels[beyond.argmax()]} is beyond the range of float32: change its unit")
    return centre.astype(np.float32), spread.astype(np.float32)
