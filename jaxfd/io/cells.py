"""Cells of text as numbers and times, however they are spelled."""

import contextlib
import datetime
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BLANKS = ["", "-", "--", "---", "?", "NA", "N/A", "None", "Null", "Missing", "Err", "Error", "NaT", "\\N"]
_FAILURES = ["#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "Overload", "Overflow", "OL", "OVF", "Bad"]
MISSING = sorted({form for word in _BLANKS + _FAILURES for form in (word, word.lower(), word.upper())})
_MISSING = re.compile(
    "|".join([*map(re.escape, _BLANKS + _FAILURES), r"#[\w/]+[!?]|#NV|Err:\d+|[#*.–—]+|-?1\.#\w+"]), re.I
)

_PLAIN = re.compile(r"[-+]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:[ed][-+]?\d+)?|inf|infinity|nan)", re.I | re.A)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?", re.A)
_NEGATIVE = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u202f": " ", "∞": "inf"})

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_STAMP = (
    r"(?i)^\s*(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})?[T ,_]*"
    r"(?:(?P<days>\d+) days?,? )?"
    r"(?:(?P<h>\d{1,4}):(?P<m>\d\d)(?::(?P<s>\d\d))?(?:[.,:](?P<fraction>\d+))? ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|(?P<zone>[-+]\d\d):?(?P<zone_m>\d\d)?)?)?\s*$"
)
_STAMP_PATTERN = re.compile(_STAMP, re.A)


@dataclass(frozen=True)
class Style:
    """How a column is written. `kind` is number, date, clock (a time without a date), flag or text."""

    kind: str
    decimal: str | None = None
    day_first: bool = True


def kind_of(cell: str) -> str:
    """number, date, clock, missing or text, for a cell with no spaces around it."""
    if _PLAIN.fullmatch(cell):
        return "number"
    if _MISSING.fullmatch(cell):
        return "missing"
    if number(cell) is not None:
        return "number"
    stamp = _STAMP_PATTERN.match(cell) if len(cell) < 64 else None
    return "date" if stamp and stamp["date"] else "clock" if stamp and stamp["h"] else "text"


def number(cell: str, decimal: str | None = None) -> float | None:
    """The cell's value, or None. `decimal` settles whether 1,234 and 1.234 are over a thousand."""
    cell = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    if cell.endswith((")", "-")) and (negative := _NEGATIVE.fullmatch(cell)):
        cell = "-" + (negative[1] or negative[2])
    plain = _PLAIN.fullmatch(cell)
    if (grouped := _GROUPED.fullmatch(cell)) and not (plain and decimal in (None, grouped[1])):
        cell = cell.replace(grouped[1], "")
    elif not plain:
        return None
    return float(cell.replace(",", ".").replace("D", "e").replace("d", "e"))


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark of the first cell that leaves no doubt about it."""
    for cell in cells:
        if grouped := _GROUPED.fullmatch(cell):
            if grouped[2]:
                return grouped[2]
        elif _PLAIN.fullmatch(cell) and (mark := re.search("[.,]", cell)):
            return mark[0]
    return None


def style_of(cells: Sequence[str], day_first: bool | None = None) -> Style:
    """The style that most of these cells have."""
    kinds = Counter(map(kind_of, cells))
    del kinds["missing"]
    kind = max(("number", "date", "clock", "text"), key=kinds.__getitem__)
    if kind == "date":
        return Style(kind, day_first=_day_first(cells) if day_first is None else day_first)
    if kind == "text" and {cell.lower() for cell in cells} <= {"true", "false", ""}:
        return Style("flag")
    return Style(kind, decimal_mark(cells) if kind == "number" else None)


def _day_first(cells: Sequence[str]) -> bool:
    """The order in which more of the dates exist or, failing that, in which they lie closer together."""
    dates = sorted(
        {stamp["date"] for cell in cells if (stamp := _STAMP_PATTERN.match(cell[:64])) and stamp["date"]}
    )
    days = [np.array([_midnight(date, order) for date in dates]) for order in (True, False)]
    ranks = [(np.isnan(d).sum(), np.ptp(np.nan_to_num(d))) for d in days]
    if ranks[0] != ranks[1]:
        return bool(ranks[0] < ranks[1])
    if "." in dates[0] or np.array_equal(days[0], days[1], equal_nan=True):
        return True
    order = not any(cell.upper().endswith("M") for cell in cells)
    warnings.warn(
        f"{dates[0]} is read with the {'day' if order else 'month'} first; set day_first to be sure",
        stacklevel=2,
    )
    return order


def _midnight(date: str, day_first: bool) -> float:
    if not date:
        return 0.0
    a, b, c = re.findall(r"\d+|[a-z]+", date.lower())
    if a.isdigit() and len(a) == 4:
        year, month, day = a, b, c
    else:
        year, month, day = (c, b, a) if b.isalpha() or (day_first and a.isdigit()) else (c, a, b)
    try:
        index = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        return datetime.datetime(
            int(year) + 2000 * (len(year) < 3), index, int(day), tzinfo=datetime.UTC
        ).timestamp()
    except ValueError:
        return np.nan


def decode(column: Any, style: Style) -> np.ndarray:
    """A NumPy or Arrow column as floats, NaN where a cell is not of the style. Times become seconds."""
    if isinstance(column, np.ndarray):
        return column
    if pa.types.is_floating(column.type):
        # to_numpy imports pandas if it is installed, which takes longer than reading most files.
        return column.to_numpy(zero_copy_only=False) if column.null_count else np.from_dlpack(column)
    if pa.types.is_temporal(column.type):
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("ms"))
        ticks = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
        return decode(ticks, style) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
    if column.type != pa.string():
        return decode(column.cast(pa.float64(), safe=False), style)
    if style.kind in ("date", "clock"):
        return _seconds(column, style)
    if style.kind == "number" and style.decimal != ",":
        with contextlib.suppress(pa.ArrowInvalid):
            return decode(blanks_as_nulls(column).cast(pa.float64()), style)
    return _each(column, lambda cell: {"true": 1, "false": 0}.get(cell.lower(), number(cell, style.decimal)))


def blanks_as_nulls(column: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(column, ""), None, column)


def _each(column: pa.Array, convert: Any) -> np.ndarray:
    """Convert each distinct cell once."""
    coded = column.fill_null("").dictionary_encode()
    distinct = np.array([convert(cell.strip()) for cell in coded.dictionary.to_pylist()], float)
    return distinct[coded.indices.to_numpy()]


def _seconds(column: pa.Array, style: Style) -> np.ndarray:
    column = blanks_as_nulls(column)
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            column[:1].cast(pa.timestamp("ns", zone))  # A failing cast is slow: try one cell first.
            return decode(column.cast(pa.timestamp("ns", zone)), style)
    parts = pc.extract_regex(column, _STAMP)

    def part(name: str, convert: Any = number) -> np.ndarray:
        return _each(pc.struct_field(parts, name), convert)

    h, m, s = part("h"), part("m"), part("s")
    date = part("date", lambda cell: _midnight(cell, style.day_first) if cell else np.nan)
    fraction = part("fraction", lambda cell: float("." + cell) if cell else np.nan)
    half = part("half", lambda cell: {"AM": 0, "PM": 12}.get(cell.upper()))
    sign = part("zone", lambda cell: -1 if "-" in cell else 1)
    zone = 3600 * np.nan_to_num(part("zone")) + 60 * sign * np.nan_to_num(part("zone_m"))
    h = np.where(np.isnan(half), h, h % 12 + half)
    # A spreadsheet shows fine times as mm:ss.f.
    clock = np.where(np.isnan(s) & ~np.isnan(fraction), 60 * h + m, 3600 * h + 60 * m + np.nan_to_num(s))
    clock += 86400 * np.nan_to_num(part("days")) + np.nan_to_num(fraction) - zone
    return date + np.nan_to_num(clock) if style.kind == "date" else clock
