"""A recording: sensor values with their names, times and labels."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Recording:
    """`values` is (time, channel). `time` is in seconds and `rate` in rows per second."""

    values: np.ndarray
    channels: tuple[str, ...] | None = None
    time: np.ndarray | None = None
    rate: float | None = None
    labels: np.ndarray | None = None
