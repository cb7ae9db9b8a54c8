"""How `jaxfd detect` says what it has found."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

from jaxfd.cli import terminal
from jaxfd.events import Event
from jaxfd.findings import Findings, in_words
from jaxfd.recording import Recording, listing
from jaxfd.stream import Update


@dataclasses.dataclass
class Printer:
    """`mode` decides which events are printed, and `likely_fault` names their faults where there is a library.

    text: the largest few. json: all. live: each as it begins and ends.
    """

    findings: Findings
    mode: Literal["text", "json", "live"]
    likely_fault: Callable[[Event], str | None] | None = None

    def __post_init__(self) -> None:
        self._all: list[tuple[Event, str | None]] = []

    def add(self, update: Update, piece: Recording | None) -> None:
        self.findings.add(update, piece)
        if self.mode == "live":
            self._announce(update)
        elif self.mode == "json":
            self._all += [(event, self._fault(event)) for event in update.events]

    def summary(self) -> dict[str, Any]:
        found = self.findings
        about = {"file": found.name, "verdict": found.verdict()[0], "channels": found.model.channels}
        figures = {"metrics": metrics} if (metrics := found.metrics()) else {}
        return about | found.counts | figures | {"events": [self._described(*pair) for pair in self._all]}

    def show(self) -> None:
        found = self.findings
        events = sorted(found.shown(), key=lambda event: event.start)
        facts = {"channels": listing(found.model.channels, 60)} | found.facts()
        facts["events"] += f"; {len(events)} listed below" if len(events) < found.events else ""
        terminal.say(f"{found.name}: {found.verdict()[1]}")
        terminal.say()
        terminal.facts(facts | in_words(found.metrics()))
        if events:
            terminal.say()
            header = ["start", "stop", "rows", "time, s", "peak", "channels"]
            header += ["likely fault"] if self.likely_fault else []
            terminal.table(header, [self._cells(event)[: len(header)] for event in events], left=[5, 6])
        terminal.say()

    def _fault(self, event: Event) -> str | None:
        return self.likely_fault(event) if self.likely_fault else None

    def _described(self, event: Event, fault: str | None) -> dict[str, Any]:
        first, clear = self.findings.first, self.findings.false_alarms.stands_out(event)
        named = {"fault": fault if clear else None} if self.likely_fault else {}
        return (
            vars(event)
            | {"start": first + event.start, "stop": first + event.stop, "stands_out": clear}
            | named
        )

    def _announce(self, update: Update) -> None:
        lines = [
            {"event": "begin", "start": self.findings.first + e.start, "start_time": e.start_time}
            for e in update.begun
        ]
        lines += [{"event": "end"} | self._described(event, self._fault(event)) for event in update.events]
        for line in sorted(lines, key=lambda line: (line["start"], line["event"])):
            terminal.as_json(line, indent=None)

    def _cells(self, event: Event) -> list[object]:
        time = "" if event.start_time is None else f"{event.start_time:.4f}"
        rows = [self.findings.first + event.start, self.findings.first + event.stop, event.stop - event.start]
        return [*rows, time, f"{event.peak:.3g}", listing(event.channels), self._fault(event) or ""]
