"""Delimited text, in blocks of whole lines. pyarrow parses each; one that it rejects is read line by line."""

import codecs
import contextlib
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jaxfd.io.cells import MISSING, decode, kind_of
from jaxfd.io.columns import is_annotation
from jaxfd.io.layout import MAX_PREAMBLE, Layout, find_layout, lines, split
from jaxfd.io.table import EVIDENCE, Convert, Options, Table, as_matrix, is_transposed, plain_column
from jaxfd.recording import Recording, fold

BLOCK = 2**20  # bytes
MAX_LINE = 2**24  # bytes

_SETTING = re.compile(rb"(?m)^[A-Za-z*][^\r\n]*")

T = TypeVar("T")


@dataclass
class _Parsed:
    """`problems` maps a column, or None for whole rows, to its first bad line in the block and the cause."""

    columns: dict[int, Any]
    lines: int = 0
    problems: dict[int | None, tuple[int, str]] = field(default_factory=dict)


def open_text(chunks: Iterable[bytes], source: str, options: Options, live: bool = False) -> Table:
    """The table in a stream of bytes. From a `live` one, no more is awaited than it takes to find it."""
    blocks = _without_empty_end(_without_segment_headers(_blocks(_as_utf8(chunks, options.encoding))))
    head, layout = _find(blocks, options, live)
    body = b"".join(head.splitlines(keepends=True)[layout.start :]) if layout.start else head
    first = _parse(body, layout, list(range(len(layout.names))))

    def rest(wanted: list[int], convert: Convert) -> Iterator[Recording]:
        def work(block: bytes) -> tuple[_Parsed, Recording]:
            parsed = _parse(block, layout, wanted)
            return _Parsed({}, parsed.lines, parsed.problems), convert(parsed.columns)

        line, quiet = layout.start + 1, False

        def report(parsed: _Parsed) -> None:
            nonlocal line, quiet
            if not quiet and (found := [p for i, p in parsed.problems.items() if i is None or i in wanted]):
                index, problem = min(found)
                message = f"{source}, line {line + index}{problem}; this and any like it count as missing"
                warnings.warn(message, stacklevel=2)
                quiet = True
            line += parsed.lines

        report(first)
        for parsed, piece in map(work, blocks) if live else _map_ahead(work, blocks):
            report(parsed)
            yield piece

    columns = [first.columns[i] for i in range(len(layout.names))]
    if options.transpose and any(layout.names):
        raise ValueError("the table has names above its columns, so it cannot be transposed")
    # One block of a long file shows too few of its rows to judge by.
    rows = len(columns[0]) if len(head) < BLOCK // 2 and not live else max(len(columns[0]), 2000)
    if not any(layout.names) and is_transposed((rows, layout.width), options):
        numbers = list(layout.styles)
        pieces = [as_matrix([columns[i] for i in numbers])]
        pieces += [
            p.values for p in rest(numbers, lambda part: Recording(as_matrix([part[i] for i in numbers])))
        ]
        return Table([""] * sum(map(len, pieces)), [row for piece in pieces for row in piece])
    return Table(layout.names, columns, rest, layout.units, layout.styles, layout.clock, live=live)


def _find(blocks: Iterator[bytes], options: Options, live: bool) -> tuple[bytes, Layout]:
    """Take blocks until they show the table."""
    head = b""
    for block in blocks:
        head = (head + block).removeprefix(codecs.BOM_UTF8)
        if len(head) > MAX_LINE or head.count(b"\n", 0, 2**18) > MAX_PREAMBLE:
            break
        text = head.decode()
        try:
            layout = find_layout(text, options)
        except ValueError:
            continue
        asked = {fold(name) for name in options.channels or ()}
        if layout.rows >= EVIDENCE or (live and asked and asked <= {fold(name) for name in layout.names}):
            return head, layout
    return head, find_layout(head.decode(), options)


def _as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterable[bytes]:
    if codecs.lookup(encoding).name == "utf-8":
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding))


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut at line ends."""
    held = b""
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield held + memoryview(chunk)[:end]
            held = b""
        held += chunk[end:]
        if len(held) > MAX_LINE:
            raise ValueError(f"expected lines of text, got over {MAX_LINE >> 20} MB without a line end")
    if held:
        yield held


def _without_segment_headers(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """LabVIEW repeats its settings above each segment of rows. They become blank lines, which keeps line numbers."""
    labview = in_table = False
    for number, block in enumerate(blocks):
        labview = labview or (not number and b"LabVIEW Measurement" in block[:32])
        start = 0
        if labview and not in_table and (names := re.search(rb"(?m)^X_Value", block)):
            start, in_table = names.end(), True
        yield block[:start] + _SETTING.sub(b"", block[start:]) if in_table else block


def _without_empty_end(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Lines of separators wait for a line with values: spreadsheets leave many at the end of a file."""
    held: list[bytes] = []
    for block in blocks:
        last = len(block.rstrip(b'\t;,|" \r\n'))
        end = last and last + len(block[last:].splitlines(keepends=True)[0] if block[last:] else b"")
        if end:
            yield b"".join([*held, block[:end]])
            held = []
        held += [block[end:]] if block[end:] else []


def _keeps_empty_rows(layout: Layout) -> bool:
    """Whether a line of empty cells is a missing row, as pandas writes one. Beside times or labels it is a spacer."""
    numbers = all(style.kind == "number" for style in layout.styles.values())
    return numbers and layout.delimiter != " " and not any(map(is_annotation, layout.names))


