"""The report's figures, as SVG in data URIs. An image can run no script, whatever the names in it."""

import base64
import contextlib
import io
import re
import warnings
from collections.abc import Iterator, Sequence

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxfd.events import Event
from jaxfd.report import _drawing as draw
from jaxfd.report._digest import Digest
from jaxfd.report._envelope import Envelope

WIDE, NARROW = 10.4, 3.8  # inches
LANE, SCORE, BAR = 0.5, 1.0, 0.16
CLOSE_LANES = 3
STYLE = {
    "svg.fonttype": "none",  # The browser has the glyphs of every script.
    "svg.hashsalt": "jaxfd",
    "font.size": 10,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "axes.labelsize"], 8.5),
    **dict.fromkeys(["xtick.color", "ytick.color", "axes.labelcolor"], draw.GREY),
    "axes.edgecolor": draw.FAINT,
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def overview(digest: Digest, events: Sequence[Event], names: Sequence[str], width: float) -> Figure:
    """The score over the signals, for the whole recording. `events` are shaded and named."""
    columns, envelope = draw.lanes(digest.model.channels, events), digest.envelope
    figure, (score, signals) = _stack(width, [(0.22, 1.6 * SCORE), (0.1, LANE * len(columns))])
    draw.score(score, envelope)
    draw.signals(signals, envelope, digest.model.channels, columns)
    score.set(xticks=[], xlabel="")
    taken = -float("inf")
    for event, name in zip(events, names, strict=True):
        place = (event.start + event.stop) / 2 / envelope.rows * width
        if clear := place - taken > 0.06 + 0.07 * len(name):
            taken = place
        rows = digest.first + event.start, digest.first + event.stop
        draw.shade(score, envelope, *rows, name if clear else "")
        draw.shade(signals, envelope, *rows)
    return figure


def close_up(digest: Digest, event: Event) -> Figure:
    """The score and the channels that contribute most, around the event, and the contributions."""
    names, found = digest.model.channels, digest.contributions(event)
    rows = digest.around(event).between(*draw.close_up(event))
    envelope = Envelope(len(names), digest.first + rows.first, most=640)
    envelope.add(rows.table)
    columns = (-found.shares).argsort(kind="stable")[:CLOSE_LANES].tolist()
    panels = [
        (0.05, SCORE),
        (0.08, 1.15 * LANE * len(columns)),
        (0.55, BAR * min(len(names), draw.MOST_BARS)),
    ]
    figure, (score, signals, bars) = _stack(NARROW, panels)
    draw.score(score, envelope)
    draw.signals(signals, envelope, names, columns)
    score.set(xticks=[], xlabel="")
    for ax in (score, signals):
        draw.shade(ax, envelope, digest.first + event.start, digest.first + event.stop)
    draw.contributions(bars, found, names, event.channels)
    box, room = bars.get_position(), 0.022 * max(len(label.get_text()) for label in bars.get_yticklabels())
    bars.set_position((left := max(box.x0, room + 0.02), box.y0, box.x1 - left, box.height))
    return figure


def uri(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # A hundredth of a point is finer than any screen, and the other digits are half of the file.
    svg = re.sub(r"(?m)^L (-?\d+\.\d\d)\d* (-?\d+\.\d\d)\d* $\n", r"L\1 \2 ", text.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(svg[svg.index("<svg") :].encode()).decode()


def _stack(width: float, panels: Sequence[tuple[float, float]]) -> tuple[Figure, list[Axes]]:
    """Axes from the top down, each given by the space above it and its height, in inches.

    A layout engine would draw each figure twice more.
    """
    height = sum(map(sum, panels)) + 0.45
    figure, top = Figure((width, height)), height
    for space, tall in panels:
        top -= space + tall
        figure.add_axes((0.55 / width, top / height, 1 - 0.75 / width, tall / height))
    return figure, figure.axes
