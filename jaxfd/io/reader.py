"""Read a recording from a file, whole or in pieces."""

import codecs
import contextlib
import functools
import gzip
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfd.io.atomic import check_path
from jaxfd.recording import Recording, sampling

if TYPE_CHECKING:
    from jaxfd.io.table import Options, Table


def read(
    path: str | os.PathLike[str],
    channels: Sequence[str] | None = None,
    *,
    time: str | None = None,
    label: str | None = None,
    healthy: str | float | None = None,
    group: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    day_first: bool | None = None,
    transpose: bool | None = None,
) -> Recording:
    """Read delimited text, Parquet, NumPy, MATLAB, TDMS, MDF, COMTRADE or Excel; "-" is standard input.

    channels:  the columns to take, by name, or by number from 1 where they have none. By default, every
               column of numbers that is not a time, a counter or a label.
    time:      the column of times, if it is not found by itself.
    label:     the column that marks faulty rows. By default, one called "label".
    healthy:   the label of healthy rows. By default zero, or a word such as "normal".
    group:     the sheet, channel group or variable, in a file with several. By default, the largest.
    encoding:  of a text file.
    decimal:   "." or ",", for a text file whose numbers leave it open.
    day_first: whether 01/02/2027 is in February, for dates that leave it open.
    transpose: whether a table without names has one row for each channel.

    A cell that is not a number becomes NaN, and the first unusual one is named in a warning.
    """
    roles = {"time": time, "label": label, "healthy": healthy, "group": group, "transpose": transpose}
    pieces = read_pieces(path, channels, encoding=encoding, decimal=decimal, day_first=day_first, **roles)
    run = next(pieces)
    arrays = {name: x for name in ("values", "time", "labels") if (x := getattr(run, name)) is not None}
    rows = first = len(run)
    # Memory that is never written costs nothing, so a generous guess saves growing, and holding every piece.
    guess = 0 if path == "-" else os.path.getsize(path) // (4 * run.values.shape[1] + 4)
    for run in pieces:
        for name, held in arrays.items():
            if rows + len(run) > len(held):
                arrays[name] = np.empty((max(guess, 2 * (rows + len(run))), *held.shape[1:]), held.dtype)
                arrays[name][:rows] = held[:rows]
            arrays[name][rows : rows + len(run)] = getattr(run, name)
        rows += len(run)
    if rows > first:
        for held in arrays.values():
            held.resize((rows, *held.shape[1:]), refcheck=False)
    run = replace(run, previous=None, **arrays)
    if run.rate is None and run.time is not None:
        run.rate, run.max_step = sampling(run.time)
    return run


def read_pieces(
    path: str | os.PathLike[str], channels: Sequence[str] | None = None, **options: Any
) -> Iterator[Recording]:
    """The rows of `read`, with the same options, in consecutive pieces.

    Delimited text and Parquet take bounded memory, and rows on standard input are yielded as they arrive.
    A piece's `gaps()` holds 0 if there is a gap between it and the piece before.
    """
    from jaxfd.io import formats
    from jaxfd.io.columns import recordings
    from jaxfd.io.table import Options

    check_path(path)
    settings = Options([channels] if isinstance(channels, str) else channels, **options)
    if channels is not None and not len(channels):
        raise ValueError("no channels are asked for: name some, or leave `channels` out to take them all")
    asked = [settings.time, settings.label, *(() if settings.channels is None else settings.channels)]
    if odd := [name for name in asked if not isinstance(name, str | None)]:
        raise ValueError(f'columns go by name, or by a number from "1" if they have none: got {odd[0]!r}')
    if settings.group is not None and formats.opener(Path(path)) is None:
        raise ValueError(f"a text file has no groups to take {settings.group!r} from")
    if settings.decimal not in (None, ".", ","):
        raise ValueError(f"decimal is '.' or ',', got {settings.decimal!r}")
    try:
        codecs.lookup(settings.encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {settings.encoding!r}: try cp1252 or utf-16") from None
    source = "standard input" if path == "-" else os.fspath(path)
    try:
        with contextlib.ExitStack() as stack:
            for piece in recordings(_open(path, source, settings, stack), settings):
                if not len(piece):
                    raise ValueError("the table has no rows")
                yield piece
    except UnicodeError:
        raise ValueError(
            f"{source} is not {settings.encoding} text: set encoding (Windows often uses cp1252 or utf-16), "
            "or give it its format's extension if it is not text"
        ) from None
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{source}: {' '.join(str(error).splitlines())}") from None


def _open(
    path: str | os.PathLike[str], source: str, options: "Options", stack: contextlib.ExitStack
) -> "Table":
    from jaxfd.io import formats, text

    if path == "-":
        chunks = iter(functools.partial(sys.stdin.buffer.read1, text.BLOCK), b"")  # type: ignore[union-attr]
        return text.open_text(chunks, source, options, live=True)
    suffix = Path(path).suffix.lower()
    # Opened whatever the format, so that a missing or forbidden file is always an OSError.
    file = stack.enter_context(gzip.open(path) if suffix == ".gz" else open(path, "rb"))  # noqa: SIM115
    if opener := formats.opener(Path(path)):
        return opener(Path(path), options)
    return text.open_text(iter(functools.partial(file.read, text.BLOCK), b""), source, options)
