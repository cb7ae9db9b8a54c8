"""Check what users give to `fit`, `adapt` and `detect`, once."""

import os
from typing import Any

import numpy as np

from jaxfd.model import Model
from jaxfd.recording import Recording, as_recording, by_position, sampling
from jaxfd.stages.holes import RECENT, SPARSEST

MAX_CHANNELS = 2048
RATE_TOLERANCE = 0.01


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        hint = ": give its .model" if isinstance(getattr(model, "model", None), Model) else ""
        raise ValueError(f"expected a model from jaxfd.fit or jaxfd.load, got {type(model).__name__}{hint}")


def for_model(model: Model, x: Any) -> Recording:
    """`x` with the model's channels in the model's order, at the model's sampling rate."""
    check_model(model)
    run = as_recording(x, model.channels if model.named else None)
    by_position(run.values.shape, model.channels)
    if run.rate:
        _check_rate(run.rate, float(model.rate))
    return run


def healthy_runs(healthy: Any, model: Model | None = None) -> list[Recording]:
    """One recording or a list of them, as runs with the same channels and rate."""
    given = list(healthy) if _several(healthy) else [healthy]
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


def _several(given: Any) -> bool:
    """Whether this is a list of runs, and not of rows. A vector longer than its list is a run of one channel."""
    if not isinstance(given, list | tuple):
        return False
    if not given or isinstance(first := given[0], str | os.PathLike):
        return True
    shape = np.shape(first)
    return len(shape) > 1 or (hasattr(first, "shape") and sum(shape) > len(given))


def numbered(channels: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(channels))


def rate_of(runs: list[Recording]) -> float:
    return next((run.rate for run in runs if run.rate), np.nan)


def unbroken(run: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The values with rows of NaN in each gap in time, and where those rows are."""
    return filled(run.values, fillers(run))


def filled(values: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with a row of NaN ahead of each row in `before`, and where those rows of NaN are."""
    values = np.insert(values, before, np.nan, axis=0) if len(before) else values
    return values, before + np.arange(len(before))


def fillers(run: Recording) -> np.ndarray:
    """The row before which each row of NaN goes: one in a short gap, and enough in any other to restart the windows."""
    gaps = run.gaps()
    if run.time is None or not len(gaps):
        return gaps
    time = np.concatenate([[np.nan if run.previous is None else run.previous], run.time])
    stamped = np.flatnonzero(np.isfinite(time))
    steps = time[gaps + 1] - time[stamped[np.searchsorted(stamped, gaps + 1) - 1]]
    # `max_step` is 1.6 to 2.5 rows, so a short gap would be closed up over even if each lost row were NaN.
    short = (steps > 0) & (steps <= RECENT / 4 * (run.max_step or sampling(time)[1] or 0))
    # Few rows since the last restart need few to restart again. Times that only fall would otherwise fill memory.
    counts = np.ones_like(gaps)
    counts[~short] = np.minimum(2 * SPARSEST * np.diff(gaps[~short], prepend=-RECENT), RECENT)
    return np.repeat(gaps, counts)


def long_gaps(fillers: np.ndarray) -> np.ndarray:
    """The rows that follow a gap which restarts the windows."""
    return np.unique(fillers[1:][fillers[1:] == fillers[:-1]]) if len(fillers) else fillers


def _check_rate(rate: float, expected: float) -> None:
    if abs(rate / expected - 1) > RATE_TOLERANCE:
        raise ValueError(
            f"expected a sampling rate of {expected:.6g} Hz, got {rate:.6g} Hz: resample, or fit again"
        )
