"""What a mean over many calls cannot show of a stream: its slowest pushes, and its state after many rows."""

import mmap
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Call
from benchmarks.suites import stream
from jaxfd.methods.base import BUILT_IN
from jaxfd.stream import Stream

COLUMNS = ["row", "median, µs", "99th percentile, µs"]


def run(quick: bool) -> Iterator[dict[str, Any]]:
    """The median and the 99th percentile of single pushes, in seconds, for ours and for each installed peer."""
    for method in ["cfan", "pca"] if quick else BUILT_IN:
        job = stream.one_row(method)
        calls = {f"{method}, one row": job.ours}
        for name, prepare in job.peers.items():
            try:
                calls[f"{method}, one row, {name}"] = prepare()
            except ImportError:
                continue
        calls[f"{method}, 10 ms"] = stream.ten_milliseconds(method).ours
        times: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(4 if quick else 10):
            for name, call in calls.items():
                times[name] += [_seconds(call) for _ in range(300)]
        for name, taken in times.items():
            yield {"name": name, "median": float(np.median(taken)), "p99": float(np.percentile(taken, 99))}
    if sys.platform == "linux":
        yield {"name": "linear, a long stream"} | long_stream(count=10**7 if quick else 10**8)


def cells(row: dict[str, Any]) -> list[str]:
    if "drift" in row:
        found = (
            f"{row['rows']:,} rows gain {row['bytes gained']:,} bytes, and scores drift by {row['drift']:g}"
        )
        return [f"{row['name']}: {found}", "", ""]
    return [row["name"], f"{row['median'] * 1e6:.1f}", f"{row['p99'] * 1e6:.1f}"]


def long_stream(method: str = "linear", count: int = 10**8) -> dict[str, float]:
    """Push one recording over and over, on Linux. Its scores must not change, and neither must the memory held."""
    watching, block = Stream(stream.fitted(method)), stream.healthy(2**14, 1)
    early = [watching.push(block).score for _ in range(64)][-1]
    resident, start, before = _resident(), time.perf_counter(), watching.rows
    while watching.rows < count:
        late = watching.push(block).score
    return {
        "rows": watching.rows,
        "rows per second": (watching.rows - before) / (time.perf_counter() - start),
        "bytes gained": _resident() - resident,
        "drift": float(np.abs(late - early).max()),
    }


def _seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
