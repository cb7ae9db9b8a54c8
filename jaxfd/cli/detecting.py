"""`jaxfd detect`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import jaxfd
from jaxfd.cli import terminal
from jaxfd.cli.files import Json, ModelFile, Reading, Recordings, check_outputs, reads

SHOWN = 20


@reads
def detect(
    reading: Reading,
    model: ModelFile,
    files: Recordings,
    output: Annotated[Path | None, Option("--output", "-o", help="Write each row's score as CSV.")] = None,
    k: Annotated[int, Option("-k", help="An alarm needs k of the last n rows over the limit.")] = 1,
    n: Annotated[int, Option("-n", help="See -k.")] = 1,
    merge: Annotated[int, Option(help="Alarms at most this many rows apart are one event.")] = 16,
    json: Json = False,
) -> None:
    """Find the events in recordings. Rows count from 0, from the first row of each file's table."""
    check_outputs([output], [model, *files])
    if output and len(files) > 1:
        raise ValueError("--output takes the scores of one file: give one file at a time")
    detector, first = jaxfd.load(model), reading.span()[0]
    summaries = []
    for path in files:
        result = jaxfd.detect(detector, reading.read(path, detector), k=k, n=n, merge=merge)
        events = [dataclasses.replace(e, start=e.start + first, stop=e.stop + first) for e in result.events]
        summaries.append(
            {
                "file": path,
                "channels": detector.channels,
                "rows": len(result.score),
                "valid": int(result.valid.sum()),
                "missing": result.missing,
                "alarms": int(result.alarm.sum()),
                "events": [dataclasses.asdict(event) for event in events],
            }
        )
        if output:
            import numpy as np
            import pyarrow as pa
            import pyarrow.csv

            from jaxfd.io.atomic import replacing

            with replacing(output) as file:
                rows = {"row": first + np.arange(len(result.score))}
                pyarrow.csv.write_csv(pa.table(rows | result.columns()), file)
        if not json:
            _print(summaries[-1], detector.far)
    if json:
        terminal.as_json(summaries[0] if len(files) == 1 else {"files": summaries})


def _print(summary: dict[str, Any], far: float) -> None:
    events = summary["events"]
    share = summary["alarms"] / max(summary["valid"], 1)
    terminal.facts(
        {
            "file": summary["file"],
            "channels": ", ".join(summary["channels"]),
            "rows": "{rows:,}, of which {valid:,} judged and {missing:,} with missing values".format(
                **summary
            ),
            "alarms": f"{summary['alarms']:,} rows ({share:.1%}; up to {100 * far:.3g}% is usual when healthy)",
            "events": f"{len(events):,}" + (f"; the {SHOWN} largest follow" if len(events) > SHOWN else ""),
        }
    )
    largest = sorted(events, key=lambda e: (e["stop"] - e["start"]) * e["peak"])[-SHOWN:]
    rows = [
        [
            e["start"],
            e["stop"],
            e["stop"] - e["start"],
            "" if e["start_time"] is None else f"{e['start_time']:.4f}",
            f"{e['peak']:.3g}",
            ", ".join(e["channels"]),
        ]
        for e in sorted(largest, key=lambda e: e["start"])
    ]
    if rows:
        terminal.say()
        terminal.table(["start", "stop", "rows", "time, s", "peak", "channels"], rows, left=[5])
    terminal.say()
