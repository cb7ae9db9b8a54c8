"""Find the suites, run the rows asked for and tabulate them."""

import importlib
import pkgutil
import re
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.harness import measure
from benchmarks.tables import duration

COLUMNS = [
    "row",
    "warm",
    "spread",
    "compile",
    "transfer",
    "error",
    "NumPy f64",
    "fastest peer",
    "ratio",
    "of limit",
    "goal",
]
TOLERANCE = 2e-3


def run(
    patterns: list[str],
    quick: bool,
    with_peers: bool,
    trace: Path | None = None,
    budget: float = float("inf"),
) -> Iterator[dict[str, Any]]:
    """Yield the figures of each row whose name, `suite/case`, matches a pattern. None starts after `budget` s."""
    start = time.monotonic()
    for suite in pkgutil.iter_modules(suites.__path__):
        for case, build in importlib.import_module(f"{suites.__name__}.{suite.name}").cases(quick):
            name = f"{suite.name}/{case}"
            if patterns and not any(re.search(pattern, name) for pattern in patterns):
                continue
            if (spent := time.monotonic() - start) > budget:
                yield {"name": name, "skipped": "out of time"}
                continue
            print(f"{spent:4.0f} s  {name}", file=sys.stderr)
            folder = trace and trace / re.sub(r"\W+", "-", name)
            try:
                yield {"name": name} | measure(build(), 0.1 if quick else 0.5, with_peers, folder)
            except ImportError as error:
                yield {"name": name, "skipped": str(error)}
            except Exception as error:  # One broken row must not cost the others their figures.
                traceback.print_exc()
                yield {"name": name, "failed": f"{type(error).__name__}: {error}".splitlines()[0]}


def wrong(row: dict[str, Any]) -> bool:
    """Whether the row failed, or its result is not the reference's."""
    return "failed" in row or ("ours" in row and not (row["ours"]["error"] or 0) <= TOLERANCE)


def cells(row: dict[str, Any]) -> list[str]:
    if "ours" not in row:
        why = f"FAILED: {row['failed']}" if "failed" in row else f"not run: {row['skipped']}"
        return [row["name"], *[""] * (len(COLUMNS) - 2), why[:80]]
    ours, fastest = row["ours"], row["fastest_peer"]
    peer = [f"{fastest}: {_timed(row['peers'][fastest])}"] if fastest else []
    if row["not_run"]:
        peer.append(f"not run: {', '.join(row['not_run'])}")
    return [
        row["name"],
        _timed(ours),
        f"{ours['spread']:.0%}",
        duration(ours["compile"]),
        duration(ours["transfer"]),
        "" if ours["error"] is None else f"{ours['error']:.0e}" + " WRONG" * wrong(row),
        "" if row["reference"] is None else duration(row["reference"]),
        "; ".join(peer),
        "" if row["ratio"] is None else f"{row['ratio']:.3g}x",
        "" if row["share_of_limit"] is None else f"{row['share_of_limit']:.0%}",
        {None: "", True: f"{row['goal']}: met", False: f"{row['goal']}: SHORT"}[row["met"]],
    ]


def _timed(contender: dict[str, Any]) -> str:
    return duration(contender["median"]) + (f" ({contender['quality']})" if "quality" in contender else "")
