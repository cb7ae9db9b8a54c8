"""What a model sees in each row, and which rows of a run show its fault."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxfd import blocks, inputs
from jaxfd.api import detect
from jaxfd.model import Model
from jaxfd.recording import Recording
from jaxfd.stages import Chain, Limits, Lowest, Stage, chain
from jaxfd.stages.limits import widen

CLEAR = 2.0  # A peak score that false alarms seldom reach.
SHORTEST_EVENT = 24
BURST_WINDOW = 8
CONTRAST = 8.0
CAP = 4.0  # In limits: one wild row must not outweigh a lasting fault.


class Detector(NamedTuple):
    """`statistics` takes centred rows and gives what `limits` judges."""

    statistics: Stage
    limits: Limits


def detectors(stage: Stage, before: tuple[Stage, ...] = ()) -> Iterator[Detector]:
    """The one detector of a fitted model, or one for each condition of an adapted model."""
    if isinstance(stage, Limits):
        yield Detector(chain(*before), stage)
    elif isinstance(stage, Chain):
        yield from detectors(stage.stages[-1], before + stage.stages[:-1])
    elif isinstance(stage, Lowest):
        for part in stage.stages:
            yield from detectors(part, before)
    else:
        raise ValueError(f"isolation needs a detector that ends in Limits, got {type(stage).__name__}")


def outputs(stage: Stage, model: Model, run: Recording, start: int, stop: int) -> np.ndarray:
    """The stage's output for these rows, which reads only as much of the run as they depend on."""
    first = max(start - stage.memory, 0)
    values, inserted = inputs.unbroken(run[first : stop + stage.delay])
    result = blocks.sweep_host(stage, values, np.asarray(model.centre))
    return (np.delete(result, inserted, axis=0) if len(inserted) else result)[start - first : stop - first]


class Faulty(NamedTuple):
    """Rows from `start` on: `chosen`, (time,), marks the fault, and `ratios`, (time, statistic), are eq 40."""

    start: int
    chosen: np.ndarray
    ratios: np.ndarray


def faulty(model: Model, run: Recording, event: tuple[int, int] | None = None) -> Faulty:
    """The rows of the event; else the labelled rows; else those of the clear events; else all."""
    start, stop = event or (0, len(run))
    found = list(detectors(model.pipeline))
    statistics = [outputs(detector.statistics, model, run, start, stop) for detector in found]
    limits = [detector.limits for detector in found]
    ratios = np.hstack([s / _shortest_watch(limit)[0] for s, limit in zip(statistics, limits, strict=True)])
    if not event and run.labels is not None and np.any(run.labels):
        return Faulty(start, np.asarray(run.labels, bool), ratios)
    spans = [(0, stop - start)] if event else _clear_events(model, run)
    chosen = np.full(stop - start, not spans)
    for a, b in spans:
        chosen[a:b] = _without_echo([s[a:b] for s in statistics], limits)
    return Faulty(start, chosen, ratios)


def _shortest_watch(limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Each statistic's limit and base in the shortest window that watches it."""
    table = np.asarray(limits.limits)
    shortest = np.isfinite(table).argmax(axis=0), np.arange(table.shape[1])
    return table[shortest], np.asarray(limits.bases)[shortest]


def _clear_events(model: Model, run: Recording) -> list[tuple[int, int]]:
    """The events that stand out from false alarms, provided that they hold most of the evidence."""
    result = detect(model, run)
    evidence = np.log(np.where(result.alarm, result.score, 1))
    spans = result.rule.spans(result.alarm, run.gaps()).tolist()
    clear = [(a, b) for a, b in spans if b - a >= SHORTEST_EVENT and evidence[a:b].max() > np.log(CLEAR)]
    return clear if sum(evidence[a:b].sum() for a, b in clear) > evidence.sum() / 2 else []


def _without_echo(statistics: list[np.ndarray], limits: list[Limits]) -> np.ndarray:
    """Which of an event's rows hold the fault. Long windows keep alarming for a while after a short one.

    Bursts are the rows that the shortest windows object to. Where they hold most of the event's excess over
    healthy, and far more of it per row, the rest is their echo.
    """
    pairs = [(np.ascontiguousarray(s.T), limit) for s, limit in zip(statistics, limits, strict=True)]
    bursts = _around(np.all([_short_alarms(*pair) for pair in pairs], axis=0))
    if 0 < bursts.sum() < len(bursts):
        inside, outside = np.min([_excess(*pair, bursts) for pair in pairs], axis=0)
        if inside > outside * max(1, CONTRAST * bursts.sum() / (~bursts).sum()):
            return bursts
    return np.ones_like(bursts)


def _short_alarms(statistics: np.ndarray, limits: Limits) -> np.ndarray:
    """(statistic, time) -> (time,)."""
    alarm = np.zeros(statistics.shape[1], bool)
    for window, limit in zip(limits.windows, np.asarray(limits.limits), strict=True):
        if window <= min(BURST_WINDOW, len(alarm)):
            watched = np.isfinite(limit)
            alarm[window - 1 :] |= (widen(statistics[watched], 1, window) > limit[watched, None]).any(axis=0)
    return alarm


def _around(marked: np.ndarray) -> np.ndarray:
    return np.convolve(marked, np.ones(2 * BURST_WINDOW + 1))[BURST_WINDOW:-BURST_WINDOW] > 0


def _excess(statistics: np.ndarray, limits: Limits, bursts: np.ndarray) -> np.ndarray:
    """The largest sum of a statistic's rise over healthy, in units of its limit's, in the bursts and outside them."""
    limit, base = (x[:, None] for x in _shortest_watch(limits))
    rise = np.minimum((statistics - base) / (limit - base), CAP)
    rise[np.isnan(rise)] = 0
    return (rise @ np.column_stack([bursts, ~bursts])).max(axis=0)
