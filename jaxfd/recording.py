"""A recording: sensor values with their names, times and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


@dataclass(eq=False, repr=False, slots=True)
class Recording:
    """Sensor values, (time, channel), and what is known about them.

    time:     seconds, one per row. Dates are seconds since 1970.
    rate:     rows per second.
    labels:   True where a row is faulty.
    ignored:  the name of each column that is not an input, and why.
    max_step: the longest step in time that is not a gap, where more rows than these have shown it.
    previous: the time of the row before the first, in a piece of a longer recording.
    """

    values: np.ndarray
    channels: tuple[str, ...] | None = None
    time: np.ndarray | None = None
    rate: float | None = None
    labels: np.ndarray | None = None
    ignored: Mapping[str, str] = field(default_factory=dict)
    max_step: float | None = None
    previous: float | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Recording":
        if not isinstance(rows, slice) or (rows.step or 1) < 1:
            raise TypeError(f"a recording takes a slice of rows such as [0:1500], not {rows!r}; see .values")
        stride = rows.step or 1
        return replace(
            self,
            values=self.values[rows],
            time=None if self.time is None else self.time[rows],
            rate=self.rate and self.rate / stride,
            labels=None if self.labels is None else self.labels[rows],
            max_step=self.max_step if stride == 1 else None,
            previous=None if rows.indices(len(self))[0] else self.previous,
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        shape = np.shape(self.values)
        parts = [f"{shape[0]:,} rows", f"{shape[1] if len(shape) > 1 else 1} channels"]
        if self.channels:
            parts[-1] += f" ({listing(self.channels)})"
        if self.rate:
            parts.append(f"{self.rate:.6g} Hz")
        if self.labels is not None:
            parts.append(f"{np.count_nonzero(self.labels):,} rows labelled faulty")
        return f"Recording({', '.join(parts)})"

    def gaps(self) -> np.ndarray:
        """The rows that follow a gap or a jump back in time. Row 0 can be one only if `previous` is set."""
        if self.time is None:
            return np.empty(0, np.intp)
        time = np.concatenate([[np.nan if self.previous is None else self.previous], self.time])
        rows, steps = _steps(time)
        max_step = self.max_step or sampling(time)[1] or np.inf
        return rows[(steps < 0) | (steps > max_step)] - 1


def sampling(time: np.ndarray) -> tuple[float, float] | tuple[None, None]:
    """The rate of these time stamps, and the longest step that rounding or jitter explains."""
    steps = _steps(time)[1]
    if not (steps > 0).any():
        return None, None
    tick = np.quantile(steps[steps > 0], 0.5, method="lower")
    # Jitter shortens as many steps as it lengthens, and lost rows only lengthen them.
    jitter = 1 - np.quantile(steps[steps >= 0], 0.01) / tick
    # Stamps rounded to about one period skip a tick at regular intervals; lost rows keep no such beat.
    beats = np.diff(np.flatnonzero(np.abs(steps / tick - 2) < 0.1))
    rounded = len(beats) > 2 and np.mean(np.abs(beats - np.median(beats)) <= 1) > 0.75
    max_step = tick * (2.5 if rounded else np.clip(1 + 2 * jitter, 1.6, 2.5))
    if np.mean(steps == 0) > 0.5:  # Many rows share a stamp, so the first and last ticks are incomplete.
        first, last = np.flatnonzero(steps > 0)[[0, -1]]
        steps = steps[first:last] if last > first else steps
    return float(1 / steps[(steps >= 0) & (steps <= max_step)].mean()), float(max_step)


def _steps(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row with a stamp, but the first, and the time per row since the stamp before it."""
    rows = np.flatnonzero(np.isfinite(time))
    return rows[1:], np.diff(time[rows]) / np.diff(rows)


