"""`jaxfd learn-faults` and `jaxfd isolate`."""

import dataclasses
import glob
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxfd
from jaxfd.cli import terminal
from jaxfd.cli.files import (
    Json,
    ModelFile,
    Reading,
    Recordings,
    check_outputs,
    load_library,
    load_model,
    reads,
)

Examples = Annotated[
    list[str],
    Argument(
        metavar="NAME=FILE...", help="Examples of faults. A name may repeat, and FILE may be a pattern."
    ),
]


@reads
def learn_faults(
    reading: Reading,
    model: ModelFile,
    examples: Examples,
    output: Annotated[Path, Option("--output", "-o", help="Where to save the library.")],
    features: Annotated[str, Option(help="all, statistics or sigmoid.")] = "all",
    json: Json = False,
) -> None:
    """Learn faults from examples, and show which of them can be told apart."""

    files = _by_name(examples)
    check_outputs([output], [model, *(path for paths in files.values() for path in paths)], "library")
    detector = load_model(model)
    runs = {name: [reading.read(path, detector) for path in paths] for name, paths in files.items()}
    library = jaxfd.learn_faults(detector, runs, features=features)
    jaxfd.save(library, output)

    named = [(name, path) for name, paths in files.items() for path in paths]
    learnt = [
        {"fault": name, "file": path, "rows": int(rows)}
        for (name, path), rows in zip(named, library.templates.rows, strict=True)
    ]
    pairs = library.isolatability()
    if json:
        terminal.as_json({"library": str(output), "examples": learnt, "pairs": [p._asdict() for p in pairs]})
        return
    terminal.table(["fault", "file", "faulty rows"], [list(e.values()) for e in learnt], left=[0, 1])
    if pairs:
        terminal.say()
        cells = [
            [p.first, p.second, f"{p.distance:.3g}", f"{p.separated:.0%}", "yes" if p.isolatable else "no"]
            for p in pairs
        ]
        terminal.table(["fault", "against", "distance", "separated", "isolatable"], cells, left=[0, 1, 4])
    terminal.say()
    terminal.facts({"saved to": output})


@reads
def isolate(
    reading: Reading,
    library: Annotated[Path, Argument(metavar="LIBRARY", help="A library from learn-faults.")],
    files: Recordings,
    events: Annotated[bool, Option("--events", help="Name each clear event, not each file.")] = False,
    json: Json = False,
) -> None:
    """Name the fault in recordings. A score above 1 means that it is unlike every example."""
    from jaxfd.findings import Findings

    known, first = load_library(library), reading.span()[0]
    summaries: list[dict[str, Any]] = []
    for path in files:
        run = reading.read(path, known.model)
        stream, findings = jaxfd.Stream(known.model), Findings(known.model, endless=True)
        updates = stream.push(run), stream.flush()
        for update, piece in zip(updates, (run, None), strict=True):
            findings.add(update, piece)
        about = {"file": path, "verdict": findings.verdict()[0]}
        if not events:
            summaries.append(about | dataclasses.asdict(jaxfd.isolate(known, run)))
            continue
        named = [
            {"start": first + event.start, "stop": first + event.stop}
            | dataclasses.asdict(jaxfd.isolate(known, run, rows=slice(event.start, event.stop)))
            for event in (ended.event for update in updates for ended in update.ended)
            if findings.false_alarms.is_clear(event)
        ]
        summaries.append(about | {"events": named})
        if not named:
            terminal.note(f"no event in {path} is clear enough to name")
    if json:
        terminal.as_json(summaries[0] if len(files) == 1 else {"files": summaries})
        return
    where = ["file", "start", "stop"] if events else ["file"]
    results = [summary | result for summary in summaries for result in summary.get("events", [{}])]
    cells = [
        [
            *(result[key] for key in where),
            result["rows"],
            f"{result['score']:.3g}",
            result["fault"] or ("unknown" if result["faulty"] else "none"),
            ", ".join(f"{name} {distance:.3g}" for name, distance in list(result["distances"].items())[:3]),
        ]
        for result in results
    ]
    header = [*where, "rows", "score", "fault", "nearest distances"]
    if cells:
        terminal.table(header, cells, left=[0, len(header) - 2, len(header) - 1])


def _by_name(examples: list[str]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for example in examples:
        name, _, pattern = example.partition("=")
        if not (name and pattern):
            raise ValueError(f"an example is NAME=FILE, such as bearing=run.csv, got {example!r}")
        matches = [] if Path(pattern).exists() else sorted(glob.glob(pattern))
        files.setdefault(name, []).extend(matches or [pattern])
    return files
