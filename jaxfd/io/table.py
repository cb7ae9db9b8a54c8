"""The table that every format is opened as, and the options that say how."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from jaxfd.io.cells import Style
from jaxfd.recording import Recording

MAX_COLUMNS = 20_000
EVIDENCE = 16  # Fewer rows than this cannot show that a column only counts.

Columns = Mapping[int, Any]
Convert = Callable[[Columns], Recording]


@dataclass(frozen=True)
class Options:
    """The arguments of `read`."""

    channels: Sequence[str] | None = None
    time: str | None = None
    label: str | None = None
    healthy: str | float | None = None
    group: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    day_first: bool | None = None
    transpose: bool | None = None


@dataclass
class Table:
    """What every format is opened as. A column is a NumPy array of floats or an Arrow array.

    names:   "" for a column without one.
    first:   every column of the first piece, from which each column's role is decided.
    rest:    `rest(wanted, convert)` converts the later pieces, given the indices of the columns in use.
    styles:  those that the format already knows.
    clock:   the start and the step of the time, where the format states them.
    index:   a column that identifies the rows, and so is no sensor.
    live:    whether the pieces come as they are measured.
    """

    names: Sequence[str]
    first: Sequence[Any]
    rest: Callable[[list[int], Convert], Iterator[Recording]] = lambda wanted, convert: iter(())
    units: Mapping[int, str] = field(default_factory=dict)
    styles: Mapping[int, Style] = field(default_factory=dict)
    clock: tuple[float, float] | None = None
    ignored: Mapping[str, str] = field(default_factory=dict)
    index: int | None = None
    live: bool = False


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"expected at most {MAX_COLUMNS:,} columns, got {columns:,}: is the table transposed?"
        )


def is_transposed(shape: tuple[int, ...], options: Options) -> bool:
    """Whether a matrix without names has a row for each channel. Where it looks so, the user must say."""
    if (
        options.transpose is None
        and shape[1] > max(shape[0], 128)
        and shape[1] != len(options.channels or ())
    ):
        raise ValueError(
            f"with {shape[1]:,} columns and fewer rows it looks transposed: set transpose to say if it is"
        )
    return bool(options.transpose)


def plain_column(column: Any) -> Any:
    """An Arrow column in one chunk, with every kind of text as plain strings."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.DictionaryArray):
        column = column.cast(pa.dictionary(pa.int32(), pa.string())).dictionary_decode()
    if isinstance(column, pa.LargeStringArray | pa.StringViewArray):
        column = column.cast(pa.string())
    return column


def as_matrix(columns: list[np.ndarray]) -> np.ndarray:
    values = np.empty(
        (len(columns[0]), len(columns)), np.result_type(np.float32, *{c.dtype for c in columns})
    )
    step = max(1024, 2**16 // len(columns))  # Rows that stay in the cache while their columns are filled.
    for start in range(0, len(values), step):
        np.stack(
            [column[start : start + step] for column in columns], axis=1, out=values[start : start + step]
        )
    return values
