"""What a model sees in each row, and which rows of a run show its fault."""

from typing import NamedTuple

import jax
import numpy as np

from jaxfd import blocks, inputs, wide
from jaxfd.api import detect
from jaxfd.events import Event
from jaxfd.findings import FalseAlarms
from jaxfd.fusion import ONE_THREAD
from jaxfd.model import Model
from jaxfd.recording import Recording
from jaxfd.stages import Limits, Predict, Stage, chain
from jaxfd.stages.base import conditions
from jaxfd.stages.limits import widen

SHORT = 512  # rows
BURST_WINDOW = 8
CONTRAST = 8.0
CAP = 4.0  # In limits: one wild row must not outweigh a lasting fault.


class Detector(NamedTuple):
    """`statistics` takes centred rows and gives what `limits` judges."""

    statistics: Stage
    limits: Limits


def detectors(model: Model) -> list[Detector]:
    """One for each condition that the model was fitted or adapted to."""
    found = []
    for condition in conditions(model.pipeline):
        *statistics, limits = condition.stages
        if not isinstance(limits, Limits):
            raise ValueError(f"isolation needs a detector that ends in Limits, got {type(limits).__name__}")
        found.append(Detector(chain(*statistics), limits))
    return found


def outputs(stages: list[Stage], model: Model, run: Recording, start: int, stop: int) -> list[np.ndarray]:
    """Each stage's output for these rows, which reads only as much of the run as they depend on."""
    first, delay = max(start - max(stage.memory for stage in stages), 0), max(stage.delay for stage in stages)
    (values, inserted), centre = inputs.unbroken(run[first : stop + delay]), np.asarray(model.centre)
    if len(values) + delay <= SHORT:
        results = _sweep_short(stages, values, centre)
    else:
        results = [blocks.sweep_host(stage, values, centre) for stage in stages]
    return [
        (np.delete(y, inserted, axis=0) if len(inserted) else y)[start - first : stop - first]
        for y in results
    ]


def _sweep_short(stages: list[Stage], x: np.ndarray, centre: np.ndarray) -> list[np.ndarray]:
    """`blocks.sweep_host` for the few rows of an event: one small block, and one dispatch for all the stages."""
    block = np.full((SHORT, x.shape[1]), np.nan, np.float32)
    blocks.subtract(x, centre, block[: len(x)])
    return [
        np.asarray(y)[s.delay : s.delay + len(x)]
        for s, y in zip(stages, _call_each(stages, block), strict=True)
    ]


@jax.jit(compiler_options=wide.OPTIONS | ONE_THREAD)
def _call_each(stages: list[Stage], block: jax.Array) -> list[jax.Array]:
    return [stage(block) for stage in stages]


def signal_stage(model: Model, whiten: Predict) -> Stage:
    """From centred rows to the whitened signal, and beside it the scaled one."""
    return chain(model.pipeline.stages[0], whiten)


class FaultRows(NamedTuple):
    """`chosen`, (time,), marks the fault among the rows of `signals`, from `signal_stage`, and of `ratios`, eq 40.

    `evident` says that the caller, the labels or the model's alarms show that there is a fault.
    """

    signals: np.ndarray
    ratios: np.ndarray
    chosen: np.ndarray
    evident: bool


def fault_rows(
    model: Model, whiten: Predict, run: Recording, event: tuple[int, int] | None = None
) -> FaultRows:
    """The rows of the event; else the labelled rows; else those of the clear events; else all."""
    start, stop = event or (0, len(run))
    found = detectors(model)
    stages = [signal_stage(model, whiten), *(detector.statistics for detector in found)]
    signals, *statistics = outputs(stages, model, run, start, stop)
    limits = [detector.limits for detector in found]
    ratios = np.hstack([s / _shortest_watch(limit)[0] for s, limit in zip(statistics, limits, strict=True)])
    if not event and run.labels is not None and np.any(run.labels):
        return FaultRows(signals, ratios, np.asarray(run.labels, bool), True)
    spans, evident = ([(0, stop - start)], True) if event else _clear_events(model, run)
    chosen = np.full(stop - start, not spans)
    for a, b in spans:
        chosen[a:b] = _without_echo([s[a:b] for s in statistics], limits)
    return FaultRows(signals, ratios, chosen, evident)


def _shortest_watch(limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Each statistic's limit and base in the shortest window that watches it."""
    table = np.asarray(limits.limits)
    shortest = np.isfinite(table).argmax(axis=0), np.arange(table.shape[1])
    return table[shortest], np.asarray(limits.bases)[shortest]


def _clear_events(model: Model, run: Recording) -> tuple[list[tuple[int, int]], bool]:
    """The clear events if they hold most of the evidence, and whether there is more than false alarms explain."""
    result = detect(model, run)
    usual = FalseAlarms(model, int(result.valid.sum()))
    spans = result.spans.tolist()
    events = (Event(a, b, None, None, float(np.fmax.reduce(result.score[a:b]))) for a, b in spans)
    clear = [(event.start, event.stop) for event in events if usual.is_clear(event)]
    evidence = np.log(np.where(result.alarm, result.score, 1))
    most = sum(evidence[a:b].sum() for a, b in clear) > evidence.sum() / 2
    return clear if most else [], bool(clear or result.alarm.sum() > usual.most_alarms)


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
    alarm, means, narrower = np.zeros(statistics.shape[1], bool), statistics, 1
    for window, limit in zip(limits.windows, np.asarray(limits.limits), strict=True):
        if window > min(BURST_WINDOW, len(alarm)):
            break
        means, narrower = widen(means, narrower, window), window
        alarm[window - 1 :] |= (means > limit[:, None]).any(axis=0)
    return alarm


def _around(marked: np.ndarray) -> np.ndarray:
    return np.convolve(marked, np.ones(2 * BURST_WINDOW + 1))[BURST_WINDOW:-BURST_WINDOW] > 0


def _excess(statistics: np.ndarray, limits: Limits, bursts: np.ndarray) -> np.ndarray:
    """The largest sum of a statistic's rise over healthy, in units of its limit's, in the bursts and outside them."""
    limit, base = (x[:, None] for x in _shortest_watch(limits))
    rise = np.minimum((statistics - base) / (limit - base), CAP)
    rise[np.isnan(rise)] = 0
    return (rise @ np.column_stack([bursts, ~bursts])).max(axis=0)