def _map_ahead(work: Callable[[bytes], T], blocks: Iterator[bytes]) -> Iterator[T]:
    """`map` on every core, a bounded number of blocks ahead."""
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(workers := min(pa.cpu_count(), 32)) as pool:
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _parse(block: bytes, layout: Layout, wanted: list[int]) -> _Parsed:
    count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) or block.count(b"\r")
    # Looking for every spelling of a missing value costs a tenth of the time.
    for missing in ([""], MISSING):
        with contextlib.suppress(pa.ArrowInvalid):
            return _Parsed(_parse_regular(block, layout, wanted, count, missing), count)
    return replace(_parse_lines(block.decode(errors="replace"), layout, wanted), lines=count)


def _parse_regular(
    block: bytes, layout: Layout, wanted: list[int], count: int, missing: list[str]
) -> dict[int, Any]:
    """Parse at full speed. Raises ArrowInvalid for anything that needs a closer look."""
    styles = {i: layout.styles[i] for i in wanted if i in layout.styles}
    numbers = {i: style.decimal or "." for i, style in styles.items() if style.kind == "number"}
    marks = set(numbers.values())
    if len(marks) > 1:  # pyarrow takes one decimal mark, so the other columns are left as text for `decode`.
        numbers = {i: mark for i, mark in numbers.items() if mark == "."}
    table = pyarrow.csv.read_csv(
        pa.py_buffer(_single_spaces(block) if layout.delimiter == " " else block),
        pyarrow.csv.ReadOptions(
            column_names=[str(i) for i in range(layout.width)], use_threads=False, block_size=len(block) + 1
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
        pyarrow.csv.ConvertOptions(
            column_types={str(i): pa.float64() if i in numbers else pa.string() for i in wanted},
            include_columns=[str(i) for i in wanted],
            include_missing_columns=True,
            null_values=missing,
            decimal_point="," if marks == {","} else ".",
        ),
    )
    if b'"' in block and len(table) < count + (block[-1:] not in b"\r\n"):
        raise pa.ArrowInvalid("a quote may have swallowed a row")
    columns = {i: plain_column(column) for i, column in zip(wanted, table.columns, strict=True)}
    if (
        all(columns[i].null_count for i in numbers)
        and not _keeps_empty_rows(layout)
        and re.search(rb'(?m)^[\t;,|" ]+\r?$|\r[\t;,|" ]+\r', block)
    ):
        raise pa.ArrowInvalid("a line of separators is not a row")
    for i, style in styles.items():
        columns[i] = decode(text := columns[i], style)
        if i not in numbers and _first_bad(text, columns[i]) is not None:
            raise pa.ArrowInvalid("a cell is not of its column's style")
    return columns


def _single_spaces(block: bytes) -> np.ndarray:
    """One space between cells, and none at either end of a line."""
    text = np.frombuffer(b"\n" + block.replace(b"\t", b" ") + b"\n", np.uint8)
    text = text[:-1][(text[:-1] != ord(" ")) | (text[1:] > ord(" "))]
    return text[1:][(text[1:] != ord(" ")) | (text[:-1] > ord(" "))]


def _first_bad(cells: pa.Array, values: np.ndarray) -> int | None:
    """The first cell that gave no value and is no usual way to write that there is none."""
    rows = np.flatnonzero(np.isnan(values))
    texts = cells.take(rows).fill_null("").to_pylist() if len(rows) else []
    bad = (
        row
        for row, cell in zip(rows, texts, strict=True)
        if kind_of(cell.strip()) not in ("missing", "number")
    )
    return next(map(int, bad), None)


def _parse_lines(text: str, layout: Layout, wanted: list[int]) -> _Parsed:
    parsed, rows, indices = _Parsed({}), [], []
    width = len(layout.names)
    # Cells past a last column of text belong to it. With spaces, a short row may lack any cell.
    most = np.inf if width - 1 not in layout.styles and layout.names[-1] else width
    least = max(layout.styles, default=0) + 1 if layout.delimiter == " " else 0
    for index, line in lines(text, empty_cells=_keeps_empty_rows(layout)):
        row = split(line, layout.delimiter)
        if line.strip() in layout.preamble or _is_comment(row, layout):
            continue
        if len(row) < least or (len(row) > most and any(row[width:])):
            parsed.problems.setdefault(
                None, (index, f": {len(row)} cells where the table has {layout.width}")
            )
            row = []
        rows.append(row + [""] * (width - len(row)))
        indices.append(index)
    for i in wanted:
        parsed.columns[i] = cells = pa.array([row[i] for row in rows], pa.string())
        if style := layout.styles.get(i):
            parsed.columns[i] = decode(cells, style)
            if (bad := _first_bad(cells, parsed.columns[i])) is not None:
                column = repr(layout.names[i]) if layout.names[i] else i + 1
                parsed.problems[i] = (
                    indices[bad],
                    f", column {column}: {rows[bad][i][:40]!r} is not a {style.kind}",
                )
    return parsed


def _is_comment(row: list[str], layout: Layout) -> bool:
    """A remark, or a spreadsheet's summary of the rows above it."""
    if not row or row[0][:1] in "-+.0123456789" or kind_of(row[0]) != "text":
        return False
    if row[0].startswith(("#", "%", "//")):
        return " " in row[0] or row[0] in ("%", "//") or len(row) != layout.width
    summary = re.fullmatch(
        r"(grand )?totals?|sum|mean|average|min(imum)?|max(imum)?", fold(row[0]).rstrip(":")
    )
    return bool(summary) and 0 in layout.styles
