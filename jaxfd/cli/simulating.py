"""`jaxfd simulate` and `jaxfd demo`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import jaxfd
from jaxfd.cli import terminal
from jaxfd.cli.files import Seed, check_outputs

if TYPE_CHECKING:
    from jaxfd import Recording
    from jaxfd.simulate import Fault

FIELDS = {"onset": float, "length": float, "size": float, "every": float, "channel": str}
FAULT_HELP = (
    "F1, F2, F3, F4, f1, f2, f3 or gain, with any of onset, length, size, every and channel, "
    "as in F1,size=6,onset=0.5. It may repeat."
)
TITLE = "The jaxfd demo: a simulated traction drive"
TRIALS = ("transient", "incipient")
LEGEND = "FDR and FAR: the faulty and the healthy rows that alarm. outlasts: the alarm after the fault."


def simulate(
    output: Annotated[Path, Option("--output", "-o", help="A .csv or .parquet file.")],
    seconds: Annotated[float, Option(help="The run's length, up to 3600.")] = 2.0,
    condition: Annotated[str, Option(help="steady, ramp, load-steps, braking or dynamic.")] = "steady",
    fault: Annotated[list[str] | None, Option(help=FAULT_HELP)] = None,
    seed: Seed = 0,
) -> None:
    """Simulate a traction drive's seven sensors at 10 kHz, with times and labels."""
    check_outputs([output], [], "simulated run")
    if output.suffix.lower() not in (".csv", ".parquet", ""):
        raise ValueError(f"expected a .csv or .parquet file as the output, got {output.name}")
    run = jaxfd.simulate.run(seconds, condition, [_fault(text) for text in fault or []], seed)
    _write(run, output)
    terminal.note(f"wrote {len(run):,} rows to {output}")


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write into.")] = Path("jaxfd-demo"),
    seed: Seed = 0,
) -> None:
    """Simulate a traction drive, fit, adapt, detect and isolate; print a table and write a report."""
    if output.exists() and not output.is_dir():
        raise ValueError(f"cannot write into {output}: it is not a folder")
    output.mkdir(parents=True, exist_ok=True)
    page = output / "report.html"
    files = [[output / f"{name}{end}" for end in (".csv", "-model.npz", "-faults.npz")] for name in TRIALS]
    taken = [path for path in (page, *files[0], *files[1]) if path.exists()]
    if taken and not (page.is_file() and f"<title>{TITLE}</title>".encode() in page.read_bytes()):
        raise ValueError(f"will not replace {taken[0]}, which no demo wrote: name another folder with -o")
    for kind, paths in zip(("simulated run", "model", "library"), zip(*files, strict=True), strict=True):
        check_outputs(paths, [], kind)
    import jaxfd.demo
    from jaxfd import report

    outcomes = jaxfd.demo.run(seed, terminal.note)
    terminal.note("writing the report")
    tables = [outcome.table for outcome in outcomes]
    tables[-1] = tables[-1]._replace(notes=[*tables[-1].notes, LEGEND])
    report.write([outcome.digest for outcome in outcomes], page, title=TITLE, tables=tables)
    for outcome, (recording, model, library) in zip(outcomes, files, strict=True):
        _write(outcome.result.recording, recording)
        jaxfd.save(outcome.result.model, model)
        jaxfd.save(outcome.library, library)
    for table in tables:
        print(f"\n{table.title}\n")
        terminal.table(table.header, table.rows, table.left)
        print("", *table.notes, sep="\n")
    terminal.say()
    terminal.facts({"report": page, "runs, models and libraries": output})


def _fault(text: str) -> "Fault":
    kind, *settings = (part.strip() for part in re.split("[,:]", text))
    try:
        fields: dict[str, Any] = {k: FIELDS[k](v) for k, v in (setting.split("=") for setting in settings)}
    except (KeyError, ValueError):
        raise ValueError(
            f"--fault takes a kind and any of {', '.join(FIELDS)}, such as F1,size=6,onset=0.5, got {text!r}"
        ) from None
    return jaxfd.simulate.Fault(kind, **fields)


def _write(run: "Recording", path: Path) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    from jaxfd.io.atomic import replacing

    assert run.labels is not None
    sensors = dict(zip(jaxfd.simulate.CHANNELS, run.values.T, strict=True))
    table = pa.table({"time": run.time, **sensors, "label": run.labels.astype("int8")})
    with replacing(path) as file:
        (pyarrow.parquet.write_table if path.suffix.lower() == ".parquet" else pyarrow.csv.write_csv)(
            table, file
        )
