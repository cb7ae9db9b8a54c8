"""The report's plots, for a result of `jaxfd.detect`. Each draws on `ax`, or on new axes, and returns them."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from jaxfd import location
from jaxfd.events import Detection, Event
from jaxfd.recording import by_name
from jaxfd.report import _drawing as draw
from jaxfd.report._envelope import Envelope

__all__ = ["contributions", "score", "signals"]


def score(result: Detection, event: Event | None = None, *, ax: Axes | None = None) -> Axes:
    """The score against its limit, with the alarms and any labels: of every row, or close up on one event."""
    envelope, ax = _envelope(result, event), _axes(ax, 2.5)
    draw.score(ax, envelope)
    if event:
        draw.shade(ax, envelope, event.start, event.stop)
    return ax


def signals(
    result: Detection,
    event: Event | None = None,
    *,
    channels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A lane for each channel, of every row or close up on one event. By default up to 12, the event's among them."""
    envelope, names = _envelope(result, event), result.model.channels
    wanted = [channels] if isinstance(channels, str) else channels
    columns = by_name(names, wanted) if wanted else draw.lanes(names, [event] if event else [])
    ax = _axes(ax, 0.8 + 0.6 * len(columns))
    draw.signals(ax, envelope, names, columns)
    if event:
        draw.shade(ax, envelope, event.start, event.stop)
    return ax


def contributions(result: Detection, event: Event, *, ax: Axes | None = None) -> Axes:
    """How much of the event each of the leading channels explains."""
    _check(result, event)
    found = location.contributions(result.model, result.recording.values, event.start, event.stop)
    ax = _axes(ax, 2.5)
    draw.contributions(ax, found, result.model.channels, event.channels)
    return ax


def _check(result: Detection, event: Event | None) -> None:
    if not isinstance(result, Detection):
        raise ValueError(f"expected the result of jaxfd.detect, got {type(result).__name__}")
    if event is not None and not (isinstance(event, Event) and event.stop <= len(result.score)):
        raise ValueError(f"expected one of the result's events, got {event!r}; axes are given as ax=")


def _envelope(result: Detection, event: Event | None) -> Envelope:
    _check(result, event)
    start, stop = draw.close_up(event) if event else (0, len(result.score))
    return Envelope.of(result, start, min(stop, len(result.score)))


def _axes(ax: Axes | None, height: float) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8, height), layout="constrained")[1]
