"""`detect`, a block at a time."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxfd import inputs, location
from jaxfd.events import Event, Rule
from jaxfd.model import Model
from jaxfd.recording import Recording, as_recording
from jaxfd.stream._clock import RECENT, Clock
from jaxfd.stream._events import Ended, Tracker
from jaxfd.stream._history import GAP, LABEL, TIME, History
from jaxfd.stream._scorer import NO_GAPS, Scorer


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Update:
    """What a stream has learnt from a block. Arrays have one entry for each row that has become final.

    start:  the number of the first of those rows. Rows count from 0, from the stream's first.
    begun:  the events that began in them, as they stood when first seen, without channels.
    ended:  the events that have ended, before their channels are named. Most callers want `events`.
    time, labels: those of the rows, where the blocks have any.
    """

    start: int
    score: np.ndarray
    alarm: np.ndarray
    begun: Sequence[Event] = ()
    ended: Sequence[Ended] = ()
    time: np.ndarray | None = None
    labels: np.ndarray | None = None

    @property
    def valid(self) -> np.ndarray:
        return ~np.isnan(self.score)

    @property
    def events(self) -> list[Event]:
        """The events that have ended. Each is reported once, as `detect` reports it."""
        return [ended.located for ended in self.ended]

    def columns(self) -> dict[str, np.ndarray]:
        time = {} if self.time is None else {"time": self.time}
        return time | {"score": self.score, "alarm": self.alarm, "valid": self.valid}

    def __repr__(self) -> str:
        rows = f"rows {self.start:,} to {self.start + len(self.score):,}, {self.alarm.sum():,} in alarm"
        return f"Update({rows}, {len(self.begun):,} events begun, {len(self.ended):,} ended)"


class Stream:
    """Takes a recording in blocks of any size, and gives the scores, alarms and events of `detect`.

    A row is final once `model.delay` more have come. An event ends when `merge + 1` quiet rows have followed
    it, or at a long gap in time. Memory does not grow with the rows.
    """

    def __init__(self, model: Model, *, k: int = 1, n: int = 1, merge: int = 16) -> None:
        inputs.check_model(model)
        if model.centre.ndim > 1:
            raise ValueError("expected a model from jaxfd.fit or jaxfd.load, got a stack of them")
        self.model = model
        self._tracker = Tracker(model, Rule(k, n, merge))
        self._scorer = Scorer(model)
        self._history = History(len(model.channels), location.BEFORE + location.SPAN + RECENT + model.delay)
        self._clock = Clock()
        self._final = 0
        self._timed = self._labelled = False

    @property
    def rows(self) -> int:
        """How many rows have been pushed."""
        return self._history.stop

    @property
    def ongoing(self) -> Event | None:
        """The event that has begun and not ended, as it stands, without channels."""
        return self._tracker.ongoing

    def push(self, block: Any) -> Update:
        """Add the next rows: an array, (time, channel) or (channel,), a frame or a `Recording`.

        A block that is refused changes nothing.
        """
        if type(block) is not np.ndarray and isinstance(block, list | tuple | jax.Array):
            block = np.asarray(block)
        if type(block) is np.ndarray:
            block = block[None] if block.shape == self._scorer.width else block
            if block.shape[1:] == self._scorer.width and block.dtype.char in "fd":
                self._history.append(block)
                return self._update(self._scorer.push(block, NO_GAPS))
        run = as_recording(block, self.model.channels if self.model.named else None)
        if not isinstance(block, Recording):  # A frame's few rows show the rate less well than the stream's.
            run = dataclasses.replace(run, rate=None, max_step=None)
        clock = self._clock if run.time is None else self._clock.after(run.time)
        inputs.for_model(self.model, dataclasses.replace(run, rate=run.rate or clock.rate))
        self._clock = clock
        self._history.append(run.values)
        return self._update(self._scorer.push(run.values, self._mark(run)))

    def flush(self) -> Update:
        """End the recording: judge the last `model.delay` rows, and end the ongoing event.

        Rows pushed later begin a new recording, and are numbered on from these.
        """
        update = self._update(self._scorer.flush())
        update.ended = [*update.ended, *self._tracker.end(self._history)]
        self._tracker = Tracker(self.model, self._tracker.rule)
        return update

    def save(self, path: str | os.PathLike) -> None:
        """Write the model and the stream's state, which holds its latest rows."""
        from jaxfd.io import archive

        state = {
            "model": self.model,
            "tracker": self._tracker.state(),
            "scorer": self._scorer.state(),
            "history": (self._history.kept(), self.rows),
            "clock": self._clock._asdict(),
            "marks": (self._final, self._timed, self._labelled),
        }
        archive.write(path, "stream", state)

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Stream":
        """The stream saved at `path`, ready for row number `rows`. Loading runs no code from the file."""
        from jaxfd.io import archive, model_file

        def restored(state: dict[str, Any]) -> Stream:
            stream = cls(model_file.checked(state["model"]))
            stream._tracker = Tracker.from_state(stream.model, **state["tracker"])
            stream._scorer.restore(**state["scorer"])
            stream._history.restore(*state["history"])
            stream._clock = Clock(**state["clock"])
            stream._final, stream._timed, stream._labelled = state["marks"]
            if not 0 <= stream.rows - stream._final <= stream.model.delay or stream._clock.first.ndim != 1:
                raise ValueError("the stream's parts do not fit together")
            return stream

        return archive.read(path, "stream", restored)

    def __repr__(self) -> str:
        return f"Stream({self.model.method}, {self.rows:,} rows, {'in' if self.ongoing else 'no'} event)"

    def _mark(self, run: Recording) -> np.ndarray:
        """Note the times and labels of the rows just added, and return their `inputs.fillers`."""
        first, gaps = self.rows - len(run), NO_GAPS
        marks = self._history.rows(first, self.rows)
        if run.labels is not None:
            marks[:, LABEL], self._labelled = np.asarray(run.labels, bool), True
        if run.time is not None:
            marks[:, TIME], self._timed = run.time, True
            time = self._history.rows(first - RECENT, self.rows)[:, TIME]
            gaps = self._clock.gaps(time, len(run), run.max_step)
            marks[inputs.long_gaps(gaps), GAP] = 1
        elif run.rate:
            marks[:, TIME], self._timed = np.arange(first, self.rows) / run.rate, True
        return gaps

    def _update(self, score: np.ndarray) -> Update:
        start = self._final
        self._final += len(score)
        alarm = self._tracker.alarms(score)
        update = Update(start, score, alarm)
        if self._tracker.ongoing or True in alarm.tobytes():  # For a few rows, far quicker than `any`.
            update.begun, update.ended = self._tracker.follow(start, score, alarm, self._history)
        if self._timed:
            update.time = self._history.rows(start, self._final)[:, TIME].copy()
        if self._labelled:
            update.labels = self._history.rows(start, self._final)[:, LABEL] != 0
        return update
