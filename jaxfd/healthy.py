"""Make healthy recordings ready for a method: leave out what must not be learnt, then centre and scale."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxfd import tall
from jaxfd.inputs import unbroken
from jaxfd.recording import Recording, listing
from jaxfd.stages.scale import WILD

FAR_OUT = 50  # Widths of the middle 90% of a channel's values.
ABSURD = 1e7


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
    values = [unbroken(_without_faults(run))[0] for run in runs]
    x = np.concatenate(values, out=np.empty((sum(map(len, values)), len(channels))))
    _check_count(len(x), needed, x.shape)
    unusable = _unusable(x, channels)
    rows = len(x) - len(unusable)
    _check_count(rows, needed, x.shape)

    # Sums are taken about one of the rows, so that an offset costs no precision and a constant stays one.
    origin = x[np.setdiff1d(np.arange(len(unusable) + 1), unusable)[0]].copy()
    x[unusable] = origin
    tall.apply(np.subtract, x, origin, out=x)
    centre, spread = scaling or _scaling(x, origin, rows, channels)
    tall.apply(np.subtract, x, centre - origin, out=x)
    tall.apply(np.multiply, x, 1 / spread.astype(float), out=x)
    if scaling:
        x.clip(-WILD, WILD, out=x)
    x[unusable] = np.nan
    return Healthy(np.split(x, np.cumsum([len(part) for part in values])[:-1]), rows, centre, spread)


def _check_count(rows: int, needed: int, shape: tuple[int, ...]) -> None:
    if rows < needed:
        hint = ". The values look transposed: recordings are (time, channel)" * (shape[0] < shape[1] / 2)
        raise ValueError(
            f"fitting {shape[1]} channels needs at least {needed} complete rows, got {rows}{hint}"
        )


def _without_faults(run: Recording) -> Recording:
    if run.labels is None or not np.any(run.labels):
        return run
    if np.all(run.labels):
        raise ValueError(
            "every row of a run is labelled faulty: give healthy rows, or name the healthy label"
        )
    faulty = np.asarray(run.labels, bool)[:, None]
    return dataclasses.replace(run, values=np.where(faulty, np.nan, run.values))


def _unusable(x: np.ndarray, channels: tuple[str, ...]) -> np.ndarray:
    """Rows with a missing value, rows far outside the bulk where they are few, and rows absurdly far outside it."""
    lowest, highest = tall.reduce(np.minimum, x), tall.reduce(np.maximum, x)
    unusable = np.zeros(len(x), bool)
    for j in np.flatnonzero(~(np.isfinite(lowest) & np.isfinite(highest))):
        missing = ~np.isfinite(x[:, j])
        if missing.all():
            raise ValueError(f"no value at all in {channels[j]}: leave it out of the channels")
        unusable |= missing
    usable = np.flatnonzero(~unusable)
    if len(usable):
        # Picked at random, since a stride could keep step with the signal.
        picked = usable if len(usable) <= 2048 else np.random.default_rng(0).choice(usable, 2048)
        low, median, high = np.sort(x[picked].T)[:, np.multiply(len(picked), [0.05, 0.5, 0.95]).astype(int)].T
        width = np.where(high > low, high - low, 100 * np.maximum(np.abs(median), 1))
        for j in np.flatnonzero(~(np.maximum(highest - median, median - lowest) <= FAR_OUT * width)):
            distance = np.abs(x[:, j] - median[j])
            far_out = distance > FAR_OUT * width[j]
            unusable |= far_out if far_out.sum() <= 3 + 0.01 * len(x) else distance > ABSURD * width[j]
    return np.flatnonzero(unusable)


def _scaling(
    moved: np.ndarray, origin: np.ndarray, rows: int, channels: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """A constant channel's spread is its own size."""
    mean = tall.reduce(np.add, moved) / rows
    spread = np.sqrt(np.maximum(np.einsum("tc,tc->c", moved, moved) / rows - mean**2, 0))
    centre = origin + mean
    constant = spread <= 1e-14 * np.abs(centre)
    if constant.all():
        raise ValueError(f"every channel is constant ({listing(channels)}): there is nothing to learn")
    spread = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    if (beyond := ~((np.abs(centre) < 1e30) & (np.abs(np.log10(spread)) < 30))).any():
        raise ValueError(f"{channels[beyond.argmax()]} is beyond the range of float32: change its unit")
    return centre.astype(np.float32), spread.astype(np.float32)
