"""Fill the page's template."""

import collections
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxfd.events import Detection, Event
from jaxfd.findings import in_words
from jaxfd.io.atomic import replacing
from jaxfd.recording import listing
from jaxfd.report import _drawing as draw
from jaxfd.report._digest import Digest
from jaxfd.report._envelope import LABEL

if TYPE_CHECKING:
    from jaxfd.isolation import Library

Found = Detection | Digest | Sequence[Detection | Digest]
UNITS = {"days": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}
CLOSE_UPS = 20  # In the whole page, though each recording with plots gets one.
PLOT_BYTES = 3_000_000  # Once the plots have taken this much, further recordings get none.
URGENCY = ("fault", "doubtful", "unjudged", "healthy")


class Table(NamedTuple):
    """A table of your own, shown under the verdict. Columns are set to the right, except those in `left`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    left: Sequence[int] = ()
    notes: Sequence[str] = ()


def write(found: Found, path: str | os.PathLike, **options: Any) -> None:
    """Write `html(found, **options)` to `path`. A file already there is replaced only by a complete one."""
    page = html(found, **options)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def html(
    found: Found,
    *,
    title: str = "Fault report",
    library: "Library | None" = None,
    tables: Sequence[Table] = (),
) -> str:
    """The page for a result of `jaxfd.detect`, a `Digest`, or a list of them. `library` names a result's faults."""
    import jinja2

    from jaxfd.report import _figures

    given = found if isinstance(found, Sequence) else [found]
    digests = [each if isinstance(each, Digest) else Digest.of(each, library=library) for each in given]
    if not digests:
        raise ValueError("expected at least one result of jaxfd.detect, got none")
    if not all(digest.counts["rows"] for digest in digests):
        raise ValueError("a recording has no rows to report: if it came from a stream, add the flush too")
    counts = [len(digest.shown()) for digest in digests]
    each = max(n for n in range(1, CLOSE_UPS + 1) if n == 1 or np.minimum(counts, n).sum() <= CLOSE_UPS)
    with _figures.styled():
        drawn, room = {}, PLOT_BYTES
        for i in sorted(range(len(digests)), key=lambda i: URGENCY.index(digests[i].verdict()[0])):
            drawn[i] = section = _section(digests[i], each, plots=room > 0)
            plots = [section["wide"], section["narrow"], *(event["figure"] for event in section["events"])]
            room -= sum(map(len, filter(None, plots)))
    sections = [drawn[i] for i in range(len(digests))]
    loader, strict = jinja2.PackageLoader("jaxfd.report", "."), jinja2.StrictUndefined
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=strict, trim_blocks=True)
    return pages.get_template("page.html").render(title=title, sections=sections, tables=tables)


def _section(digest: Digest, close_ups: int, plots: bool) -> dict[str, Any]:
    from jaxfd.report import _figures

    shown = digest.shown()
    events = sorted(shown, key=lambda event: event.start)
    entries = [_entry(digest, event) | {"number": number} for number, event in enumerate(events, 1)]
    for event, entry in zip(events, entries, strict=True):
        entry["figure"] = (
            plots and event in shown[:close_ups] and _figures.uri(_figures.close_up(digest, event))
        )
    word, sentence = digest.verdict()
    headline, reason = re.split("[:.] ?", sentence, maxsplit=1)
    numbers = [str(entry["number"]) for entry in entries if entry["stands_out"]]
    marked = events if numbers else []
    known = {"known faults": listing(digest.library.names, 30)} if digest.library else {}
    return {
        "name": digest.name,
        "verdict": word,
        "headline": headline,
        "reason": reason[:1].upper() + reason[1:],
        "events": entries,
        "standing_out": digest.standing_out,
        "weak": digest.events - digest.standing_out,
        "timed": any(entry["time"] for entry in entries),
        "named": collections.Counter(entry["fault"] for entry in entries if entry["fault"]).most_common(),
        "labelled": (digest.envelope.high[:, LABEL] > 0).any(),
        "wide": plots and _figures.uri(_figures.overview(digest, marked, numbers, _figures.WIDE)),
        "narrow": plots and _figures.uri(_figures.overview(digest, marked, numbers, _figures.NARROW)),
        "bucket": digest.envelope.size,
        "undrawn": max(len(digest.model.channels) - draw.MOST_LANES, 0),
        "facts": digest.facts(),
        "metrics": in_words(digest.metrics()),
        "model": digest.model.describe() | known,
        "far": digest.model.far,
        "supported_far": digest.model.supported_far,
    }


def _entry(digest: Digest, event: Event) -> dict[str, Any]:
    rows, rate = event.stop - event.start, float(digest.model.rate)
    decimals = 4 if np.isnan(rate) else int(np.clip(np.ceil(np.log10(rate) - 0.01), 0, 6))
    return {
        "start": digest.first + event.start,
        "rows": rows,
        "time": "" if event.start_time is None else draw.clock(event.start_time, decimals),
        "length": "" if np.isnan(rate) else _duration(rows / rate),
        "peak": f"{event.peak:,.0f}" if 100 <= event.peak < 1e6 else f"{event.peak:.3g}",
        "channels": listing(event.channels, 6),
        "fault": digest.likely_fault(event),
        "stands_out": digest.false_alarms.stands_out(event),
        "cut": draw.close_up(event)[1] < event.stop,
    }


def _duration(seconds: float) -> str:
    unit = next((name for name, size in UNITS.items() if seconds >= size), "µs")
    return f"{seconds / UNITS[unit]:,.1f} {unit}"
