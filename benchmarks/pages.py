"""Fill the marked parts of the manual's pages from the committed results."""

import importlib
import json
import re
from pathlib import Path

from benchmarks import machine
from benchmarks.tables import markdown

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(<!-- results: ([\w.-]+) -->\n).*?(<!-- end -->)", re.S)


def section(name: str) -> str:
    """The command, the machine and the table of benchmarks/results/NAME.json."""
    path = ROOT / "benchmarks" / "results" / f"{name}.json"
    if not path.exists():
        return "Not measured.\n"
    result = json.loads(path.read_text("utf-8"))
    kind = importlib.import_module(f"benchmarks.{result['kind']}")
    table = markdown(kind.COLUMNS, map(kind.cells, result["rows"]), padded=False)
    return f"`{result['command']}` on {machine.title(result['machine'])}:\n\n{table}\n"


def filled(page: str) -> str:
    return MARKED.sub(lambda match: match[1] + section(match[2]) + match[3], page)


def write() -> None:
    for path in (ROOT / "docs").glob("*.md"):
        path.write_text(filled(path.read_text("utf-8")), "utf-8")
