"""Check what users give to `fit`, `adapt` and `detect`, once, and prepare it for a method."""

import dataclasses
from typing import Any

import numpy as np

from jaxfd.model import Model
from jaxfd.recording import Recording, as_recording, by_position, listing

MAX_CHANNELS = 2048
RATE_TOLERANCE = 0.01


def for_model(model: Model, x: Any) -> Recording:
    """`x` with the model's channels in the model's order, at the model's sampling rate."""
    if not isinstance(model, Model):
        raise ValueError(f"expected a model from jaxfd.fit or jaxfd.load, got {type(model).__name__}")
    run = as_recording(x, model.channels if model.named else None)
    by_position(run.values.shape, model.channels)
    if run.rate:
        _check_rate(run.rate, float(model.rate))
    return run


def healthy_runs(healthy: Any, model: Model | None = None) -> list[Recording]:
    """One recording or a list of them, as runs with the same channels and rate."""
    several = isinstance(healthy, list | tuple) and (
        not healthy or any(np.ndim(run) > 1 for run in healthy[:1])
    )
    given = list(healthy) if several else [healthy]
    if not given:
        raise ValueError("expected at least one healthy recording, got none")
    if model is not None:
        return [for_model(model, run) for run in given]
    runs = [as_recording(run) for run in given]
    names = next((run.channels for run in runs if run.channels), None)
    rows, width = runs[0].values.shape
    if not 0 < width <= MAX_CHANNELS:
        hint = f": values of shape {(rows, width)} look transposed" if rows < width else ""
        raise ValueError(f"expected 1 to {MAX_CHANNELS} channels, got {width}{hint}")
    runs = [as_recording(run, names) for run in runs]
    for run in runs:
        by_position(run.values.shape, names or numbered(width))
        if run.rate:
            _check_rate(run.rate, rate_of(runs))
    return runs


def numbered(channels: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(channels))


def rate_of(runs: list[Recording]) -> float:
    return next((run.rate for run in runs if run.rate), np.nan)


def unbroken(run: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The values with a row of NaN in each gap in time, which restarts every window, and where those rows are."""
    gaps = run.gaps()
    values = np.insert(run.values, gaps, np.nan, axis=0) if len(gaps) else run.values
    return values, gaps + np.arange(len(gaps))


def cleaned(runs: list[Recording], channels: tuple[str, ...], needed: int) -> tuple[list[np.ndarray], int]:
    """Float64 copies in which missing, wild and faulty rows are NaN, and the number of complete rows."""
    values = [unbroken(_without_faults(run))[0] for run in runs]
    x = np.vstack(values, dtype=np.float64)
    finite = np.isfinite(x)
    if len(x) and not finite.any(axis=0).all():
        empty = [channels[i] for i in np.flatnonzero(~finite.any(axis=0))]
        raise ValueError(f"no value at all in {listing(empty)}: leave it out of the channels")
    good = finite.all(axis=1)
    if good.sum() >= needed:
        good[good] = ~_wild(x[good])
    if good.sum() < needed:
        hint = (
            ". The values look transposed: recordings are (time, channel)" if len(x) < x.shape[1] / 2 else ""
        )
        raise ValueError(
            f"fitting {len(channels)} channels needs at least {needed} complete rows, got {good.sum()}{hint}"
        )
    x[~good] = np.nan
    return np.split(x, np.cumsum([len(part) for part in values])[:-1]), int(good.sum())


def centre_and_spread(runs: list[np.ndarray], channels: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation in float32. A constant channel's spread is its own size."""
    x = np.vstack(runs)
    x = x[~np.isnan(x[:, 0])]
    moved = x - x[0]
    centre, spread = x[0] + moved.mean(axis=0), moved.std(axis=0)
    constant = spread <= 1e-14 * np.abs(centre)
    if constant.all():
        raise ValueError(f"every channel is constant ({listing(channels)}): there is nothing to learn")
    spread = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
    if (beyond := (np.abs(centre) > 1e30) | (np.abs(np.log10(spread)) > 30)).any():
        raise ValueError(f"{channels[beyond.argmax()]} is beyond the range of float32: change its unit")
    return centre.astype(np.float32), spread.astype(np.float32)


def _without_faults(run: Recording) -> Recording:
    if run.labels is None or not np.any(run.labels):
        return run
    if np.all(run.labels):
        raise ValueError(
            "every row of a run is labelled faulty: give healthy rows, or name the healthy label"
        )
    return dataclasses.replace(
        run, values=np.where(np.asarray(run.labels, bool)[:, None], np.nan, run.values)
    )


def _wild(x: np.ndarray) -> np.ndarray:
    """Rows a long way outside the bulk, where they are few, and rows absurdly far outside it."""
    low, median, high = np.quantile(x[:: max(1, len(x) // 4099)], [0.05, 0.5, 0.95], axis=0, method="nearest")
    distance = np.abs(x - median) / np.where(high > low, high - low, 100 * np.maximum(np.abs(median), 1))
    few = np.count_nonzero(distance > 50, axis=0) <= 3 + 0.01 * len(x)
    return (distance > np.where(few, 50, 1e7)).any(axis=1)


def _check_rate(rate: float, expected: float) -> None:
    if abs(rate / expected - 1) > RATE_TOLERANCE:
        raise ValueError(
            f"expected a sampling rate of {expected:.6g} Hz, got {rate:.6g} Hz: resample, or fit again"
        )