def as_recording(x: Any, channels: Sequence[str] | None = None) -> Recording:
    """An array, a pandas, Polars or Arrow table or a Recording, as a Recording of float32 or float64 values.

    Named columns are matched to `channels` by name and put in that order; unnamed ones are taken by position.
    """
    if type(x) is np.ndarray:
        values = _matrix(x)
        return Recording(values, None if channels is None else by_position(values.shape, channels))
    if isinstance(x, Recording):
        return _select(x, channels)
    if type(x).__module__.partition(".")[0] in ("pandas", "polars") or hasattr(x, "column_names"):
        from jaxfd.io.frames import from_frame

        return from_frame(x, channels)
    if isinstance(x, np.ma.MaskedArray):
        return as_recording(np.where(np.ma.getmaskarray(x), np.nan, x.data), channels)
    if isinstance(x, str) or hasattr(x, "__fspath__"):
        raise ValueError(f"expected a recording, got the path {str(x)!r}: open it with jaxfd.read")
    if isinstance(x, list | tuple) and x and np.ndim(x[0]) > 1:
        raise ValueError(f"expected one recording, got a list of {len(x)}: give them one at a time")
    if not (values := np.asarray(x)).ndim:
        raise ValueError(
            f"expected an array of shape (time, channel), a frame or a Recording, got {type(x).__name__}"
        )
    return as_recording(values, channels)


def _matrix(x: np.ndarray) -> np.ndarray:
    if x.ndim != 2:
        if x.ndim != 1:
            raise ValueError(f"expected values of shape (time, channel), got shape {x.shape}")
        x = x[:, None]
    if x.dtype in _FLOATS:
        return x
    if x.dtype.kind in "cmMSUV" and x.dtype.name != "bfloat16":
        raise ValueError(f"expected real numbers, got values of type {x.dtype}")
    try:
        return x.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected real numbers: {error}") from None


def _select(run: Recording, channels: Sequence[str] | None) -> Recording:
    values = _matrix(np.asarray(run.values))
    rows, width = values.shape
    for name, size in (("channels", width), ("time", rows), ("labels", rows)):
        if (given := getattr(run, name)) is not None and len(given) != size:
            raise ValueError(f"values of shape {values.shape} need {name} of length {size}, got {len(given)}")
    names = run.channels
    if channels is not None and names is None:
        names = by_position(values.shape, channels)
    elif channels is not None and names is not None and tuple(channels) != names:
        values, names = values[:, by_name(names, channels)], tuple(channels)
    return (
        run if values is run.values and names is run.channels else replace(run, values=values, channels=names)
    )


def by_position(shape: tuple[int, ...], channels: Sequence[str]) -> tuple[str, ...]:
    """`channels`, once it is sure that unnamed values of this shape have one column for each."""
    if shape[1] != len(channels):
        hint = ""
        if shape[0] == len(channels):
            hint = ": one row has shape (1, channel)" if shape[1] == 1 else ": it looks transposed"
        raise ValueError(
            f"expected {len(channels)} channels ({listing(channels)}), got {shape[1]} in values of shape "
            f"{shape}, taken as (time, channel){hint}"
        )
    return tuple(channels)


def by_name(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each wanted name is among `names`. Case and surrounding spaces count only to break a tie."""
    places: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        places.setdefault(fold(name), []).append(i)
    if missing := [name for name in wanted if fold(name) not in places]:
        raise ValueError(f"no column named {listing([repr(n) for n in missing])}; found {listing(names, 60)}")
    found = []
    for name in wanted:
        alike = places[fold(name)]
        exact = [i for i in alike if names[i].strip() == name.strip()] or alike
        if len(exact) > 1:
            raise ValueError(
                f"{name!r} could be any of {listing([names[i] for i in exact])}: spell it exactly"
            )
        found.append(exact[0])
    if len(set(found)) < len(found):
        raise ValueError(f"a channel is asked for twice in {listing(wanted, 60)}")
    return found


def fold(name: str) -> str:
    return " ".join(name.split()).casefold()


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
