"""Fill the marked parts of the manual's pages from the committed results."""

import importlib
import json
import re
from pathlib import Path
from typing import Any

from benchmarks import machine
from benchmarks.tables import duration, markdown

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(<!-- results: ([\w. -]+) -->\n).*?(<!-- end -->)", re.S)


def section(names: str) -> str:
    """The command, the machine and the table of benchmarks/results/NAME.json, or of several side by side."""
    paths = [ROOT / "benchmarks" / "results" / f"{name}.json" for name in names.split()]
    if not all(path.exists() for path in paths):
        return "Not measured.\n"
    first, *others = results = [json.loads(path.read_text("utf-8")) for path in paths]
    if others:
        runs = "\n".join(f"- {_heading(result)}: {_tally(result)}." for result in results)
        return f"{runs}\n\n{_side_by_side(results)}\n"
    kind = importlib.import_module(f"benchmarks.{first['kind']}")
    return f"{_heading(first)}:\n\n{markdown(kind.COLUMNS, map(kind.cells, first['rows']), padded=False)}\n"


def _heading(result: dict[str, Any]) -> str:
    return f"`{result['command']}` on {machine.title(result['machine'])}"


def _tally(result: dict[str, Any]) -> str:
    judged = [row["met"] for row in result["rows"] if row.get("met") is not None]
    return f"{sum(judged)} of {len(judged)} rows meet their goal"


def _side_by_side(results: list[dict[str, Any]]) -> str:
    runs = [{row["name"]: row for row in result["rows"] if "ours" in row} for result in results]
    goals = {name: row["goal"] for run in runs for name, row in run.items() if row["met"] is not None}
    machines = [result["machine"] for result in results]
    header = [f"JAX {m['versions']['jax']}, {m['cores']} core{'s' * (m['cores'] > 1)}" for m in machines]
    lines = ([name, goal, *(_figure(run.get(name)) for run in runs)] for name, goal in goals.items())
    return markdown(["row", "goal", *header], lines, padded=False)


def _figure(row: dict[str, Any] | None) -> str:
    if not row or row["met"] is None:
        return "not run"
    reached = f"{row['share_of_limit']:.0%}" if "limit" in row["goal"] else f"{row['ratio']:.3g}x"
    return f"{duration(row['ours']['median'])}, {reached}" + " SHORT" * (not row["met"])


def filled(page: str) -> str:
    return MARKED.sub(lambda match: match[1] + section(match[2]) + match[3], page)


def write() -> None:
    for path in (ROOT / "docs").glob("*.md"):
        path.write_text(filled(path.read_text("utf-8")), "utf-8")
