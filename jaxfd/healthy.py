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
    """`runs` are `(values − centre) / spread` in float64. Missing, wild and faulty rows are NaN; `rows` are not."""

    runs: list[np.ndarray]
    rows: int
    centre: np.ndarray
    spread: np.ndarray


def prepare(
    runs: list[Recording],
    channels: tuple[str, ...],
    needed: int,
    scaling: tuple[np.ndarray, np.ndarray] | None = None,
) -> Healthy:
    """Without a `scaling`, the centre and spread are the rows' own mean and standard deviation, in float32."""
    values = [_parted(_without_faults(run)) for run in runs]
    given = values[0] if len(values) == 1 else np.concatenate(values)
    _check_count(len(given), needed, given.shape)
    usable, median, reach = _usable(given, channels)
    rows = int(np.count_nonzero(usable))
    _check_count(rows, needed, given.shape)
    centre, spread = scaling or _scaling(given, usable, channels)

    def scaled(given: np.ndarray, usable: np.ndarray, clipped: bool) -> np.ndarray:
        x = np.empty(given.shape)
        for block in tall.blocks(given):
            x[block] = given[block]
            x[block][~usable[block]] = np.nan
            tall.apply(np.subtract, x[block], centre.astype(float), out=x[block])
            tall.apply(np.multiply, x[block], 1 / spread.astype(float), out=x[block])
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


def _usable(x: np.ndarray, channels: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows are complete and within each channel's `reach` of its `median`; that median; that reach.

    Rows far outside the bulk are beyond reach where they are few, and rows absurdly far outside it always are.
    """
    lowest, highest = tall.reduce(np.minimum, x), tall.reduce(np.maximum, x)
    usable = np.ones(len(x), bool)
    for j in np.flatnonzero(~(np.isfinite(lowest) & np.isfinite(highest))):
        known = np.isfinite(x[:, j])
        if not known.any():
            raise ValueError(f"no value at all in {channels[j]}: leave it out of the channels")
        usable &= known
    rows = np.flatnonzero(usable)
    if not len(rows):
        return usable, lowest, highest
    picked = rows if len(rows) <= len(_PICKS) else rows[(_PICKS * len(rows)).astype(int)]
    ordered = x.take(picked, axis=0).T.copy()
    ordered.sort()
    low, median, high = ordered[:, [int(share * len(picked)) for share in (0.05, 0.5, 0.95)]].T.astype(float)
    width = np.where(high > low, high - low, 100 * np.maximum(np.abs(median), 1))
    reach = FAR_OUT * width
    for j in np.flatnonzero(~(np.maximum(highest - median, median - lowest) <= reach)):
        distance = np.abs(x[:, j] - median[j])
        if np.count_nonzero(distance > reach[j]) > 3 + 0.01 * len(x):
            reach[j] = ABSURD * width[j]
        usable &= distance <= reach[j]
    return usable, median, reach


def _scaling(x: np.ndarray, usable: np.ndarray, channels: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A constant channel's spread is its own size."""
    # Sums are taken about one of the rows, so that an offset costs no precision and a constant stays one.
    origin, sums = x[usable.argmax()].astype(float), np.zeros((2, x.shape[1]))
    for block in tall.blocks(x):
        moved = x[block].astype(float, "C")
        tall.apply(np.subtract, moved, origin, out=moved)
        moved[~usable[block]] = 0
        sums += tall.sums(moved), tall.sums(np.square(moved, out=moved))
    mean, square = sums / np.count_nonzero(usable)
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    centre = origin + mean
    constant = spread <= 1e-14 * np.abs(centre)
    if constant.all():
        raise ValueError(f"every channel is constant ({listing(channels)}): there is nothing to learn")
    spread = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    if (beyond := ~((np.abs(centre) < 1e30) & (np.abs(np.log10(spread)) < 30))).any():
        raise ValueError(f"{channels[beyond.argmax()]} is beyond the range of float32: change its unit")
    return centre.astype(np.float32), spread.astype(np.float32)
