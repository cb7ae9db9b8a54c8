"""Follow events from block to block."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from jaxfd import location
from jaxfd.events import Event, Rule
from jaxfd.model import Model
from jaxfd.stream._history import GAP, TIME, History


@dataclasses.dataclass(frozen=True)
class Ended:
    """An event, and the raw rows that will name its channels. Naming them takes longer than scoring."""

    event: Event
    excerpt: np.ndarray
    model: Model

    @functools.cached_property
    def located(self) -> Event:
        start = min(self.event.start, location.BEFORE)
        channels = location.locate(self.model, self.excerpt, start, len(self.excerpt))
        return dataclasses.replace(self.event, channels=channels)


@dataclasses.dataclass
class Tracker:
    """What the rule needs to know of the rows before the next block.

    recent:  the last `n − 1` scores.
    ongoing: the event that a later alarm may still extend, as it stands.
    since:   the highest score since that event's last alarm.
    unjudged: how many rows since then could not be judged.
    excerpt: that event's raw rows, once it has gone on so long that the history will drop them.
    """

    model: Model
    rule: Rule
    recent: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.float32))
    ongoing: Event | None = None
    since: float = 0.0
    unjudged: int = 0
    excerpt: np.ndarray | None = None

    def state(self) -> dict[str, Any]:
        rule, ongoing = dataclasses.astuple(self.rule), self.ongoing and dataclasses.astuple(self.ongoing)
        return {
            "rule": rule,
            "ongoing": ongoing,
            "recent": self.recent,
            "since": self.since,
            "unjudged": self.unjudged,
            "excerpt": self.excerpt,
        }

    @classmethod
    def from_state(cls, model: Model, rule: tuple, ongoing: tuple | None, **rest: Any) -> "Tracker":
        if rest["recent"].ndim != 1:
            raise ValueError("the recent scores are not a list")
        return cls(model, Rule(*rule), ongoing=Event(*ongoing) if ongoing else None, **rest)

    def alarms(self, score: np.ndarray) -> np.ndarray:
        if self.rule.k == 1:
            return self.rule.alarms(score)
        joined = np.concatenate([self.recent, score])
        self.recent = joined[1 - self.rule.n :].copy()
        return self.rule.alarms(joined)[len(joined) - len(score) :]

    def follow(
        self, first: int, score: np.ndarray, alarm: np.ndarray, history: History
    ) -> tuple[list[Event], list[Ended]]:
        """The events that began, and those that ended, in a block whose first row has the number `first`."""
        begun, ended = [], []
        marks = history.rows(first, first + len(score))
        gaps = marks[:, GAP].nonzero()[0]

        def unjudged(event: Event, row: int) -> int:
            """Between the event's last alarm and this row of the block."""
            after = score[max(event.stop - first, 0) : row]
            return self.unjudged + (int(np.count_nonzero(np.isnan(after))) if len(after) else 0)

        def reaches(event: Event, row: int) -> bool:
            """Whether an alarm on this row of the block would extend the event."""
            near = self.rule.joins(first + row - event.stop, unjudged(event, row))
            return near and not (len(gaps) and np.any((gaps >= event.stop - first) & (gaps <= row)))

        for start, stop in self._spans(score, alarm, gaps):
            if self.ongoing and not reaches(self.ongoing, start):
                ended += self.end(history)
            times = [
                None if math.isnan(t) else t for t in (marks.item(start, TIME), marks.item(stop - 1, TIME))
            ]
            if self.ongoing:
                peak = max(self.ongoing.peak, self.since, _peak(score[:stop]))
                self.ongoing = Event(
                    self.ongoing.start, first + stop, self.ongoing.start_time, times[1], peak
                )
            else:
                self.ongoing = Event(
                    first + start, first + stop, times[0], times[1], _peak(score[start:stop])
                )
                begun.append(self.ongoing)
            self.since, self.unjudged = 0.0, 0
        if self.ongoing and not reaches(self.ongoing, len(score)):
            ended += self.end(history)
        if self.ongoing:
            self.unjudged = unjudged(self.ongoing, len(score))
        if self.ongoing and self.rule.k > 1:  # Only then can a row be over the limit and not alarm.
            self.since = max(self.since, _peak(score[max(self.ongoing.stop - first, 0) :]))
        if self.ongoing and self.excerpt is None and first + len(score) >= self.ongoing.start + location.SPAN:
            self.excerpt = _excerpt(self.ongoing, history)
        return begun, ended

    def _spans(self, score: np.ndarray, alarm: np.ndarray, gaps: np.ndarray) -> list[list[int]]:
        rows = alarm.nonzero()[0][:2].tolist()
        if len(rows) > 1:
            return self.rule.spans(alarm, ~np.isnan(score), gaps).tolist()
        return [[row, row + 1] for row in rows]  # `Rule.spans` would take longer than scoring the row.

    def end(self, history: History) -> list[Ended]:
        if not (event := self.ongoing):
            return []
        excerpt = _excerpt(event, history) if self.excerpt is None else self.excerpt
        self.ongoing = self.excerpt = None
        return [Ended(event, excerpt[: event.stop - max(event.start - location.BEFORE, 0)], self.model)]


def _excerpt(event: Event, history: History) -> np.ndarray:
    stop = min(event.start + location.SPAN, history.stop)
    return history.rows(event.start - location.BEFORE, stop)[:, :TIME]


def _peak(score: np.ndarray) -> float:
    return float(np.fmax.reduce(score, initial=0))
