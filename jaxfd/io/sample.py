"""Read a recording of any length in bounded memory, for fitting."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxfd.recording import Recording

MOST_VALUES = 2**24
STRETCHES = 32


def sample(pieces: Iterable[Recording], most: int = MOST_VALUES) -> tuple[list[Recording], int]:
    """The recording as one run, or past `most` values, as evenly spread runs; and how many rows it has."""
    kept: list[Recording] = []
    rows, every = 0, 1
    for number, stretch in enumerate(_stretches(pieces, most // STRETCHES)):
        rows += len(stretch)
        if number % every == 0:
            kept.append(stretch)
        if len(kept) > STRETCHES:
            kept, every = kept[::2], 2 * every
    return [joined(kept)] if every == 1 and kept else kept, rows


def _stretches(pieces: Iterable[Recording], values: int) -> Iterator[Recording]:
    held: list[Recording] = []
    room = 0
    for piece in pieces:
        while len(piece):
            room = room or max(1, values // piece.values.shape[1])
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
