"""Tell a table's sensors from its time, counters, labels and text, and make recordings of its rows."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jaxfd.io.cells import Style, blanks_as_nulls, decode, number, style_of
from jaxfd.io.table import EVIDENCE, Columns, Convert, Options, Table, as_matrix, check_width, plain_column
from jaxfd.recording import Recording, by_name, by_position, fold, listing, sampling

_STAMPS = 4096  # The rate is settled once this many time stamps have come.

_SECONDS = {
    name: size
    for size, names in {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec millis millisecond milliseconds",
        1e-6: "us μs usec micros microsecond microseconds",
        1e-9: "ns nsec nanosecond nanoseconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "day days",
    }.items()
    for name in names.split()
}
_TIME = re.compile(r"(date ?)?time( ?stamps?)?|date|zeit(stempel)?|temps|tiempo|tempo|时间")
_MAYBE_TIME = re.compile(r"t|ts|tout|x axis|x value|elapsed|epoch|utc|.*time.*")
_COUNTER = re.compile(
    r"(index|idx|row|sample|sequence|seq|record|scan)( ?(n[or]|num|number|id|index))?|unnamed 0"
)
_MAYBE_COUNTER = re.compile(r"|n|no|nr|i|k|x|id|step|count|counter|samples|points?")
_LABEL = re.compile(
    r"(is ?)?(label|fault|faulty|failure|anomaly|class|ground ?truth)s?"
    r"( ?(label|flag|id|code|type|number|state|status))?"
)
_HEALTHY = {"", "healthy", "normal", "ok", "good", "false", "no", "none", "no fault", "nofault"}


def recordings(table: Table, options: Options) -> Iterator[Recording]:
    """The table's pieces, each with the rate and the time that the rows before it have shown."""
    wanted, convert = _plan(table, options)

    def pieces() -> Iterator[Recording]:
        yield convert(dict(enumerate(table.first)))
        yield from filter(len, table.rest(wanted, convert))

    stamps, rate, max_step, previous, rows = np.empty(0), None, None, None, 0
    for piece in pieces():
        if piece.time is None and table.clock:
            piece.time = table.clock[0] + table.clock[1] * np.arange(rows, rows + len(piece))
        if piece.time is not None and len(piece):
            if len(stamps) < _STAMPS:
                stamps = np.concatenate([stamps, piece.time[: 64 * _STAMPS]])
                rate, max_step = sampling(stamps)
            # A few rounded stamps would give a wrong rate.
            piece.rate = None if table.live and len(stamps) < 256 else rate
            piece.max_step, piece.previous, previous = max_step, previous, float(piece.time[-1])
            if not rows and len(piece) > 100 and (gaps := len(piece.gaps())) > len(piece) / 10:
                warnings.warn(
                    f"the time has {gaps:,} gaps in {len(piece):,} rows: expected a fixed sampling rate",
                    stacklevel=2,
                )
        rows += len(piece)
        yield piece


def is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(_words_and_unit(name)[0]))


def is_annotation(name: str) -> bool:
    """Whether the name alone says that this is a time or a label."""
    return any(pattern.fullmatch(_words_and_unit(name)[0]) for pattern in (_TIME, _MAYBE_TIME, _LABEL))


def _style(column: Any, day_first: bool | None) -> Style:
    if isinstance(column, np.ndarray):
        return Style("number")
    kind, types = column.type, pa.types
    if kind == pa.string():
        cells = blanks_as_nulls(column).drop_null()
        sample = cells[:100].to_pylist() + cells[100:][-100:].to_pylist()
        return style_of([cell.strip() for cell in sample], day_first)
    if types.is_temporal(kind) and not types.is_interval(kind):
        return Style("date" if types.is_timestamp(kind) or types.is_date(kind) else "clock")
    if types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind) or types.is_null(kind):
        return Style("number")
    return Style("flag" if types.is_boolean(kind) else str(kind))


def _words_and_unit(name: str, unit: str = "") -> tuple[str, float | None]:
    """A name without its column number, unit and punctuation, and its unit in seconds if it is of time."""
    name = name[:100]
    words = re.findall(r"[^\W_]+", re.sub(r"^\d+[-_. :]+(?=\D)", "", fold(name)))
    if words and words[-1] in _SECONDS and (len(words) > 1 or len(words[0]) > 1):
        unit = words.pop()
        words = words[:-1] if words[-1:] == ["in"] else words
    elif bracket := re.fullmatch(r"(.+)[(\[].*[)\]]", name):
        return _words_and_unit(bracket[1], unit)
    return " ".join(words), _SECONDS.get(fold(unit).strip("()[] "))


