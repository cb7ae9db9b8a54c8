"""Draw envelopes, events and contributions on matplotlib axes."""

import datetime
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxfd.events import Event
from jaxfd.location import BEFORE, Contributions
from jaxfd.report._envelope import ALARM, LABEL, SCORE, TIME, Envelope

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, GREY, FAINT, BLUE, AMBER, RED = "#1c2530", "#667085", "#c3c9d4", "#2f6690", "#e09a12", "#c5322d"
MOST_LANES, MOST_BARS = 12, 7
LONGEST_CLOSE_UP = 8192
LOWEST_SCORE = 0.1
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
CAPTION: dict[str, Any] = AS_TEXT | {"fontsize": "small", "va": "bottom"}
DATES = 1e8, 1e10  # Times in this range are seconds since 1970.


class Axis(NamedTuple):
    """Row `r` is drawn at `origin + step · r`."""

    origin: float
    step: float
    label: str

    def at(self, rows: np.ndarray | float) -> np.ndarray:
        return self.origin + self.step * np.asarray(rows)


def axis(envelope: Envelope) -> Axis:
    """In seconds where time runs evenly, and otherwise in rows, so that a gap takes no room."""
    time, rows = envelope.low[:, TIME], envelope.starts
    if len(time) > 1 and (span := time[-1] - time[0]) > 0:
        step = span / (rows[-1] - rows[0])
        if np.abs(time - time[0] - step * (rows - rows[0])).max() <= max(span / 500, step):
            since = np.floor(time[0]) if is_date(time[0]) else 0
            label = f"seconds from {clock(since, 0)}" if since else "time, s"
            return Axis(time[0] - since - step * rows[0], step, label)
    return Axis(0, 1, "row")


def is_date(seconds: float) -> bool:
    return DATES[0] < seconds < DATES[1]


def clock(seconds: float, decimals: int) -> str:
    if not is_date(seconds):
        return f"{seconds:,.{decimals}f} s"
    moment = datetime.datetime.fromtimestamp(round(seconds, decimals), datetime.UTC)
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}"[: 20 + decimals].rstrip(".")


