"""Find the suites, run the rows asked for and tabulate them."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks import suites
from benchmarks.harness import measure

COLUMNS = [
    "row",
    "warm",
    "spread",
    "compile",
    "transfer",
    "error",
    "fastest peer",
    "ratio",
    "of limit",
    "goal",
]


def run(patterns: list[str], quick: bool, with_peers: bool) -> Iterator[dict[str, Any]]:
    """Yield the figures of each row whose name, `suite/case`, matches one of the patterns."""
    for suite in pkgutil.iter_modules(suites.__path__):
        for case, build in importlib.import_module(f"{suites.__name__}.{suite.name}").cases(quick):
            name = f"{suite.name}/{case}"
            if not patterns or any(re.search(pattern, name) for pattern in patterns):
                print(name, file=sys.stderr)
                yield {"name": name} | measure(build(), 0.1 if quick else 0.5, with_peers)


def cells(row: dict[str, Any]) -> list[str]:
    ours, fastest = row["ours"], row["fastest_peer"]
    peer = [f"{fastest}: {_duration(row['peers'][fastest]['median'])}"] if fastest else []
    if row["not_run"]:
        peer.append(f"not run: {', '.join(row['not_run'])}")
    return [
        row["name"],
        _duration(ours["median"]),
        f"{ours['spread']:.0%}",
        _duration(ours["compile"]),
        _duration(ours["transfer"]),
        "" if ours["error"] is None else f"{ours['error']:.0e}",
        "; ".join(peer),
        "" if row["ratio"] is None else f"{row['ratio']:.3g}x",
        "" if row["share_of_limit"] is None else f"{row['share_of_limit']:.0%}",
        {None: "", True: f"{row['goal']}: met", False: f"{row['goal']}: SHORT"}[row["met"]],
    ]


def _duration(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3)]:
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
