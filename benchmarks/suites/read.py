"""Reading a clean CSV file into a (time, channel) array."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Call, Cases, Job
from jaxfd.io.reader import read, read_pieces

ROWS = 100_000
CHANNELS = ["i_a", "i_b", "i_c", "u_dc_pos", "u_dc_neg", "u_grid", "i_grid"]


def cases(quick: bool) -> Cases:
    megabytes = 100 if quick else 1000
    yield f"csv/{megabytes}MB", functools.partial(_whole, megabytes)
    yield "csv-pieces/100MB", _pieces
    yield "csv-to-array/100MB", _to_array


@functools.cache
def _file(megabytes: int) -> tuple[Path, np.ndarray, int]:
    """A file of about this size that repeats one block of values, the block, and the number of repeats."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    path = folder / "run.csv"
    block = np.random.default_rng(0).normal(0, 100, (ROWS, len(CHANNELS))).round(5)
    sensors = {name: pa.array(column) for name, column in zip(CHANNELS, block.T, strict=True)}
    repeats = 0
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            table = pa.table({"time": (repeats * ROWS + np.arange(ROWS)) / 10_000} | sensors)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not repeats))
            repeats += 1
    return path, block, repeats


def _whole(megabytes: int) -> Job:
    """Against pyarrow alone, which builds no array. The goal is at most 1.2 times as long."""
    path, block, _ = _file(megabytes)
    return Job(
        lambda: read(path).values[-ROWS:].copy(),  # Checking every block would take several times the memory.
        peers={"pyarrow.read_csv": lambda: lambda: len(pyarrow.csv.read_csv(path))},
        reference=lambda: block,
        goal=0.834,
    )


def _pieces() -> Job:
    path, _, repeats = _file(100)
    return Job(
        lambda: np.array(sum(map(len, read_pieces(path)))),
        peers={"pyarrow.open_csv": lambda: lambda: sum(map(len, pyarrow.csv.open_csv(path)))},
        reference=lambda: np.array(repeats * ROWS),
        goal=0.834,
    )


def _to_array() -> Job:
    """Against the data frame libraries, up to the same array."""
    path, block, _ = _file(100)

    def polars() -> Call:
        import polars

        return lambda: polars.read_csv(path).drop("time").to_numpy(order="c")[-ROWS:]

    def pandas() -> Call:
        import pandas

        return lambda: pandas.read_csv(path, engine="pyarrow")[CHANNELS].to_numpy()[-ROWS:]

    return Job(
        lambda: read(path).values[-ROWS:], peers={"polars": polars, "pandas": pandas}, reference=lambda: block
    )
