"""Every format but delimited text, each through its usual library."""

import contextlib
import csv
import datetime
import importlib
import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxfd.io.columns import EVIDENCE, Convert, Options, Table, check_width, is_annotation, is_transposed
from jaxfd.io.text import open_text
from jaxfd.recording import Recording, as_recording, fold, listing

Opener = Callable[[Path, Options], Table]


@dataclass(frozen=True)
class Signal:
    """A vector, or a matrix of shape (time, channel), from a file whose signals may differ in their times."""

    group: str
    name: str
    values: np.ndarray
    time: np.ndarray | None = None


def opener(path: Path) -> Opener | None:
    """The function that opens this file, by its extension; None for text."""
    suffix = path.suffix.lower()
    if suffix == ".dat" and _configuration(path).is_file():
        return _comtrade
    return next((function for function, suffixes in _SUFFIXES.items() if suffix in suffixes.split()), None)


def _library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ValueError(
            f"reading this format needs the extra {extra}: pip install {module.partition('.')[0]}"
        ) from None


@contextlib.contextmanager
def _reading(kind: str) -> Iterator[None]:
    """These libraries raise all manner of errors on a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        raise ValueError(f"not a readable {kind} file ({error})") from None


def _parquet(path: Path, options: Options) -> Table:
    import pyarrow.parquet

    def batches(columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            yield from file.iter_batches(
                max(1024, 2**19 // len(columns or file.schema_arrow)), columns=columns
            )

    with _reading("Parquet"):
        first = next(batches(None), None)
    if first is None:
        raise ValueError("the table has no rows")
    names, done = first.schema.names, len(first)

    def rest(wanted: list[int], convert: Convert) -> Iterator[Recording]:
        row = 0
        for batch in batches([names[i] for i in wanted]):
            if row + len(batch) > done:
                yield convert({i: batch[names[i]][max(done - row, 0) :] for i in wanted})
            row += len(batch)

    index = names.index("__index_level_0__") if "__index_level_0__" in names else None
    return Table(names, first.columns, rest, index=index)


def _numpy(path: Path, options: Options) -> Table:
    with _reading("NumPy"), path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        variables = {"values": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if isinstance(loaded, np.ndarray) and not loaded.dtype.names:
        variables["values"] = as_recording(loaded).values
    return _variables(variables, options)


def _matlab(path: Path, options: Options) -> Table:
    import scipy.io

    with _reading("MATLAB"):
        hdf5 = scipy.io.matlab.matfile_version(path)[0] == 2
    library = _library("pymatreader", "mat73") if hdf5 else None
    with _reading("MATLAB"):
        variables = library.read_mat(path) if library else scipy.io.loadmat(path, simplify_cells=True)
    return _variables({name: x for name, x in variables.items() if not name.startswith(("__", "#"))}, options)


def _variables(variables: Mapping[str, Any], options: Options) -> Table:
    """Arrays and structures. A vector of text as long as a matrix is wide names its columns."""
    signals = [signal for name, value in variables.items() for signal in _walk(name, name, value)]
    lengths = {
        len(signal.values) for signal in signals if signal.values.ndim == 1 and len(signal.values) >= EVIDENCE
    }
    texts = {len(s.values): s.values for s in signals if s.values.dtype.kind == "U" and s.values.ndim == 1}
    arrays = []
    for signal in signals:
        x = signal.values
        if (
            x.ndim == 2
            and len(x) not in lengths
            and (x.shape[1] in lengths or is_transposed(x.shape, options))
        ):
            x = x.T
        if x.ndim == 2 and x.shape[1] in texts and x.shape[1] != len(x):
            names = texts[x.shape[1]]
            arrays += [replace(signal, name=str(name), values=x[:, i]) for i, name in enumerate(names)]
        elif x.dtype.kind != "U" or len(x) in lengths:
            arrays.append(replace(signal, values=x))
    rows = {len(signal.values) for signal in arrays if options.group in (None, signal.group)}
    if not arrays or (len(rows) > 1 and max(rows) < EVIDENCE and not options.channels):
        if any(map(_is_object, variables.values())):
            raise ValueError(
                "it holds a MATLAB object, such as a timeseries or a table, that only MATLAB can open: "
                "save its time and data as arrays, or log as 'Structure With Time'"
            )
        raise ValueError(
            f"no recording among its variables ({listing(list(variables))}): "
            "expected real vectors of one length, a matrix or a structure with time"
        )
    return _table(arrays, options)


def _is_object(value: Any) -> bool:
    """MATLAB stores an object as a reference that begins with this number."""
    reference = isinstance(value, np.ndarray) and value.dtype == np.uint32 and value.flat[:1] == 0xDD000000
    return type(value).__name__ == "MatlabOpaque" or bool(np.any(reference))


def _walk(group: str, name: str, value: Any) -> Iterator[Signal]:
    if isinstance(value, dict) and "signals" in value and "time" in value:  # Simulink's structure with time
        signals = value["signals"]
        if isinstance(signals, dict):
            several = isinstance(signals.get("values"), list)  # v7.3 gives a list for each field.
            signals = (
                [dict(zip(signals, s, strict=True)) for s in zip(*signals.values(), strict=True)]
                if several
                else [signals]
            )
        time = np.ravel(value["time"]).astype(float)
        for i, signal in enumerate(signals, 1):
            x, label = np.asarray(signal["values"]), signal.get("label")
            if x.ndim > 1 and len(x) != len(time) == x.shape[-1]:  # A matrix signal has its time last.
                x = x.reshape(-1, len(time)).T
            label = label if isinstance(label, str) and label else f"{name}.{i}"
            yield Signal(group, label, x, time if len(time) == len(x) else None)
    elif isinstance(value, dict):
        for field, item in value.items():
            yield from _walk(group, field, item)
    elif isinstance(value, np.ndarray) and not _is_object(value):
        if value.dtype.names:
            yield from _walk(group, name, {field: value[field] for field in value.dtype.names})
        elif value.dtype.kind in "fiubmMU" and value.ndim in (1, 2) and value.size > 1:
            yield Signal(group, name, value)


def _tdms(path: Path, options: Options) -> Table:
    nptdms = _library("nptdms", "tdms")
    with _reading("TDMS"):
        signals = []
        for group in nptdms.TdmsFile.read(path).groups():
            for channel in group.channels():
                step, start = (channel.properties.get(key, 0) for key in ("wf_increment", "wf_start_offset"))
                time = start + step * np.arange(len(channel)) if step else None
                signals.append(Signal(group.name, channel.name, channel[:], time))
    return _table(signals, options)


def _mdf(path: Path, options: Options) -> Table:
    asammdf = _library("asammdf", "mdf")
    with _reading("MDF"), asammdf.MDF(path) as file:
        places = [
            (None, g, c)
            for g, group in enumerate(file.groups)
            for c in range(len(group.channels))
            if c != file.masters_db.get(g)
        ]
        signals = []
        for (_, g, _), signal in zip(
            places, file.select(places, ignore_value2text_conversions=True), strict=True
        ):
            x = signal.samples
            if x.ndim == 1 and x.dtype.kind in "fiub":
                x = x if signal.invalidation_bits is None else np.where(signal.invalidation_bits, np.nan, x)
                group = file.groups[g].channel_group.acq_name or str(g)
                signals.append(Signal(group, signal.name, x, signal.timestamps))
    return _table(signals, options)


def _configuration(path: Path) -> Path:
    return (
        path.with_suffix(".CFG" if path.suffix.isupper() else ".cfg")
        if path.suffix.lower() == ".dat"
        else path
    )


def _comtrade(path: Path, options: Options) -> Table:
    comtrade = _library("comtrade", "comtrade")
    with _reading("COMTRADE"):
        record = comtrade.load(
            str(_configuration(path)),
            encoding=options.encoding,
            use_numpy_arrays=True,
            use_double_precision=True,
        )
    status = [np.asarray(x, bool) for x in record.status]
    pairs = zip(
        [*record.analog_channel_ids, *record.status_channel_ids], [*record.analog, *status], strict=True
    )
    return _table([Signal("", name, x, record.time) for name, x in pairs], options)


def _excel(path: Path, options: Options) -> Table:
    """A sheet has titles, units and stray cells like any text file, so it is read as one."""
    calamine = _library("python_calamine", "excel")
    with _reading("Excel"), calamine.CalamineWorkbook.from_path(path) as book:
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    _check_group(list(sheets), options)
    name = options.group or max(sheets, key=lambda name: sheets[name].height * sheets[name].width)

    def spell(cell: Any) -> str:
        if isinstance(cell, datetime.timedelta):
            cell = cell.total_seconds()
        return " ".join(str(cell).split()).removesuffix(".0")

    text = io.StringIO()
    rows = sheets[name].to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t").writerows(map(spell, row) for row in rows)
    table = open_text([text.getvalue().encode()], str(path), replace(options, encoding="utf-8"))
    return replace(table, ignored={other: "another sheet" for other in sheets if other != name})


def _check_group(groups: list[str], options: Options) -> None:
    if options.group is not None and options.group not in groups:
        raise ValueError(f"no group named {options.group!r}; found {listing(groups, 60)}")


def _table(signals: list[Signal], options: Options) -> Table:
    """The signals on one time base: that of the channels asked for, or else the one with the most values."""
    _check_group(list(dict.fromkeys(signal.group for signal in signals)), options)
    signals = [s for s in signals if len(s.values) and options.group in (None, s.group)]
    if not signals:
        raise ValueError("it holds no signals")
    owners: dict[str, set[str]] = {}
    for signal in signals:
        owners.setdefault(signal.name, set()).add(signal.group)
    bases: list[list[Signal]] = []
    for signal in signals:
        # Groups that repeat each other's names are separate runs.
        apart = len(owners[signal.name]) > 1
        base = next(
            (b for b in bases if _simultaneous(b[0], signal) and not (apart and b[0].group != signal.group)),
            [],
        )
        bases += [] if base else [base]
        base.append(signal)

    def is_asked(signal: Signal) -> bool:
        return any(
            fold(signal.name) in (fold(name), fold(name.rpartition("[")[0]))
            for name in options.channels or ()
        )

    base = max(bases, key=lambda b: (sum(map(is_asked, b)), sum(signal.values.size for signal in b)))
    used = {signal.name for signal in base}
    others = [signal for b in bases if b is not base for signal in b]
    if elsewhere := [signal.name for signal in others if is_asked(signal) and signal.name not in used]:
        together = [signal.name for signal in base if is_asked(signal)]
        raise ValueError(f"{listing(elsewhere)} and {listing(together)} are sampled at different times")
    ignored = {
        (f"{s.group}/{s.name}" if s.name in used else s.name): f"in group {s.group!r}, with other rows"
        for s in others
    }
    sensors = [signal for signal in base if signal.values.ndim == 2 or not is_annotation(signal.name)]
    check_width(sum(signal.values[0].size for signal in base if signal.values.ndim == 2))
    names: list[str] = []
    columns: list[Any] = []
    for signal in base:
        x = signal.values
        alone = len(sensors) == 1 and signal is sensors[0] and x.ndim == 2
        vectors = [x] if x.ndim == 1 else list(x.T)
        names += ["" if alone else signal.name + f"[{i + 1}]" * (x.ndim - 1) for i in range(len(vectors))]
        columns += map(_column, vectors)
    if base[0].time is not None:
        names, columns = [*names, "time (s)"], [*columns, np.asarray(base[0].time, float)]
    return Table(names, columns, ignored=ignored)


def _simultaneous(a: Signal, b: Signal) -> bool:
    if len(a.values) != len(b.values) or a.time is None or b.time is None:
        return len(a.values) == len(b.values) and a.time is b.time
    return a.time is b.time or bool(np.abs(a.time - b.time).max() <= np.ptp(a.time) / len(a.time) / 2)


def _column(x: np.ndarray) -> Any:
    if x.dtype.kind in "fiu":
        return x.astype(np.float32 if x.dtype.kind == "f" and x.itemsize <= 4 else np.float64, copy=False)
    return pa.array(x.astype(str) if x.dtype.kind in "cOS" else x)


_SUFFIXES: dict[Opener, str] = {
    _parquet: ".parquet .pq",
    _numpy: ".npy .npz",
    _matlab: ".mat",
    _tdms: ".tdms",
    _mdf: ".mf4 .mdf",
    _comtrade: ".cfg .cff",
    _excel: ".xlsx .xlsm .xlsb .xls .ods",
}
