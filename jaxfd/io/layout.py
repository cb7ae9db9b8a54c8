"""Find the table in the first lines of a text file: its delimiter, first row, names, units and styles."""

import csv
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from jaxfd.io.cells import Style, kind_of, number, style_of
from jaxfd.io.table import Options, check_width

MAX_PREAMBLE = 5000  # lines
_SAMPLE = 24  # Lines that stand for the table.
_DELIMITERS = "\t;,| "  # A space stands for any run of white space. The earlier one wins a tie.
_VALUES = ("number", "date", "clock")
_CONTENT = re.compile(r'[^\s;,|"\x1a\ufeff]')
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-1%°h]|°?[CF]|\w+/\S+|[nuµμmkM]?(?:[sVAWNmgKTJ]|Hz|Pa|bar|N[·.* ]?m|VAR?|var|Wb|Wh|Ohm|Ω)"
    r"|(?i:sec(?:ond)?s?|min|volts?|amp(?:ere)?s?|watts?|rpm|rad|deg ?\w?|p\.?u\.?|sequence|units?|ts|rn)"
)

Line = tuple[int, str]


@dataclass(frozen=True)
class Layout:
    """
    start:    the index of the line with the first row.
    width:    how many cells most rows have. The header may name more columns.
    styles:   those of the columns of numbers and times.
    preamble: the lines above the table, which are no rows where they come again.
    rows:     how many rows were seen.
    """

    delimiter: str
    start: int
    width: int
    names: list[str]
    units: dict[int, str]
    styles: dict[int, Style]
    clock: tuple[float, float] | None
    preamble: frozenset[str]
    rows: int


def lines(text: str, empty_cells: bool = False) -> Iterator[Line]:
    """The lines that hold more than separators, or with `empty_cells` more than spaces, with their indices."""
    parts = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    numbered = enumerate(parts)
    for index, line in numbered:
        if line.count('"') % 2:
            # A quoted cell may hold line breaks, but a stray quote must not swallow the rows after it.
            for end, after in enumerate(parts[index + 1 : index + 8], index + 1):
                if re.match(r'[^"]*"(?:[,;\t|]|$)', after) and after.count('"') % 2 and not _is_row(after):
                    line = " ".join([line, *(part for _, part in islice(numbered, end - index))])
                if '"' in after or _is_row(after):
                    break
        if _CONTENT.search(line) or (empty_cells and line.strip(" ")):
            yield index, line.lstrip("\ufeff")


def _is_row(line: str) -> bool:
    cells = re.split("[,;\t|]", line.partition('"')[0], maxsplit=1)
    return len(cells) > 1 and kind_of(cells[0].strip()) != "text"


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return (
            [cell.strip('"') for cell in re.findall(r'"[^"]*"(?!\S)|\S+', line)]
            if '"' in line
            else line.split()
        )
    if '"' in line and not line.count('"') % 2 and len(line) < csv.field_size_limit():
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(delimiter)]


