"""From scores to alarms and events."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfd.inputs import fillers, long_gaps
from jaxfd.location import locate
from jaxfd.model import Model
from jaxfd.recording import Recording
from jaxfd.stages.holes import RECENT

_LIMIT = np.array(1, np.float32)  # NumPy compares a stream's one row with this faster than with a number.


@dataclass(frozen=True)
class Rule:
    """A row alarms when it and at least `k` of the last `n` rows in all are over the limit.

    Alarms with at most `merge` quiet rows between them are one event. A row that cannot be judged is not quiet,
    unless there are more than `holes.RECENT` of them.
    """

    k: int = 1
    n: int = 1
    merge: int = 16

    def __post_init__(self) -> None:
        whole = all(isinstance(size, int | np.integer) for size in (self.k, self.n, self.merge))
        if not (whole and 1 <= self.k <= self.n and self.merge >= 0):
            raise ValueError(
                f"expected 1 ≤ k ≤ n and merge ≥ 0 in whole rows, got k={self.k!r}, n={self.n!r}, merge={self.merge!r}"
            )

    def alarms(self, score: np.ndarray) -> np.ndarray:
        over = score > _LIMIT
        if self.k == 1:
            return over
        recent = np.cumsum(over, dtype=np.intp)
        recent[self.n :] -= recent[: -self.n].copy()
        return over & (recent >= self.k)

    def joins(self, between: Any, unjudged: Any) -> Any:
        """Whether alarms with so many rows between them, of which so many were not judged, are one event."""
        return (between - unjudged <= self.merge) & (between - RECENT <= self.merge)

    def spans(self, alarm: np.ndarray, valid: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The start and stop of each event, (event, 2). No event spans one of the long `gaps` in time."""
        rows = np.flatnonzero(alarm)
        unjudged, broken = (
            np.diff(np.searchsorted(at, rows, "right")) for at in (np.flatnonzero(~valid), gaps)
        )
        apart = ~self.joins(np.diff(rows) - 1, unjudged) | (broken > 0)
        return np.column_stack([np.r_[rows[:1], rows[1:][apart]], np.r_[rows[:-1][apart], rows[-1:]] + 1])


@dataclass(frozen=True)
class Event:
    """Rows `start` up to, but not including, `stop`. Times are those of its first and last rows, in seconds."""

    start: int
    stop: int
    start_time: float | None
    stop_time: float | None
    peak: float
    channels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """`score`, `alarm` and `valid` have one entry per input row. A row that is not valid has a NaN score."""

    score: np.ndarray
    alarm: np.ndarray
    valid: np.ndarray
    recording: Recording
    rule: Rule
    model: Model

    @classmethod
    def of(cls, score: np.ndarray, recording: Recording, rule: Rule, model: Model) -> "Detection":
        """The result that these scores, one for each row of the recording, give under the rule."""
        return cls(score, rule.alarms(score), ~np.isnan(score), recording, rule, model)

    @functools.cached_property
    def missing(self) -> int:
        """How many rows hold a missing value."""
        return int(np.count_nonzero(~np.isfinite(self.recording.values[~self.valid]).all(axis=1)))

    @functools.cached_property
    def spans(self) -> np.ndarray:
        """The start and stop of each event, (event, 2), without the work of naming its channels."""
        return self.rule.spans(self.alarm, self.valid, long_gaps(fillers(self.recording)))

    @functools.cached_property
    def events(self) -> list[Event]:
        return [self._event(*span) for span in self.spans.tolist()]

    def _event(self, start: int, stop: int) -> Event:
        peak = float(np.fmax.reduce(self.score[start:stop]))
        channels = locate(self.model, self.recording.values, start, stop)
        return Event(start, stop, self._time(start), self._time(stop - 1), peak, channels)

    def to_frame(self) -> Any:
        """A pandas DataFrame of the rows' times, scores, alarms and validity."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, np.ndarray]:
        time = {} if self.recording.time is None else {"time": self.recording.time}
        return time | {"score": self.score, "alarm": self.alarm, "valid": self.valid}

    def _time(self, row: int) -> float | None:
        time, rate = self.recording.time, self.recording.rate
        if time is not None:
            return None if np.isnan(time[row]) else float(time[row])
        return row / rate if rate else None

    def __repr__(self) -> str:
        counts = f"{len(self.score):,} rows, {self.valid.sum():,} valid, {self.alarm.sum():,} in alarm"
        return f"Detection({counts}, {len(self.events):,} events)"
