"""How well faults are named."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.signal import resample_poly

import jaxfd
from benchmarks.cases import data_folder
from benchmarks.quality import parse
from jaxfd import simulate
from jaxfd.isolation import Isolation, isolate, learn_faults

COLUMNS = ["case", "method", "trials", "nearest is right", "named right", "unlearned called unknown", "goal"]
INCIPIENT, TRANSIENT = ("f1", "f2", "f3"), ("F1", "F2", "F3", "F4")
# Multiples of each fault's default size.
LEARNT_SIZES, UNSEEN_SIZES = (0.5, 1, 2, 4), (0.7, 1.4, 2.8, 5.6)
LEARNT_TRANSIENTS, UNSEEN_TRANSIENTS = (1, 2, 4), (1.4, 2.8)
REPEATS = 5

HEALTHY = "SC_HLT"  # The class of the induction motor without a short.
Answers = list[tuple[str | None, Isolation]]  # Each with the true fault, or None where it was not learnt.


def incipient(method: str, features: str) -> Answers:
    """0.6 s of each fault, unlabelled. Each kind is also left out in turn, and `gain` is never learnt."""
    seeds = iter(range(1000, 2000))

    def run(kind: str, size: float) -> jaxfd.Recording:
        return simulate.run(0.8, "steady", _fault(kind, size, onset=0.2), seed=next(seeds))

    model = jaxfd.fit(simulate.run(4.0, seed=next(seeds)), method)
    examples = {kind: [run(kind, size) for size in LEARNT_SIZES] for kind in INCIPIENT}
    tests = {
        kind: [(run(kind, size).values[2000:], None) for size in UNSEEN_SIZES for _ in range(REPEATS)]
        for kind in (*INCIPIENT, "gain")
    }
    return _answers(model, examples, tests, features)


def transients(condition: str, method: str, features: str) -> Answers:
    """The strongest event on each transient that is detected, with a model adapted to the condition."""
    seeds = iter(range(2000, 3000))

    def run(kind: str, size: float) -> jaxfd.Recording:
        return simulate.run(1.0, condition, _fault(kind, size, onset=0.05, every=0.097), seed=next(seeds))

    def events(run: jaxfd.Recording) -> Iterator[tuple[np.ndarray, slice]]:
        found, strongest = jaxfd.detect(model, run).events, set()
        for start, stop in np.flatnonzero(np.diff(run.labels)).reshape(-1, 2) + 1:
            if near := [event for event in found if event.start < stop and start < event.stop]:
                strongest.add(max(near, key=lambda event: event.peak))
        return ((run.values, slice(event.start, event.stop)) for event in strongest)

    model = jaxfd.fit(simulate.run(4.0, seed=next(seeds)), method)
    if condition != "steady":
        model = jaxfd.adapt(model, simulate.run(3.0, condition, seed=next(seeds)))
    examples = {kind: [run(kind, size) for size in LEARNT_TRANSIENTS] for kind in TRANSIENT}
    tests = {
        kind: [event for size in UNSEEN_TRANSIENTS for _ in range(2) for event in events(run(kind, size))]
        for kind in TRANSIENT
    }
    return _answers(model, examples, tests, features)


def shorts(rate: int, method: str, features: str) -> Answers:
    """13 classes. Each of the five repetitions is left out in turn, from the model as from the library."""
    runs: dict[str, list[np.ndarray]] = {}
    for path in sorted((data_folder() / "induction-shorts").glob("*.csv")):
        x = jaxfd.read(path).values
        if rate != 1000:  # The resampling filter rings at both ends.
            x = resample_poly(x, rate, 1000, axis=0)[rate // 50 : -rate // 50]
        runs.setdefault(path.stem.rpartition("_")[0], []).append(x)
    answers: Answers = []
    for out in range(5):
        examples = {name: found[:out] + found[out + 1 :] for name, found in runs.items()}
        library = learn_faults(jaxfd.fit(examples[HEALTHY], method), examples, features=features)
        answers += [(name, isolate(library, found[out])) for name, found in runs.items()]
    return answers


def _fault(kind: str, size: float, **timing: float) -> simulate.Fault:
    return simulate.Fault(kind, size=size * simulate.FAULTS[kind].size, **timing)


def _answers(model: jaxfd.Model, examples: dict, tests: dict, features: str) -> Answers:
    whole, answers = learn_faults(model, examples, features=features), []
    for kind, queries in tests.items():
        rest = {name: runs for name, runs in examples.items() if name != kind}
        without = learn_faults(model, rest, features=features) if kind in examples else whole
        answers += [(None, isolate(without, x, rows=rows)) for x, rows in queries]
        answers += [(kind, isolate(whole, x, rows=rows)) for x, rows in queries if kind in examples]
    return answers


# Each case, and the shares that it should reach.
CASES: dict[str, tuple[Callable[[str, str], Answers], dict[str, float]]] = {
    "simulated f1-f3": (incipient, {"named": 0.95, "unknown": 0.9}),
    "simulated F1-F4 events, steady": (functools.partial(transients, "steady"), {}),
    "simulated F1-F4 events, dynamic": (functools.partial(transients, "dynamic"), {}),
    **{
        f"induction shorts, {rate} Hz": (functools.partial(shorts, rate), {"nearest": 0.9})
        for rate in (1000, 400, 750, 2500)
    },
}


def rows(pattern: str = "", method: str = "cfan", features: str = "all") -> Iterator[dict[str, Any]]:
    """One row for each case. `named` counts an answer of unknown as wrong, and `nearest` does not."""
    for name, (case, goals) in CASES.items():
        if not re.search(pattern, name):
            continue
        row: dict[str, Any] = {"case": name, "method": method}
        if "shorts" in name and not data_folder().is_dir():
            yield row | {"not_run": "set JAXFD_DATA to the folder of recordings"}
            continue
        answers = case(method, features)
        known = [(kind, answer) for kind, answer in answers if kind]
        unlearned = [answer.fault is None for kind, answer in answers if not kind]
        row |= {
            "trials": len(known),
            "nearest": float(np.mean([answer.nearest == kind for kind, answer in known])),
            "named": float(np.mean([_is_right(answer, kind) for kind, answer in known])),
            "unknown": float(np.mean(unlearned)) if unlearned else None,
        }
        yield row | {
            "goals": goals,
            "met": all(row[k] >= goal for k, goal in goals.items()) if goals else None,
        }


def _is_right(answer: Isolation, kind: str) -> bool:
    return answer.fault == kind or (kind == HEALTHY and not answer.faulty)


def cells(row: dict[str, Any]) -> list[str]:
    if "not_run" in row:
        return [row["case"], row["method"], f"not run: {row['not_run']}", "", "", "", ""]
    shares = ["" if row[key] is None else f"{row[key]:.1%}" for key in ("nearest", "named", "unknown")]
    goals = ", ".join(f"{key} {goal:.0%}" for key, goal in row["goals"].items())
    verdict = goals and f"{goals}: {'met' if row['met'] else 'SHORT'}"
    return [row["case"], row["method"], str(row["trials"]), *shares, verdict]


def run(patterns: list[str], methods: list[str]) -> Iterator[dict[str, Any]]:
    """A method may name the library's features, as in `fnr:features=statistics`."""
    for spec in methods:
        method, options = parse(spec)
        yield from (row | {"method": spec} for row in rows("|".join(patterns), method, **options))
