"""The whole of jaxfd on the simulated drive: fit, adapt, detect, locate and isolate."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxfd import api, metrics, simulate
from jaxfd.events import Detection, Event
from jaxfd.isolation import Library, learn_faults
from jaxfd.model import Model
from jaxfd.recording import Recording
from jaxfd.report import Digest, Table
from jaxfd.simulate import FAULTS, RATE, Fault

HEALTHY_SECONDS = 10.0
EXAMPLE_SIZES = (0.8, 1.25, 2.0)  # The library never sees a fault at the size that it is asked to name.
HEADER = ["fault", "size", "FDR", "delay", "outlasts", "named as", "channels"]


class Trial(NamedTuple):
    """Each of `faults` acts `repeats` times, with `apart` seconds from one onset to the next."""

    name: str
    condition: str
    faults: tuple[Fault, ...]
    repeats: int
    apart: float

    @property
    def seconds(self) -> float:
        return (len(self.faults) * self.repeats + 1) * self.apart

    def schedule(self) -> list[Fault]:
        """The healthy start lets the windows fill."""
        turns = enumerate(self.faults * self.repeats)
        return [dataclasses.replace(fault, onset=(turn + 0.8) * self.apart) for turn, fault in turns]


# The simulator's default sizes, but for F4 and f1, which at theirs hardly show.
TRANSIENT = Trial(
    "Transient faults, dynamic running",
    "dynamic",
    (Fault("F1", size=10), Fault("F2", size=5), Fault("F3", size=20), Fault("F4", size=0.2)),
    repeats=3,
    apart=0.3173,
)
INCIPIENT = Trial(
    "Incipient faults, steady running",
    "steady",
    (Fault("f1", length=1, size=0.2), Fault("f2", length=1, size=2), Fault("f3", length=1, size=10)),
    repeats=1,
    apart=2.0,
)


class Outcome(NamedTuple):
    library: Library
    result: Detection
    digest: Digest
    table: Table


def run(seed: int = 0, say: Callable[[str], None] = lambda step: None) -> list[Outcome]:
    """Both trials. `say` is told of each step as it starts. Every run has its own noise and phases."""
    if not 0 <= seed < 2**32:
        raise ValueError(f"expected a whole number from 0 to 2**32 - 1 as the seed, got {seed!r}")
    seeds = (n % 2**32 for n in itertools.count(1000 * seed))
    say(f"simulating {HEALTHY_SECONDS:g} s of steady and of dynamic running")
    steady, dynamic = (
        simulate.run(HEALTHY_SECONDS, name, seed=next(seeds)) for name in ("steady", "dynamic")
    )
    say("fitting on the steady run")
    source = api.fit(steady, seed=seed)
    say("adapting to the dynamic run")
    adapted = api.adapt(source, dynamic, seed)
    say("detecting and naming transient faults")
    transient = _outcome(TRANSIENT, {"before adapt": source, "after": adapted}, seeds)
    say("fitting fnr on the steady run, then detecting and naming incipient faults")
    return [transient, _outcome(INCIPIENT, {"": api.fit(steady, "fnr", seed=seed)}, seeds)]


def _outcome(trial: Trial, models: dict[str, Model], seeds: Iterator[int]) -> Outcome:
    """The false-alarm rate of each of the models, and what the last one makes of the faults."""
    *_, model = models.values()
    fresh = simulate.run(HEALTHY_SECONDS, trial.condition, seed=next(seeds))
    rates = [
        f"{metrics.false_alarm_rate(np.zeros(len(fresh)), api.detect(each, fresh).score):.2%} {when}".strip()
        for when, each in models.items()
    ]
    library = learn_faults(model, {fault.kind: _examples(trial, fault, seeds) for fault in trial.faults})
    result = api.detect(model, simulate.run(trial.seconds, trial.condition, trial.schedule(), next(seeds)))
    digest = Digest.of(result, trial.name, library)
    acting = simulate.labels(trial.seconds, trial.schedule()).reshape(-1, trial.repeats, len(trial.faults))
    rows = [_row(fault, acting[..., i], result, digest) for i, fault in enumerate(trial.faults)]
    notes = [
        f"FAR on {HEALTHY_SECONDS:g} s of fresh healthy running: {', '.join(rates)} ({model.far:.0%} asked)."
    ]
    if model.delay:
        notes.append(f"The delay includes the {_span(model.delay)} that {model.method} looks ahead.")
    title = f"{trial.name}: {model.method}"
    return Outcome(library, result, digest, Table(title, HEADER, rows, (0, 5, 6), notes))


def _examples(trial: Trial, fault: Fault, seeds: Iterator[int]) -> list[Recording]:
    assert fault.size is not None
    every = None if fault.length else trial.apart / 2
    faults = (dataclasses.replace(fault, onset=0.5, every=every, size=k * fault.size) for k in EXAMPLE_SIZES)
    return [simulate.run(1.5, trial.condition, each, next(seeds)) for each in faults]


def _row(fault: Fault, acting: np.ndarray, result: Detection, digest: Digest) -> list[str]:
    """`acting`, (time, repeat), marks the rows of each time that the fault acts."""
    labels, kind = acting.any(axis=1), FAULTS[fault.kind]
    delays = metrics.delays(labels, result.score) + result.model.delay
    # The largest event that stands out during each repeat.
    clear = digest.shown() if digest.standing_out else []
    events = [e for rows in acting.T for e in [e for e in clear if rows[e.start : e.stop].any()][:1]]
    size = f"{fault.size:.0%}" if kind.unit == "share" else f"{fault.size:g} {kind.unit[0]}"
    return [
        f"{fault.kind} {kind.description}",
        size,
        f"{metrics.detection_rate(labels, result.score):.1%}",
        "missed" if np.isnan(delays).any() else _span(delays.mean()),
        _span(metrics.overhangs(labels, result.score).mean()),
        _tally([digest.likely_fault(event) or "" for event in events], acting.shape[1]),
        _tally([_channels(event) for event in events], acting.shape[1]),
    ]


def _channels(event: Event) -> str:
    return " ".join(sorted(event.channels)) if len(event.channels) <= 3 else "several"


def _span(rows: float) -> str:
    return f"{1000 * rows / RATE:.1f} ms"


def _tally(answers: list[str], repeats: int) -> str:
    """The answer for most of the repeats, and how often it was given."""
    for answer, times in collections.Counter(answers).most_common(1):
        if 2 * times <= len(answers):
            return "varies"
        return f"{answer} ({times}/{repeats})" if repeats > 1 else answer
    return "no clear event"
