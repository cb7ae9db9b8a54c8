"""What has been found in a recording, gathered piece by piece: the clearest events, the verdict and the metrics."""

import dataclasses
import heapq

import numpy as np

from jaxfd.events import Event
from jaxfd.model import Model
from jaxfd.recording import Recording, listing
from jaxfd.stream import Ended, Update
from jaxfd.tally import Tally

SHOWN = 20
SHOWN_WHEN_HEALTHY = 5
USUAL_ROWS = 30_000
BRIEF = 256  # rows
CLEAR = 1.5  # Times the peak that stands out, for a brief event.


@dataclasses.dataclass(frozen=True)
class FalseAlarms:
    """What the false alarms of this many healthy rows tend to reach, and so what they do not explain."""

    model: Model
    rows: int

    def prominence(self, event: Event) -> float:
        """An event's height or length, over the most that is usual in USUAL_ROWS rows.

        False alarms barely cross the limit, or cross it for a few rows, and pass with the window that raised them.
        """
        rows = event.stop - event.start
        return max(event.peak / (2 if rows >= 16 else 5), rows / (2 * self.model.memory + 256))

    @property
    def bar(self) -> float:
        """The prominence that stands out. The more rows, the larger the largest false alarm."""
        return max(1, self.rows / USUAL_ROWS) ** 0.25

    @property
    def most_alarms(self) -> float:
        """They come in runs as long as a window, so their share in one recording scatters widely."""
        return 3 * self.model.far * self.rows + min(self.model.memory, self.rows / 10) + 8

    def stands_out(self, event: Event) -> bool:
        return self.prominence(event) > self.bar

    def is_clear(self, event: Event) -> bool:
        """Whether its fault is worth naming. The echo of a strong transient can just stand out, and shows none."""
        brief = event.stop - event.start < BRIEF
        return self.stands_out(dataclasses.replace(event, peak=event.peak / CLEAR) if brief else event)


class Findings:
    """`first` is the number of the stream's first row in the file called `name`.

    An `endless` stream keeps nothing that grows with its rows, so it has no metrics and no `standing_out`.
    """

    def __init__(self, model: Model, name: str = "", first: int = 0, endless: bool = False) -> None:
        self.model, self.name, self.first, self._endless = model, name, first, endless
        self.counts = dict.fromkeys(["rows", "valid", "missing", "alarms"], 0)
        self.events = 0
        self.largest: list[Ended] = []
        self._prominent: list[float] = []
        self._tally: Tally | None = None

    @property
    def false_alarms(self) -> FalseAlarms:
        return FalseAlarms(self.model, self.counts["valid"])

    @property
    def standing_out(self) -> int:
        return int(np.count_nonzero(np.array(self._prominent) > self.false_alarms.bar))

    def add(self, update: Update, piece: Recording | None) -> None:
        self.counts["rows"] += len(update.score)
        self.counts["valid"] += int(np.count_nonzero(update.valid))
        self.counts["alarms"] += int(np.count_nonzero(update.alarm))
        if piece is not None and not (finite := np.isfinite(piece.values)).all():
            self.counts["missing"] += int(np.count_nonzero(~finite.all(axis=1)))
        self.events += len(update.ended)
        self.largest = heapq.nlargest(SHOWN, [*self.largest, *update.ended], key=self._prominence)
        if self._endless:
            return
        self._prominent += [height for height in map(self._prominence, update.ended) if height > 1]
        if update.labels is not None:
            self._tally = self._tally or Tally()
            self._tally.add(update, update.labels)

    def verdict(self) -> tuple[str, str]:
        """A word for programs, and a sentence for people."""
        valid, alarms = self.counts["valid"], self.counts["alarms"]
        if not valid:
            return "unjudged", "No row could be judged: there are too few, or their values are missing."
        if self.largest and self.false_alarms.stands_out(self.largest[0].event):
            event = self.largest[0].located
            rows = f"rows {self.first + event.start:,} to {self.first + event.stop - 1:,}"
            return "fault", f"Fault likely: the clearest event is at {rows}, on {listing(event.channels, 4)}."
        if alarms > self.false_alarms.most_alarms:
            return (
                "doubtful",
                f"Possible fault: no event stands out, but {alarms / valid:.1%} of the rows alarm.",
            )
        # Every recording loses a few rows at its ends, so only missing values or gaps lose this many.
        total = self.counts["rows"]
        if valid < 0.5 * (total - 2 * self.model.memory * (not self.counts["missing"])):
            return (
                "doubtful",
                f"Too little to go on: no fault found, but only {valid / total:.1%} of the rows could be judged.",
            )
        return "healthy", "No fault found." + (" The alarms are like a healthy machine's." if alarms else "")

    def shown(self) -> list[Event]:
        """The events worth a look, clearest first: those that stand out, or else a few of the others."""
        return [
            ended.located for ended in self.largest[: min(self.standing_out, SHOWN) or SHOWN_WHEN_HEALTHY]
        ]

    def facts(self) -> dict[str, str]:
        share, far = self.counts["alarms"] / max(self.counts["valid"], 1), self.model.far
        return {
            "rows": "{rows:,}, of which {valid:,} judged and {missing:,} with missing values".format(
                **self.counts
            ),
            "alarms": f"{self.counts['alarms']:,} rows ({share:.1%}; up to {100 * far:.3g}% is usual when healthy)",
            "events": f"{self.standing_out:,} standing out, {self.events - self.standing_out:,} brief or weak",
        }

    def metrics(self) -> dict[str, float]:
        """Against the labels, and empty without any."""
        return self._tally.figures() if self._tally else {}

    def _prominence(self, ended: Ended) -> float:
        return self.false_alarms.prominence(ended.event)


def in_words(figures: dict[str, float]) -> dict[str, str]:
    """The metrics that have something to count."""
    if not figures:
        return {}
    delay = f", after a median of {figures['median_delay']:g} rows" if figures["faults_found"] else ""
    after = ", counting alarms that outlast a fault" if figures["faults"] else ""
    lines = {
        "labelled faults": ("faults", f"{figures['faults_found']:,} of {{:,}} found{delay}"),
        "detection rate": ("detection_rate", "{:.1%} of the faulty rows alarm"),
        "false-alarm rate": ("false_alarm_rate", "{:.2%} of the healthy rows alarm" + after),
        "precision": ("precision", "{:.1%} of the alarming rows are faulty"),
        "AUC": ("roc_auc", "{:.3f}"),
    }
    wanted = lines if figures["faults"] else {"false-alarm rate": lines["false-alarm rate"]}
    return {
        name: text.format(figures[key]) for name, (key, text) in wanted.items() if not np.isnan(figures[key])
    }