def find_layout(text: str, options: Options) -> Layout:
    """The layout of the table that `text` ends in. Raises ValueError if there is none."""
    head: list[Line] = []
    run = 0
    for line in islice(lines(text), MAX_PREAMBLE + 8 * _SAMPLE):  # Far enough to be well inside the table.
        head.append(line)
        run = run + 1 if re.match(r'[\s",;|]*[-+.]?\d', line[1]) else 0
        if run > 8 * _SAMPLE:
            break
    tail = [line for _, line in head[-_SAMPLE:]]
    delimiter = max(
        (d for d in _DELIMITERS if d == "\t" or any(d in line.replace("\t", " ") for line in tail)),
        key=lambda d: _coverage(tail, d) * (0.9 if d == " " else 1),  # Titles have spaces too.
    )
    if not _coverage(tail, delimiter) or _one_column_of_commas(head, delimiter, options.decimal):
        delimiter = "\t"
    rows = [split(line, delimiter) for _, line in head]
    check_width(max(map(len, rows), default=0))
    body = _body(rows)
    if not body:
        raise ValueError("no rows of numbers found" if head else "the file is empty")
    width = len(body[0])
    columns = [[row[i] for row in body] for i in range(width)]
    valued = [i for i, cells in enumerate(columns) if _holds_values(cells)]
    if not valued:
        raise ValueError("no column of numbers found")
    start, header = _find_start(head, rows, delimiter, columns, valued)
    names, units = _header(header)
    table = [row for row in rows[start:] if len(row) >= width]
    if not names and start and delimiter != " ":
        _check_title(head[start - 1], rows[start - 1], delimiter, columns)
    table = table[:_SAMPLE] + table[_SAMPLE:][-_SAMPLE:]
    styles = {i: style_of([row[i] for row in table], options.day_first) for i in valued}
    styles = _settle_decimals(
        {i: s for i, s in styles.items() if s.kind in _VALUES}, table, delimiter, options
    )
    return Layout(
        delimiter,
        head[start][0],
        width,
        names + [""] * (width - len(names)),
        dict(enumerate(units)),
        styles,
        _stated_clock(rows[:start]),
        frozenset(line.strip() for _, line in head[:start] if any(map(str.isalpha, line))),
        len(head) - start,
    )


def _coverage(tail: Sequence[str], delimiter: str) -> int:
    """How many characters this delimiter leaves in cells that are numbers or times."""
    rows = [split(line[:2000], delimiter) for line in tail]
    cells = (cell for row in rows if len(row) > 1 for cell in row)
    return sum(len(cell.strip(",")) for cell in cells if kind_of(cell) in _VALUES)


def _one_column_of_commas(head: Sequence[Line], delimiter: str, decimal: str | None) -> bool:
    """Whether the delimiter would cut the only column's cells in two, as in 1,05 or 2027-01-04 10:00."""
    numeric = [kind_of(line.strip()) != "text" for _, line in head]
    if delimiter != "," or not any(numeric) or sum(numeric[-_SAMPLE:]) < 0.9 * len(numeric[-_SAMPLE:][1:]):
        return False
    start = numeric.index(True)
    if start:
        return "," not in head[start - 1][1]
    return decimal == "," or any(re.search(r",0\d|^-0,", line) or "," not in line for _, line in head[:-1])


def _body(rows: Sequence[list[str]]) -> list[list[str]]:
    """The last rows with numbers, of the width that most of them have."""
    body = list(islice((row for row in rows[::-1] if any(kind_of(c) in _VALUES for c in row)), _SAMPLE))
    weight: dict[int, float] = defaultdict(float)
    for row in body:  # In a short file the preamble may have more lines than the table, but not more numbers.
        weight[len(row)] += sum(kind_of(cell) in _VALUES for cell in row[:8]) ** 2 / (
            1 + (kind_of(row[0]) == "text")
        )
    return [row for row in body if len(row) == max(weight, key=weight.__getitem__)]


