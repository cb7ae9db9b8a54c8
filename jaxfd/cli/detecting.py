"""`jaxfd detect`."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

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

if TYPE_CHECKING:
    from jaxfd.stream import Update

OTHER_FORMATS = (".gz", ".html", ".json", ".mat", ".npy", ".npz", ".parquet", ".xlsx")


@reads
def detect(
    reading: Reading,
    model: ModelFile,
    files: Recordings,
    output: Annotated[Path | None, Option("--output", "-o", help="Write each row's score as CSV.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report.")] = None,
    library: Annotated[Path | None, Option(help="A library from learn-faults, to name the faults.")] = None,
    k: Annotated[int, Option("-k", help="An alarm needs k of the last n rows over the limit.")] = 1,
    n: Annotated[int, Option("-n", help="See -k.")] = 1,
    merge: Annotated[int, Option(help="Alarms at most this many valid rows apart are one event.")] = 16,
    json: Json = False,
) -> None:
    """Find the events in recordings. Rows count from 0, from the first row of each file's table.

    For standard input, a line of JSON is printed as each event begins and as it ends.
    """
    check_outputs([output], [model, *files, library], "table of scores")
    check_outputs([report], [model, *files, library, output], "report")
    if output and len(files) > 1:
        raise ValueError("--output takes the scores of one file: give one file at a time")
    if output and output.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"--output writes CSV, so its name cannot end in {output.suffix}")
    if "-" in files and len(files) > 1:
        raise ValueError("- is watched as it arrives: give it without other files")
    import jax

    from jaxfd.cli.findings import Printer
    from jaxfd.findings import Findings
    from jaxfd.report import Digest
    from jaxfd.report import write as write_report
    from jaxfd.stream import Stream

    # Each result is waited for anyway, and only so can the cache keep a stream's short steps: see `jit_brief`.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    detector, first = load_model(model), reading.span()[0]
    known = load_library(library) if library else None
    summaries, digests = [], []
    for path in files:
        stream, endless = Stream(detector, k=k, n=n, merge=merge), path == "-" and not report
        digest = Digest(detector, path, first, endless, known) if report or known else None
        findings = digest or Findings(detector, path, first, endless)
        digests += [digest] if digest and report else []
        likely_fault = digest.likely_fault if digest and known else None
        printer = Printer(findings, "live" if path == "-" else "json" if json else "text", likely_fault)
        with _scores_file(output, first) as write:
            for piece in itertools.chain(reading.pieces(path, detector), [None]):
                update = stream.flush() if piece is None else stream.push(piece)
                printer.add(update, piece)
                write(update)
        if path == "-":
            terminal.note(findings.verdict()[1])
        elif json:
            summaries.append(printer.summary())
        else:
            printer.show()
    if report:
        write_report(digests, report)
    if summaries:
        terminal.as_json(summaries[0] if len(files) == 1 else {"files": summaries})


@contextlib.contextmanager
def _scores_file(path: Path | None, first: int) -> Iterator[Callable[["Update"], None]]:
    """A function that adds an update's rows to a CSV file, which appears at `path` only once it is whole."""
    if path is None:
        yield lambda update: None
        return
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    from jaxfd.io.atomic import replacing

    def write(update: "Update") -> None:
        if len(update.score):
            rows = {"row": first + update.start + np.arange(len(update.score))}
            options = pyarrow.csv.WriteOptions(include_header=not update.start)
            pyarrow.csv.write_csv(pa.table(rows | update.columns()), file, options)

    with replacing(path) as file:
        yield write
