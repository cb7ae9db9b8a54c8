"""The options with which every command reads recordings, and the check on where it writes."""

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from jaxfd.isolation import Library
    from jaxfd.model import Model
    from jaxfd.recording import Recording

Recordings = Annotated[list[str], Argument(metavar="FILE...", help="Recordings; - is standard input.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model from fit or adapt.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
Seed = Annotated[int, Option(help="Seeds the random numbers.")]

# What shows that a command wrote a file, so that it may be replaced. NumPy stores a manifest's text in UTF-32.
MARKS = {
    "model": '"kind": "model"'.encode("utf-32-le"),
    "library": '"kind": "library"'.encode("utf-32-le"),
    "table of scores": rb'^"row",.*"score"',
    "report": rb"Made by jaxfd",
    "simulated run": rb'^"time","i_sa",|(?s:^PAR1.*i_sa)',
}


@dataclasses.dataclass(frozen=True)
class Reading:
    channels: Annotated[str | None, Option(help="Columns to take, as a,b,c. Default: every sensor.")] = None
    rows: Annotated[str | None, Option(help="Rows to take from each file, as START:STOP, from 0.")] = None
    time: Annotated[str | None, Option(help="The column of times.")] = None
    label: Annotated[str | None, Option(help="The column that marks faulty rows.")] = None
    healthy: Annotated[str | None, Option(help="The label of healthy rows.")] = None
    group: Annotated[str | None, Option(help="The sheet, channel group or variable.")] = None
    encoding: Annotated[str, Option(help="Of a text file.")] = "utf-8"
    decimal: Annotated[str | None, Option(help="The decimal mark, where it is in doubt.")] = None
    day_first: Annotated[bool | None, Option("--day-first/--month-first", help="For dates in doubt.")] = None
    transpose: Annotated[bool | None, Option(help="Whether the file has one row for each channel.")] = None

    def options(self, model: "Model | None" = None) -> dict[str, Any]:
        """The keywords for `read`. A model's named channels are the default."""
        channels = list(model.channels) if model is not None and model.named else None
        if self.channels is not None:
            channels = self.channels.split(",")
        return {name: value for name, value in vars(self).items() if name != "rows"} | {"channels": channels}

    def _renaming(self, model: "Model | None") -> tuple[str, ...] | None:
        """The model's names, where `--channels` calls its channels by others, in its order."""
        from jaxfd.recording import fold, listing

        if model is None or not model.named or self.channels is None:
            return None
        given, own = ([fold(name) for name in names] for names in (self.channels.split(","), model.channels))
        if set(own) <= set(given):
            return None
        if len(given) != len(own) or any(a != b and a in own for a, b in zip(given, own, strict=True)):
            raise ValueError(
                f"--channels needs a column for each of {listing(model.channels, 60)}, in that order, "
                f"got {self.channels}"
            )
        return model.channels

    def span(self) -> tuple[int, int | None]:
        start, colon, stop = (part.strip() for part in (self.rows or ":").partition(":"))
        if not colon or not all(part.isdecimal() for part in (start, stop) if part):
            raise ValueError(f"--rows takes START:STOP, such as 0:1500 or 2000:, got {self.rows!r}")
        return int(start or 0), int(stop) if stop else None

    def pieces(self, path: str, model: "Model | None" = None) -> Iterator["Recording"]:
        """The rows that `--rows` takes, in pieces. Nothing after them is read."""
        from jaxfd.io.reader import read_pieces

        (start, stop), seen, taken = self.span(), 0, 0
        names = self._renaming(model)
        for piece in read_pieces(path, **self.options(model)):
            piece = piece if names is None else dataclasses.replace(piece, channels=names)
            part = piece[max(start - seen, 0) : None if stop is None else stop - seen]
            seen, taken = seen + len(piece), taken + len(part)
            if len(part):
                yield part
            if stop is not None and seen >= stop:
                break
        if not taken:
            raise ValueError(f"--rows {self.rows} takes none of the {seen:,} rows read from {path}")

    def read(self, path: str, model: "Model | None" = None) -> "Recording":
        from jaxfd.io.sample import joined

        return joined(list(self.pieces(path, model)))


def reads(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the fields of `Reading` as options, in place of its parameter `reading`."""
    shared = inspect.signature(Reading).parameters
    own = [p for name, p in inspect.signature(command).parameters.items() if name != "reading"]

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        command(reading=Reading(**{name: given.pop(name) for name in shared}), **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapped


def load_model(path: Path) -> "Model":
    from jaxfd.io import model_file

    return model_file.load(path)


def load_library(path: Path) -> "Library":
    from jaxfd.io import library_file

    return library_file.load(path)


def check_outputs(
    outputs: Iterable[Path | None], inputs: Sequence[str | Path | None], kind: str = "model"
) -> None:
    """Refuse, before any work is done, to write where we cannot, over an input, or over a file of another `kind`.

    `-o *.csv`, with the output's name forgotten, must lose no recording.
    """
    for output in filter(None, outputs):
        if output.is_dir():
            raise ValueError(f"cannot write {output}: it is a folder")
        if not output.resolve().parent.is_dir():
            raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
        for path in (path for path in inputs if path and path != "-"):
            both_exist = output.exists() and os.path.exists(path)
            if output.samefile(path) if both_exist else output.resolve() == Path(path).resolve():
                raise ValueError(f"will not write {output}: this command also uses it as {path}")
        if output.is_file() and not os.access(output, os.W_OK):
            raise ValueError(f"cannot write {output}: it is read-only")
        if output.is_file() and (ends := _ends(output)) and not re.search(MARKS[kind], ends):
            raise ValueError(
                f"will not replace {output}, which looks like a recording or other work and not a jaxfd {kind}: "
                "name another file, or delete this one first"
            )


def _ends(path: Path, size: int = 8192) -> bytes:
    """The file's first and last bytes. Parquet names its columns at the end."""
    with path.open("rb") as file:
        start = file.read(size)
        file.seek(max(len(start), path.stat().st_size - size))
        return start + file.read()
