"""Read a recording of any length in bounded memory, for fitting."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxfd.healthy import Sample
from jaxfd.recording import Recording
from jaxfd.rows import PIECE_ROWS

MOST_VALUES = 2**24
FEWEST_STRETCHES = 32  # That fill MOST_VALUES.


def sample(
    pieces: Iterable[Recording], again: Iterable[Recording] = (), fine: bool = True, most: int = MOST_VALUES
) -> tuple[Recording, int]:
    """The recording, or past `most` values, a `Sample` of evenly spread stretches; and how many rows it has.

    `again` gives the same pieces a second time, for the sample's `rest`. Stretches are short if `fine`.
    """
    cutting = most // FEWEST_STRETCHES, PIECE_ROWS if fine else most
    kept: list[Recording] = []
    rows, every, values = 0, 1, 0
    for number, stretch in enumerate(_stretches(pieces, *cutting)):
        rows += len(stretch)
        if number % every == 0:
            kept.append(stretch)
            values += stretch.values.size
        if values > most:
            kept, every = kept[::2], 2 * every
            values = sum(own.values.size for own in kept)
    run = joined(kept)
    if every == 1:
        return run, rows
    seams = list(itertools.accumulate(map(len, kept[:-1])))
    rest = (stretch for number, stretch in enumerate(_stretches(again, *cutting)) if number % every)
    fields = {field.name: getattr(run, field.name) for field in dataclasses.fields(run)}
    return Sample(**fields, seams=seams, rest=rest), rows


def _stretches(pieces: Iterable[Recording], values: int, rows: int) -> Iterator[Recording]:
    """The pieces, cut anew to at most so many values and rows."""
    held: list[Recording] = []
    room = 0
    for piece in pieces:
        while len(piece):
            room = room or max(1, min(values // piece.values.shape[1], rows))
            held.append(piece[:room])
            piece, room = piece[room:], room - len(held[-1])
            if not room:
                yield joined(held)
                held = []
    if held:
        yield joined(held)


def joined(parts: list[Recording]) -> Recording:
    """Consecutive pieces as one recording. The last knows the rate best."""
    names = [name for name in ("values", "time", "labels") if getattr(parts[0], name) is not None]
    arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return dataclasses.replace(parts[-1], previous=None, **arrays)