def close_up(event: Event) -> tuple[int, int]:
    """The rows to show: the event with a margin, or the start of a long one."""
    margin = min(max((event.stop - event.start) // 3, 64), BEFORE)
    return max(event.start - margin, 0), min(event.stop + margin, event.start + LONGEST_CLOSE_UP)


def signals(ax: "Axes", envelope: Envelope, names: Sequence[str], columns: Sequence[int]) -> None:
    """A lane for each of these channels, scaled to its own range, which is written above it."""
    x = _frame(ax, envelope)
    for lane, column in enumerate(columns):
        # Halves subtract without overflow.
        low, high = envelope.low[:, column] / 2, envelope.high[:, column] / 2
        least, most = np.fmin.reduce(low, initial=np.nan), np.fmax.reduce(high, initial=np.nan)
        middle, span = least / 2 + most / 2, (most - least) or 1
        low, high = (0.36 - lane + 0.62 * (edge - middle) / span for edge in (low, high))
        _band(ax, x, low, high, BLUE)
        above: dict[str, Any] = CAPTION | {"transform": ax.get_yaxis_transform()}
        ax.text(0.004, 0.7 - lane, plain(names[column], 32), color=INK, **above)
        ax.text(0.996, 0.7 - lane, _range(2 * least, 2 * most), color=GREY, ha="right", **above)
    ax.set(ylim=(1 - len(columns), 1), yticks=[])
    ax.spines["left"].set_visible(False)


def score(ax: "Axes", envelope: Envelope) -> None:
    """The score on a logarithmic scale, its limit and its alarms, over a strip that marks the labelled faults."""
    x = _frame(ax, envelope)
    low, high = (np.clip(edge[:, SCORE], LOWEST_SCORE / 2, 1e30) for edge in (envelope.low, envelope.high))
    alarm = envelope.high[:, ALARM] > 0
    # Strokes, since an area one bucket wide can vanish.
    stems = np.column_stack([np.ones_like(high), high, high * np.nan])[alarm].ravel()
    ax.plot(x[alarm].repeat(3), stems, color=AMBER, linewidth=1.4, zorder=0.5, label="alarm")
    _band(ax, x, low, np.where(alarm, np.maximum(low, 1), high), GREY)
    ax.axhline(1, color=INK, linewidth=0.8, linestyle=(0, (4, 3)), label="limit")
    if (faulty := envelope.high[:, LABEL] > 0).any():
        strip, where = np.where(faulty, 0.025, np.nan), ax.get_xaxis_transform()
        ends = np.column_stack([x, x + envelope.size * axis(envelope).step / 2]).ravel()
        ax.plot(ends, strip.repeat(2), color=INK, linewidth=2.5, transform=where, label="labelled faulty")
    decades = np.log10(np.fmax.reduce(high, initial=4))
    ticks = 10.0 ** np.arange(0, decades + 0.2, np.ceil(decades / 4))
    ax.set(yscale="log", ylim=(LOWEST_SCORE, 10 ** (1.12 * decades + 0.12)), ylabel="score")
    ax.set_yticks(
        [LOWEST_SCORE, *ticks],
        [f"{tick:.4g}".replace("e+0", "e").replace("e+", "e") for tick in (LOWEST_SCORE, *ticks)],
    )
    ax.set_yticks([], minor=True)


def shade(ax: "Axes", envelope: Envelope, start: int, stop: int, name: str = "") -> None:
    """Mark an event's rows, with a name above the axes."""
    left, right = axis(envelope).at(np.array([start, min(stop, envelope.first + envelope.rows)]) - 0.5)
    ax.axvspan(left, right, color=RED, alpha=0.13, linewidth=1.5, zorder=0)
    if name:
        above: dict[str, Any] = CAPTION | {"transform": ax.get_xaxis_transform()}
        ax.text((left + right) / 2, 1, name, color=RED, ha="center", **above)


def contributions(ax: "Axes", found: Contributions, names: Sequence[str], behind: Sequence[str]) -> None:
    """The largest contributions, with those of the channels `behind` the event in red."""
    order = np.argsort(-found.shares, kind="stable")[:MOST_BARS]
    colours = [RED if names[i] in behind else FAINT for i in order]
    ax.barh(-np.arange(len(order)), found.shares[order] / found.rows, 0.72, color=colours)
    ax.set_yticks(-np.arange(len(order)), [plain(names[i], 20) for i in order], **AS_TEXT)
    ax.tick_params("y", length=0)
    ax.locator_params("x", nbins=4)
    ax.xaxis.set_major_formatter("{x:.4g}")
    ax.set_xlabel("contribution (about 1 when healthy)")
    ax.spines[["top", "right"]].set_visible(False)


def lanes(names: Sequence[str], events: Sequence[Event]) -> list[int]:
    """The channels to draw. Where there are too many, those behind these events go first."""
    wanted = dict.fromkeys([*(name for event in events for name in event.channels), *names])
    return sorted(names.index(name) for name in list(wanted)[:MOST_LANES])


def plain(name: str, most: int) -> str:
    """SVG cannot hold control characters."""
    name = "".join(c if c.isprintable() else " " for c in name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _frame(ax: "Axes", envelope: Envelope) -> np.ndarray:
    """Set up the horizontal axis, and give the middle of each bucket on it."""
    along, stop = axis(envelope), envelope.first + max(envelope.rows, 1)
    ax.set(xlim=along.at(np.array([envelope.first, stop]) - 0.5), xlabel=along.label)
    ax.locator_params("x", nbins=5, integer=along.label == "row")
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.spines[["top", "right"]].set_visible(False)
    return along.at((envelope.starts + np.minimum(envelope.starts + envelope.size, stop) - 1) / 2)


def _band(ax: "Axes", x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    if np.array_equal(low, high, equal_nan=True):
        ax.plot(x, high, color=colour, linewidth=0.9)
        return
    band = ax.fill_between(x, low, high, color=colour, linewidth=0.7, joinstyle="round")
    if len(parts := band.get_paths()) > 1:  # Missing rows split it, and SVG repeats the style for each part.
        whole = parts[0].make_compound_path(*parts)
        band.set_verts_and_codes([whole.vertices], [whole.codes])  # type: ignore[list-item]


def _range(least: float, most: float) -> str:
    """With enough digits to tell its ends apart."""
    if np.isnan(least):
        return "no values"
    digits = next((n for n in range(4, 13) if f"{least:.{n - 1}g}" != f"{most:.{n - 1}g}"), 4)
    return f"{least:.{digits}g} to {most:.{digits}g}"
