"""Print tables, facts and progress. Names from users' files stay text: no markup, no control characters."""

import contextlib
import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any


def plain(text: object) -> str:
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in str(text))


def say(text: str = "") -> None:
    print(plain(text))


def note(text: str) -> None:
    print(f"jaxfd: {plain(text)}", file=sys.stderr)


def facts(pairs: Mapping[str, object]) -> None:
    width = max(map(len, pairs))
    for name, value in pairs.items():
        say(f"{name:{width}}  {value}")


def table(header: Sequence[str], rows: Sequence[Sequence[object]], left: Sequence[int] = ()) -> None:
    """Columns are set to the right, except those in `left`. Lines are never wrapped or cut."""
    cells = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(widths[i]) if i in left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        print("  ".join(padded).rstrip())


def as_json(content: Any, indent: int | None = 1) -> None:
    """NaN, which JSON lacks, is printed as null."""

    def finite(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: finite(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [finite(value) for value in node]
        return None if isinstance(node, float) and not math.isfinite(node) else node

    print(json.dumps(finite(content), indent=indent), flush=True)


@contextlib.contextmanager
def progress(what: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback that draws a bar on standard error, or None where that is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
