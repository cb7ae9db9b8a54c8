"""Every format but delimited text, each through its usual library."""

import contextlib
import csv
import datetime
import importlib
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxfd.io.columns import is_time
from jaxfd.io.signals import Signal, check_group, from_signals
from jaxfd.io.table import Convert, Options, Table
from jaxfd.io.text import open_text
from jaxfd.io.variables import from_variables
from jaxfd.recording import Recording, as_recording, listing

Opener = Callable[[Path, Options], Table]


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
    if len(set(names)) < len(names):
        raise ValueError(f"two columns have the same name, among {listing(names, 60)}")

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
    return from_variables(variables, options)


def _matlab(path: Path, options: Options) -> Table:
    import scipy.io

    with _reading("MATLAB"):
        hdf5 = scipy.io.matlab.matfile_version(path)[0] == 2
    library = _library("pymatreader", "mat73") if hdf5 else None
    with _reading("MATLAB"):
        variables = library.read_mat(path) if library else scipy.io.loadmat(path, simplify_cells=True)
    return from_variables(
        {name: x for name, x in variables.items() if not name.startswith(("__", "#"))}, options
    )


def _tdms(path: Path, options: Options) -> Table:
    nptdms = _library("nptdms", "tdms")
    with _reading("TDMS"):
        signals = []
        for group in nptdms.TdmsFile.read(path).groups():
            timed = any(is_time(channel.name) for channel in group.channels())
            for channel in group.channels():
                step, start = (channel.properties.get(key, 0) for key in ("wf_increment", "wf_start_offset"))
                stated = step and not (
                    timed and step == 1
                )  # A step of 1 is what a waveform has until one is set.
                time = start + step * np.arange(len(channel)) if stated else None
                signals.append(Signal(group.name, channel.name, channel[:], time))
    return from_signals(signals, options)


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
                group = getattr(file.groups[g].channel_group, "acq_name", "") or str(g)  # MDF 3 names none.
                signals.append(Signal(group, signal.name, x, signal.timestamps))
    return from_signals(signals, options)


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
    # The library fills the rows that a short file lacks with zeros, times included.
    rows = len(np.trim_zeros(record.time, "b"))
    if rows < len(record.time):
        warnings.warn(
            f"{path} ends after {rows:,} of the {len(record.time):,} rows that it should have", stacklevel=2
        )
    time = record.time[:rows]
    return from_signals([Signal("", name, x[:rows], time) for name, x in pairs], options)


def _excel(path: Path, options: Options) -> Table:
    """A sheet has titles, units and stray cells like any text file, so it is read as one."""
    calamine = _library("python_calamine", "excel")
    with _reading("Excel"), calamine.CalamineWorkbook.from_path(path) as book:
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    check_group(list(sheets), options)
    name = options.group or max(sheets, key=lambda name: sheets[name].height * sheets[name].width)

    def spell(cell: Any) -> str:
        if isinstance(cell, datetime.timedelta):
            cell = cell.total_seconds()
        if isinstance(cell, float):
            return str(cell).removesuffix(".0").replace(".", options.decimal or ".")
        return " ".join(str(cell).split())

    text = io.StringIO()
    rows = sheets[name].to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t").writerows(map(spell, row) for row in rows)
    table = open_text([text.getvalue().encode()], str(path), replace(options, encoding="utf-8"))
    return replace(table, ignored={other: "another sheet" for other in sheets if other != name})


_SUFFIXES: dict[Opener, str] = {
    _parquet: ".parquet .pq",
    _numpy: ".npy .npz",
    _matlab: ".mat",
    _tdms: ".tdms",
    _mdf: ".mf4 .mdf",
    _comtrade: ".cfg .cff",
    _excel: ".xlsx .xlsm .xlsb .xls .ods",
}
