"""What a report shows of a recording, gathered piece by piece."""

import contextlib
from typing import TYPE_CHECKING

import numpy as np

from jaxfd import inputs, location
from jaxfd.events import Detection, Event
from jaxfd.findings import Findings
from jaxfd.model import Model
from jaxfd.recording import Recording
from jaxfd.report._envelope import PIECE, TIME, Envelope, Rows, times, unmarked
from jaxfd.stream import Ended, Update

if TYPE_CHECKING:
    from jaxfd.isolation import Library

NAMED_FROM = 8192  # The most rows of an event that are kept, and from which its fault is named.


class Digest(Findings):
    """The findings, with an envelope of every row and the rows around the largest events.

    Give `add` each of a stream's updates with the piece that was pushed. With a `library`, faults are named.
    """

    def __init__(
        self,
        model: Model,
        name: str = "",
        first: int = 0,
        endless: bool = False,
        library: "Library | None" = None,
    ) -> None:
        super().__init__(model, name, first, endless)
        if library is not None:
            from jaxfd.isolation._api import check_library

            check_library(library)
        judge = model if library is None else library.model
        try:
            rate = None if np.isnan(model.rate) else float(model.rate)
            inputs.for_model(judge, Recording(np.empty((0, len(model.channels))), model.channels, rate=rate))
        except ValueError as error:
            raise ValueError(f"the library was not learnt for this model's recordings: {error}") from None
        self.library = library
        self.envelope = Envelope(len(model.channels), first)
        self._before, self._after = max(location.BEFORE, judge.memory), max(location.BEFORE, judge.delay)
        self._recent = Rows(0, unmarked(np.empty((0, len(model.channels)))))
        self._excerpts: dict[int, Rows] = {}
        self._latest: list[Event] = []

    @classmethod
    def of(cls, result: Detection, name: str = "", library: "Library | None" = None) -> "Digest":
        """From a whole `Detection`, which is not scored again."""
        if not isinstance(result, Detection):
            raise ValueError(f"expected the result of jaxfd.detect, got {type(result).__name__}")
        digest, run = cls(result.model, name, library=library), result.recording
        spans = result.spans
        for first in range(0, len(run), PIECE):
            rows = slice(first, first + PIECE)
            begun, ended = (spans[edge // PIECE == first // PIECE].tolist() for edge in (spans - [0, 1]).T)
            update = Update(first, result.score[rows], result.alarm[rows], labels=run[rows].labels)
            update.time = times(result, first, rows.stop)
            update.begun = [_ended(result, *span).event for span in begun[-1:]]
            update.ended = [_ended(result, *span) for span in ended]
            digest.add(update, run[rows])
        return digest

    def add(self, update: Update, piece: Recording | None) -> None:
        super().add(update, piece)
        recent = self._recent.between(
            update.start - self._before - NAMED_FROM - self._after, self._recent.stop
        )
        if piece is not None:
            recent = Rows(recent.first, np.vstack([recent.table, unmarked(piece.values)]))
        final = recent.between(update.start, update.start + len(update.score))
        final.mark(update.score, update.alarm, update.labels, update.time)
        self.envelope.add(final.table)
        self._recent = recent

        # An event's size is known only at its end, so the latest to begin is kept in case it is a large one.
        previous, self._latest = self._latest, list(update.begun[-1:]) or self._latest
        starts = {event.start for event in (*previous, *self._latest, *(each.event for each in self.largest))}
        whole = {start: rows for start, rows in self._excerpts.items() if self._end(start) <= update.start}
        self._excerpts = {start: whole.get(start) or _copy(self._cut(start)) for start in starts}

    def around(self, event: Event) -> Rows:
        """The rows around the start of one of the `largest` events, or of one that has just ended."""
        return self._excerpts.get(event.start) or self._cut(event.start)

    def contributions(self, event: Event) -> location.Contributions:
        rows = self.around(event)
        return location.contributions(
            self.model, rows.values, event.start - rows.first, event.stop - rows.first
        )

    def likely_fault(self, event: Event) -> str | None:
        """A name from the library, or "unknown". Brief or weak events, most of them false alarms, get none."""
        if self.library is None or not self.false_alarms.is_clear(event):
            return None
        from jaxfd.isolation import isolate

        rows = self.around(event)
        start, stop = event.start - rows.first, min(event.stop, event.start + NAMED_FROM) - rows.first
        run = Recording(rows.values, self.model.channels, rows.table[:, TIME])
        with contextlib.suppress(ValueError):  # Missing values around the event leave no row to compare.
            return isolate(self.library, run, rows=slice(start, stop)).fault or "unknown"
        return "unknown"

    def _end(self, start: int) -> int:
        return start + NAMED_FROM + self._after

    def _cut(self, start: int) -> Rows:
        return self._recent.between(start - self._before, self._end(start))


def _copy(rows: Rows) -> Rows:
    return Rows(rows.first, rows.table.copy())


def _ended(result: Detection, start: int, stop: int) -> Ended:
    """The event as a stream gives it: naming the channels of every false alarm would take most of the time."""
    peak = float(np.fmax.reduce(result.score[start:stop]))
    event = Event(start, stop, result._time(start), result._time(stop - 1), peak)
    excerpt = result.recording.values[max(start - location.BEFORE, 0) : min(start + location.SPAN, stop)]
    return Ended(event, excerpt, result.model)