def _holds_values(cells: Sequence[str]) -> bool:
    """`cells` run from the last row up. The later half decides: the rest may be a short file's preamble."""
    cells = cells[: max(3, len(cells) // 2)]
    kinds = [kind_of(cell) for cell in cells]
    values = sum(kind in _VALUES for kind in kinds)
    return values >= max(1, kinds.count("text"))


def _classify(line: str, row: list[str], delimiter: str, columns: list[list[str]], valued: list[int]) -> str:
    """row, partial (with text or cells missing), keyed (with text beside it), names, dashes or other."""
    cells = [row[i] for i in valued if i < len(row)]
    kinds = [kind_of(cell) for cell in cells]
    if not any(kind_of(columns[i][0]) in ("date", "clock") for i in valued):
        kinds = ["text" if kind in ("date", "clock") else kind for kind in kinds]
    values = [cell for cell, kind in zip(cells, kinds, strict=True) if kind in _VALUES]
    begins_with_text = kind_of(row[0]) == "text"
    if set(cells) - {""} == {"-"}:
        return "dashes"
    if "text" not in kinds and len(cells) == len(valued) and any(cells):
        if begins_with_text and any(row[len(columns) :]):
            return "other"
        settings = begins_with_text and not any(columns[0][: max(3, len(columns[0]) // 2)])
        return "keyed" if settings else "row"
    numbered = all(map(str.isdigit, values)) and "text" in kinds and _has_fractions(columns, valued, row)
    if not values or numbered or (set(values) == {"1"} and _is_units(cells)):
        return "names" if _name_cells(line, delimiter, columns, valued) else "other"
    return "partial" if len(cells) == len(valued) or not begins_with_text else "other"


def _has_fractions(columns: list[list[str]], valued: list[int], row: list[str]) -> bool:
    """Whether each whole number in the row stands over a column of fractions, and so is a channel's name."""
    return all(re.search("[.,]", columns[i][0]) for i in valued if i < len(row) and row[i].isdigit())


def _find_start(
    head: Sequence[Line], rows: list[list[str]], delimiter: str, columns: list[list[str]], valued: list[int]
) -> tuple[int, list[list[str]]]:
    """The index of the first row, and the cells of the lines right above it that give names or units."""
    if (
        len(rows) > 1
        and len(rows[0]) > 2
        and _is_numbering(rows[0])
        and _has_fractions(columns, valued, rows[0])
    ):
        return 1, []
    # Lines of names cut the text into sections. The table is the first with more rows than settings have.
    enough = 1 if len(columns) == 1 else 3 if 0 in valued else 32
    sections: list[list[int]] = [[]]
    classes, seen = [], set()
    for index, ((_, line), row) in enumerate(zip(head, rows, strict=True)):
        classes.append(_classify(line, row, delimiter, columns, valued))
        if classes[-1] == "dashes":  # Right under the names they are units, and elsewhere missing values.
            classes[-1] = "names" if classes[-2:-1] == ["names"] else "row"
        if classes[-1] == "keyed":  # Tektronix puts settings beside the samples, and Yokogawa above them.
            setting = index > 3 and 1 in valued and "value" not in row[0].lower()
            classes[-1] = "other" if setting else "partial"
        aside = line in seen or (sections[-1] and (len(set(row)) == 1 < len(row) or line.startswith("#")))
        if classes[-1] == "names" and not aside:
            sections.append([])
        elif classes[-1] == "row":
            sections[-1].append(index)
            if len(sections[-1]) >= enough:
                break
        seen.add(line)
    section = max(reversed(sections), key=len)
    if not section and "partial" not in classes:
        raise ValueError("no rows of numbers found")
    start = above = section[0] if section else classes.index("partial")
    while above and classes[above - 1] in ("partial", "other"):
        above -= 1
    # Under a header every line with a number is a row; with none, only those that adjoin the table.
    headed = above > 0 and classes[above - 1] == "names" and classes[above:start].count("other") < 4
    for index in range(start - 1, above - 1, -1):
        if classes[index] == "partial":
            start = index
        elif not headed:
            break
    if 0 in valued and "row" in classes[:start]:
        warnings.warn(
            f"the numbers above line {head[start][0] + 1} are taken for settings, not rows", stacklevel=2
        )
    top = above if headed else start
    while top and classes[top - 1] == "names" and start - top < 8:
        top -= 1
    above_rows = [i for i in range(start) if classes[i] == "names"]
    keyed = [i for i in above_rows if re.fullmatch(r"trace[ _]?names?", rows[i][0], re.I) and i < top]
    names = [head[i][1] for i in keyed or above_rows if keyed or i >= top]
    return start, [_name_cells(line, delimiter, columns, valued) for line in names]


def _is_numbering(row: Sequence[str]) -> bool:
    """The header that pandas writes for columns without names."""
    cells = row if row[0] else row[1:]
    return list(cells) == [str(i) for i in range(len(cells))]


def _is_units(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return any(cell != "1" for cell in filled) and sum(bool(_UNIT.fullmatch(c)) for c in filled) > 0.6 * len(
        filled
    )


def _name_cells(line: str, delimiter: str, columns: list[list[str]], valued: list[int]) -> list[str]:
    """The line as a name for each column, or nothing if it does not fit them."""
    width = len(columns)
    line = re.sub(r"^\s*(#|%|//) ?(?=[^\t;,|])", "", line)
    ways = [split(line, delimiter)]
    if delimiter == " ":
        ways += [
            re.split(r"\s{2,}|\t", line.strip()),
            re.split(r"(?<=\S)\s++(?![(\[])", line.strip()),
            split(line, ","),
        ]
        ways = sorted((cells for cells in ways if len(cells) <= width), key=len, reverse=True)
    elif len(ways[0]) > width == sum(map(bool, ways[0])) and all(map(any, columns)):
        ways = [list(filter(None, ways[0]))]  # Extra tabs line the names up with the numbers.
    for cells in ways:
        if len(cells) == width - 1 > 0 and any(columns[-1]):
            stamp = [kind_of(column[0]) for column in columns[:2]] == ["date", "clock"]
            counter = all(
                a.isdigit() and b.isdigit() and int(a) == int(b) + 1 for a, b in pairwise(columns[0])
            )
            cells = (
                ["", *cells] if stamp or (counter and len(cells) > 1) else cells
            )  # R names no row numbers.
        unnamed = [i for i in valued if i >= len(cells) or not cells[i]]
        if len(cells) > valued[-1] and (
            unnamed in ([], [0]) or len(valued) - len(unnamed) > max(1, len(unnamed))
        ):
            return cells if len(unnamed) < len(valued) else []
    return []


def _header(header: list[list[str]]) -> tuple[list[str], list[str]]:
    """The names and the units. The names are above the units or else nearest to the table."""
    for names, units in reversed(list(pairwise(header))):
        if _is_units([cell for cell in units if kind_of(cell) != "number"]):
            return names, units
    return header[-1] if header else [], []


def _check_title(line: Line, cells: list[str], delimiter: str, columns: list[list[str]]) -> None:
    """A title right above a table without names may be a header that does not fit it."""
    if 1 < len(cells) < len(columns) and all(kind_of(cell) == "text" for cell in cells):
        mismatch = f"line {line[0] + 1} names {len(cells)} columns, but the rows have {len(columns)} cells"
        if delimiter == "," and not any("." in cell for column in columns for cell in column):
            raise ValueError(f"{mismatch}: if commas are decimal marks too, save the file with semicolons")
        warnings.warn(f"{mismatch}, so they are read without names", stacklevel=2)


def _settle_decimals(
    styles: dict[int, Style], table: list[list[str]], delimiter: str, options: Options
) -> dict[int, Style]:
    """Give each column of numbers whose own cells leave the mark open that of the other columns."""
    marks = Counter(style.decimal for style in styles.values() if style.decimal)
    mark = marks.most_common(1)[0][0] if marks else None
    for i, style in styles.items():
        if style.kind != "number":
            continue
        cells = [row[i] for row in table]
        own = options.decimal or style.decimal
        if not own and all(re.fullmatch(r"[-+]?\d+[.,]\d{3}", cell) for cell in cells) and len(marks) != 1:
            own = cells[0][-4] if delimiter != "," else None
        if not (own or mark) and delimiter != ";" and (cell := next((c for c in cells if "," in c), None)):
            raise ValueError(
                f"{cell!r} in column {i + 1} could be {number(cell, ',')} or {number(cell, '.')}: "
                "set decimal to ',' or '.'"
            )
        styles[i] = replace(style, decimal=own or mark)
    return styles


def _stated_clock(preamble: list[list[str]]) -> tuple[float, float] | None:
    """The start and step that LabVIEW and Yokogawa write beside their names, and Rigol under them."""
    settings = {row[0]: row[1] for row in preamble if len(row) > 1}
    for names, values in pairwise(preamble[-2:]):
        settings = dict(zip(names, values, strict=False)) | settings
    for keys in (("X0", "Delta_X"), ("HOffset", "HResolution"), ("Start", "Increment")):
        start, step = (number(settings.get(key, "")) for key in keys)
        if start is not None and step and step > 0:
            return start, step
    return None
