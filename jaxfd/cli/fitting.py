"""`jaxfd fit` and `jaxfd adapt`."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import jaxfd
from jaxfd.cli import terminal
from jaxfd.cli.files import Json, ModelFile, Reading, Recordings, Seed, check_outputs, load_model, reads

if TYPE_CHECKING:
    from jaxfd import Model, Recording

Output = Annotated[Path, Option("--output", "-o", help="Where to save the model.")]


@reads
def fit(
    reading: Reading,
    files: Recordings,
    output: Output,
    method: Annotated[str, Option(help="cfan, linear, cfan-paper, vae, fnr, deep-pca or pca.")] = "cfan",
    far: Annotated[float, Option(help="The share of healthy rows that may alarm.")] = 0.01,
    option: Annotated[list[str] | None, Option(help="An option of the method, as NAME=VALUE.")] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn what a healthy machine looks like. Each file is a separate run."""
    from jaxfd.methods.base import configure

    check_outputs([output], files)
    options = dict(map(_option, option or []))
    configure(method, options)
    runs = _healthy(reading, files, method)
    with terminal.progress("fitting") as progress:
        model = jaxfd.fit(runs, method, far, seed, progress=progress, **options)
    _save(model, output, runs[0], json)


@reads
def adapt(
    reading: Reading, model: ModelFile, files: Recordings, output: Output, seed: Seed = 0, json: Json = False
) -> None:
    """Extend a model to a new operating condition, from healthy rows of that condition."""
    check_outputs([output], [model, *files])
    source = load_model(model)
    runs = _healthy(reading, files, source.method, source)
    with terminal.progress("adapting") as progress:
        adapted = jaxfd.adapt(source, runs, seed, progress=progress)
    _save(adapted, output, runs[0], json)


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--option takes NAME=VALUE, such as lags=16, got {text!r}")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value


def _healthy(
    reading: Reading, files: list[str], method: str, model: "Model | None" = None
) -> list["Recording"]:
    from jaxfd.io.sample import sample

    def again(path: str) -> Iterator["Recording"]:
        if Path(path).is_file() and path != "-":
            terminal.note(f"{path}: reading it again, to fit the coefficients to all its rows")
            yield from reading.pieces(path, model)

    runs = []
    for path in files:
        # The filters of fnr reach over thousands of rows.
        run, rows = sample(reading.pieces(path, model), again(path), fine=method != "fnr")
        if len(run) < rows:
            terminal.note(f"{path}: keeping {len(run):,} of its {rows:,} rows, in evenly spread stretches")
        if run.labels is not None and (faulty := run.labels.sum()):
            terminal.note(f"{path}: leaving out {faulty:,} rows that are labelled faulty")
        runs.append(run)
    return runs


def _save(model: "Model", output: Path, run: "Recording", json: bool) -> None:
    jaxfd.save(model, output)
    if json:
        about = {"method": model.method, "channels": model.channels, "ignored": dict(run.ignored)}
        rates = {"rate": float(model.rate), "far": model.far, "supported_far": model.supported_far}
        terminal.as_json({"model": str(output), **about, **rates, "summary": model.describe()})
        return
    from jaxfd.recording import listing

    unused = listing([f"{name} ({why})" for name, why in run.ignored.items()])
    terminal.facts(model.describe() | ({"columns not used": unused} if unused else {}) | {"saved to": output})
