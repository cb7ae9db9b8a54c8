"""Learn faults from examples, and name the fault in a recording."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxfd import inputs
from jaxfd.isolation._library import Library, build
from jaxfd.isolation._rows import FaultRows, fault_rows, outputs, signal_stage
from jaxfd.isolation._signature import signature
from jaxfd.isolation._whitening import whitening
from jaxfd.model import Model

FEATURES = ("all", "statistics", "sigmoid")
MAX_CHANNELS = 128
MAX_EXAMPLES = 512
MAX_SIZE = 4096  # Learning compares every pair of examples, at a cost that is cubic in the channels.
FEWEST_ROWS = 8


@dataclasses.dataclass(frozen=True)
class Isolation:
    """What a recording's fault looks like.

    nearest:   the fault with the nearest template.
    fault:     that name, or None where the recording is not `faulty` or is unlike that fault's templates (eq 47).
    distances: to each fault's nearest template, nearest first. Runs of the same fault are about 1 apart.
    score:     the distance over its threshold: above 1 the fault is unknown.
    rows:      how many rows were compared.
    faulty:    whether it shows a fault at all. Rows that are given or labelled are taken to.
    """

    nearest: str
    fault: str | None
    distances: dict[str, float]
    score: float
    rows: int
    faulty: bool = True


def learn_faults(model: Model, faults: Mapping[str, Any], *, features: str = "all") -> Library:
    """Make a template of each example. `faults` maps a name to one recording or a list of them.

    An example's fault is in its labelled rows. Without labels it is in the model's clear events, or else in all
    rows. `features="statistics"` compares the detector's statistics alone, and "sigmoid" maps them by eq 41.
    """
    inputs.check_model(model)
    if features not in FEATURES:
        raise ValueError(f"features must be one of {', '.join(FEATURES)}, got {features!r}")
    if not isinstance(faults, Mapping) or not faults:
        raise ValueError("expected faults as {name: [recording, ...]}, with at least one name")
    examples = []
    for kind, (name, given) in enumerate(faults.items()):
        if not isinstance(name, str) or not name:
            raise ValueError(f"a fault's name must be a string that is not empty, got {name!r}")
        if isinstance(given, list | tuple) and not given:
            raise ValueError(f"expected at least one example of {name!r}, got none")
        try:
            runs = inputs.healthy_runs(given, model)
        except ValueError as error:
            raise ValueError(f"in the examples of {name!r}: {error}") from None
        examples += [(kind, f"example {i + 1} of {name!r}", run) for i, run in enumerate(runs)]
    d, n = len(model.channels), len(examples)
    if d > MAX_CHANNELS or n > MAX_EXAMPLES or d * n > MAX_SIZE:
        raise ValueError(
            f"a library takes at most {MAX_CHANNELS} channels, {MAX_EXAMPLES} examples and {MAX_SIZE:,} of the two "
            f"multiplied, got {d} channels and {n} examples: leave some out"
        )

    kinds, titles, recordings = zip(*examples, strict=True)
    whiten = dataclasses.replace(model.locators[-1], keeps_input=True)
    found = [fault_rows(model, whiten, run) for run in recordings]
    for title, fault in zip(titles, found, strict=True):
        _check_rows(title, int(np.sum(fault.chosen & ~np.isnan(fault.ratios.sum(axis=1)))), FEWEST_ROWS)
    if not whiten.memory:  # The method does not predict rows from earlier ones.
        whiten = whitening([fault.signals[:, d:] for fault in found], [fault.chosen for fault in found])
        for i, run in enumerate(recordings):
            (signals,) = outputs([signal_stage(model, whiten)], model, run, 0, len(run))
            found[i] = found[i]._replace(signals=signals)
    rows = [_features(fault, features) for fault in found]
    for title, x in zip(titles, rows, strict=True):
        _check_rows(title, len(x), FEWEST_ROWS // 2)
    return build(model, tuple(faults), features, whiten, np.array(kinds), rows)


def isolate(library: Library, x: Any, *, rows: slice | None = None) -> Isolation:
    """Name the fault in a recording. Its rows are found as in `learn_faults`.

    For one event, give the whole recording and `rows=slice(event.start, event.stop)`. The rows around it are its
    context, and the cost does not depend on the recording's length.
    """
    check_library(library)
    model = library.model
    run = inputs.for_model(model, x)
    event = None if rows is None else _span(rows, len(run))
    fault = fault_rows(model, library.whiten, run, event)
    features = _features(fault, library.features)
    _check_rows("the recording", len(features), 1)

    query = signature(features, len(model.channels))
    distances, limits = library.match(query)
    order = np.argsort(distances)
    nearest: dict[str, float] = {}
    for example in order:
        nearest.setdefault(library.names[library.kinds[example]], float(distances[example]))
    kind = library.kinds[order[0]]
    score = float((distances / limits)[library.kinds == kind].min())
    name, shown = library.names[kind], fault.evident or library.telltales[kind].shows(query)
    return Isolation(name, name if shown and score <= 1 else None, nearest, score, len(features), shown)


def check_library(library: Any) -> None:
    if not isinstance(library, Library):
        raise ValueError(
            f"expected a library from jaxfd.learn_faults or jaxfd.load, got {type(library).__name__}"
        )


def _span(rows: Any, length: int) -> tuple[int, int]:
    with contextlib.suppress(AttributeError, TypeError):
        start, stop, step = rows.indices(length)
        if start < stop and step == 1:
            return start, stop
    raise ValueError(f"rows must be a slice(start, stop) within the {length:,} rows given, got {rows!r}")


def _features(fault: FaultRows, features: str) -> np.ndarray:
    """The whitened signal, the signal and the mapped statistics, in the fault's rows that can be judged."""
    mapped = 1 / (1 + np.exp(-fault.ratios)) if features == "sigmoid" else np.log1p(fault.ratios)
    signals, mapped = (_known(part, fault.chosen) for part in (fault.signals, mapped))
    # A detector with long edges judges fewer rows than the filter does. Repeating them keeps their moments.
    rows = len(signals) if len(mapped) else 0
    return np.hstack([signals[:rows], np.resize(mapped, (rows, mapped.shape[1]))])


def _known(x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    usable = chosen & np.isfinite(x @ np.ones(x.shape[1], x.dtype))
    return x if usable.all() else x.compress(usable, axis=0)


def _check_rows(title: str, rows: int, needed: int) -> None:
    if rows < needed:
        raise ValueError(
            f"{title} has {rows} faulty rows that can be judged, and needs {needed}: give a longer one, "
            "with some rows before the fault"
        )