def _motion(x: np.ndarray) -> str:
    """How a column moves: it counts (in ones), is even (other equal steps), rises, or none of these."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(x[np.isfinite(x)])
        if not len(steps):
            return "counts"  # One row contradicts no name.
        if np.mean(steps >= 0) < 0.9 or np.mean(steps > 0) < 0.5:
            return ""
        if np.mean(steps == 1) > 0.9:
            return "counts"
        step = np.median(steps)
        return "even" if np.mean(np.abs(steps - step) <= 0.02 * step) > 0.95 else "rises"


def _distinct(given: Sequence[str]) -> list[str]:
    """Distinct names: a column without one gets its number, and a repeat gets a count."""
    names, counts = [], dict[str, int]()
    for i, name in enumerate(given):
        name = " ".join(name.split()) or f"column {i + 1}"
        counts[name] = counts.get(name, 0) + 1
        names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return names


def _plan(table: Table, options: Options) -> tuple[list[int], Convert]:
    """The columns in use, and the function that makes a Recording of them."""
    check_width(len(table.names))
    first, names = [plain_column(column) for column in table.first], _distinct(table.names)
    rows = len(first[0]) if first else 0
    styles = [table.styles.get(i) or _style(column, options.day_first) for i, column in enumerate(first)]
    words, units = zip(
        *(_words_and_unit(name, table.units.get(i, "")) for i, name in enumerate(table.names)), strict=True
    )

    def find(wanted: Sequence[str]) -> list[int]:
        """A column without a name goes by its number."""
        numbers = {str(i + 1): names[i] for i, name in enumerate(table.names) if not name}
        return by_name(names, [name if name in names else numbers.get(name.strip(), name) for name in wanted])

    why: dict[int, str] = {}  # Each column that is no sensor, with the reason.
    times, sample = [], {}
    for i, style in enumerate(styles):
        if style.kind not in ("number", "date", "clock"):
            why[i] = {"flag": "true or false"}.get(style.kind, style.kind)
            continue
        sample[i] = decode(first[i], style)
        leading = len(why) == i < len(first) - 1
        role = _role(table, i, sample[i], style, leading)
        if role == "time":
            times.append(i)
        elif role != "sensor":
            why[i] = role
    labels = [i for i, word in enumerate(words) if _LABEL.fullmatch(word)]
    label = next((i for i in labels if words[i] in ("label", "labels")), None)
    label = label if options.label is None else find([options.label])[0]
    if options.healthy is not None and label is None:
        raise ValueError(
            f"healthy={options.healthy!r} needs a label column: name one of {listing(names, 60)}"
        )
    why |= dict.fromkeys(labels, "looks like a label") | dict.fromkeys(times, "time")
    clock = _clock(times, styles, sample) if options.time is None else find([options.time])
    if clock and clock[0] not in sample:
        raise ValueError(f"column {names[clock[0]]!r} holds {why[clock[0]]}, not times")
    why |= dict.fromkeys(clock, "time") | ({} if label is None else {label: "label"})

    sensors = [i for i in range(len(names)) if i not in why]
    sensors = sensors or [i for i, reason in why.items() if reason == "rises in equal steps"]
    named = any(table.names[i] for i in sensors) or (not sensors and any(table.names))
    channels = tuple(names[i] for i in sensors) if named else None
    if options.channels is not None:
        channels = tuple(options.channels)
        if named or all(name in names or name in map(str, range(1, len(names) + 1)) for name in channels):
            sensors = find(channels)
            clock = [i for i in clock if i not in sensors or options.time or _TIME.fullmatch(words[i])]
        else:
            by_position((rows, len(sensors)), channels)
    if not sensors:
        raise ValueError(f"no column is a sensor: {listing([f'{names[i]} ({why[i]})' for i in sorted(why)])}")
    for i in sensors + ([] if label is None else [label]):
        if styles[i].kind not in ("number", "flag", "date", "clock", "text" if i == label else ""):
            raise ValueError(f"column {names[i]!r} holds {styles[i].kind}, not numbers")
    chosen = set(sensors)
    ignored = {name: why.get(i, "not selected") for i, name in enumerate(names) if i not in chosen}
    ignored |= table.ignored
    scale = (
        (units[clock[0]] or _epoch_unit(sample[clock[0]], words[clock[0]]))
        if clock and styles[clock[0]].kind == "number"
        else 1
    )

    def convert(columns: Columns) -> Recording:
        def floats(i: int) -> np.ndarray:
            return decode(plain_column(columns[i]), styles[i])

        values = as_matrix([floats(i) for i in sensors])
        time = np.array([floats(i) for i in clock], np.float64).sum(axis=0) * scale if clock else None
        faulty = (
            None if label is None else _faulty(plain_column(columns[label]), styles[label], options.healthy)
        )
        return Recording(values, channels, time, None, faulty, ignored)

    return sorted({*sensors, *clock, *([] if label is None else [label])}), convert


def _role(table: Table, i: int, x: np.ndarray, style: Style, leading: bool) -> str:
    """What column `i`, which holds the numbers `x`, is. No sensor or time comes before a `leading` one."""
    words, unit = _words_and_unit(table.names[i], table.units.get(i, ""))
    present, motion = np.count_nonzero(~np.isnan(x)), _motion(x)
    steady = motion in ("counts", "even")
    proven = steady and present >= EVIDENCE
    if len(x) and (not present or (not table.names[i] and present < len(x) / 2)):
        return "mostly empty" if present else "empty"
    if style.kind != "number" or _TIME.fullmatch(words):
        return "time"
    if _LABEL.fullmatch(words):
        return "looks like a label"
    if motion and (_MAYBE_TIME.fullmatch(words) or unit) and (steady or i in (0, table.index)):
        return "time"
    if motion and _COUNTER.fullmatch(words):
        return "counts rows"
    if motion == "counts" and _MAYBE_COUNTER.fullmatch(words) and (proven or (i == 0 and any(table.names))):
        return "counts rows"
    if leading and not table.names[i] and present >= EVIDENCE and _is_clock(x, motion):
        return "time"
    if i == table.index:
        return "the index"
    return "rises in equal steps" if proven else "sensor"


def _is_clock(x: np.ndarray, motion: str) -> bool:
    """Whether an unnamed leading column keeps to a straight line, as even rounded or jittered stamps do."""
    if motion != "rises":
        return motion == "even"
    x = x[np.isfinite(x)]
    spans = np.diff(x[:: max(4, len(x) // 32)])
    return bool(np.mean(np.abs(spans / np.median(spans) - 1) < 0.1) > 0.8)


def _clock(times: list[int], styles: Sequence[Style], sample: Mapping[int, np.ndarray]) -> list[int]:
    """The columns that add up to the time: the one that changes most, and the date beside a time of day."""
    dates = [i for i in times if styles[i].kind == "date" and not np.any(sample[i] % 86400 > 0)]
    best = sorted(times, key=lambda i: (i in dates, -np.count_nonzero(np.diff(sample[i]) > 0)))[:1]
    return best + dates[:1] if best and styles[best[0]].kind == "clock" else best


def _epoch_unit(time: np.ndarray, name: str) -> float:
    """Seconds, unless the stamps are a spreadsheet's days, or milli-, micro- or nanoseconds since 1970."""
    start = np.fmax.reduce(time, initial=0)
    if 2e4 < start < 1e5 and len(time) > 1:
        # As seconds, a logger's usual periods would mean rates that nobody uses, such as 1,440 or 86,400 Hz.
        period = 86400 * (time[-1] - time[0]) / (len(time) - 1)
        if "date" in name or np.isclose(period, [0.1, 0.5, 1, 2, 5, 10, 60, 300, 600], rtol=1e-2).any():
            return 86400.0
    return next((unit for unit in (1e-3, 1e-6, 1e-9) if 5e8 < start * unit < 5e9), 1.0)


def _faulty(column: Any, style: Style, healthy: str | float | None) -> np.ndarray:
    """True where the label is neither the healthy one nor missing."""
    word = fold(str(0 if healthy is None else healthy))
    value = {"true": 1.0, "false": 0.0}.get(word, number(word))
    if isinstance(column, pa.StringArray):
        good = _HEALTHY if healthy is None else {"", word}
        coded = column.fill_null("").dictionary_encode()
        cells = [fold(cell) for cell in coded.dictionary.to_pylist()]
        faulty = [cell not in good and (value is None or number(cell) != value) for cell in cells]
        return np.array(faulty, bool)[coded.indices.to_numpy()]
    if value is None:
        raise ValueError(f"the labels are numbers, but healthy={healthy!r} is not")
    x = decode(column, style)
    return (x != value) & ~np.isnan(x)
