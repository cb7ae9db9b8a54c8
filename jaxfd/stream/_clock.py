"""Find the gaps in a time that comes a few stamps at once."""

from typing import NamedTuple

import numpy as np

from jaxfd.inputs import fillers
from jaxfd.recording import Recording, sampling

ENOUGH = 256  # Fewer stamps, if they are rounded, give a wrong rate.
SETTLED = 4096
RECENT = 64  # A gap is still seen across this many rows without a stamp. `fillers` looks no further back.


class Clock(NamedTuple):
    """`first` are the stream's first stamps, which show its `rate` and its longest step that is not a gap."""

    first: np.ndarray = np.empty(0)
    rate: float | None = None
    max_step: float | None = None

    def after(self, time: np.ndarray) -> "Clock":
        """The clock that has also seen these stamps. It looks again each time that their number has doubled."""
        if len(self.first) >= SETTLED:
            return self
        first = np.concatenate([self.first, time[: 16 * SETTLED]])
        if len(first).bit_length() == len(self.first).bit_length():
            return self._replace(first=first)
        rate, max_step = sampling(first)
        return Clock(first[:SETTLED].copy(), rate if len(first) >= ENOUGH else None, max_step)

    def gaps(self, time: np.ndarray, rows: int, max_step: float | None) -> np.ndarray:
        """Which of the last `rows` stamps follow a gap, as `fillers`. A recording's own `max_step` comes first."""
        run = Recording(time[:, None], time=time, max_step=max_step or self.max_step or np.inf)
        gaps = fillers(run) - (len(time) - rows)
        return gaps[gaps >= 0]
