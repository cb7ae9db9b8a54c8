"""Make one table of a file's signals, which may lie in several groups and have different times."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jaxfd.io.columns import is_annotation
from jaxfd.io.table import Options, Table, check_width
from jaxfd.recording import fold, listing


@dataclass(frozen=True)
class Signal:
    """A vector, or a matrix of shape (time, channel), from a file whose signals may differ in their times."""

    group: str
    name: str
    values: np.ndarray
    time: np.ndarray | None = None


def check_group(groups: list[str], options: Options) -> None:
    if options.group is not None and options.group not in groups:
        raise ValueError(f"no group named {options.group!r}; found {listing(groups, 60)}")


def from_signals(signals: list[Signal], options: Options) -> Table:
    """The signals on one time base: that of the channels asked for, or else the one with the most values."""
    check_group(list(dict.fromkeys(signal.group for signal in signals)), options)
    signals = [s for s in signals if len(s.values) and options.group in (None, s.group)]
    if not signals:
        raise ValueError("it holds no signals")
    owners: dict[str, set[str]] = {}
    for signal in signals:
        owners.setdefault(signal.name, set()).add(signal.group)
    bases: list[list[Signal]] = []
    for signal in signals:
        # Groups that repeat each other's names are separate runs.
        apart = len(owners[signal.name]) > 1
        base = next(
            (b for b in bases if _simultaneous(b[0], signal) and not (apart and b[0].group != signal.group)),
            [],
        )
        bases += [] if base else [base]
        base.append(signal)

    def is_asked(signal: Signal) -> bool:
        return any(
            fold(signal.name) in (fold(name), fold(name.rpartition("[")[0]))
            for name in options.channels or ()
        )

    base = max(bases, key=lambda b: (sum(map(is_asked, b)), sum(signal.values.size for signal in b)))
    used = {signal.name for signal in base}
    others = [signal for b in bases if b is not base for signal in b]
    if elsewhere := [signal.name for signal in others if is_asked(signal) and signal.name not in used]:
        together = [signal.name for signal in base if is_asked(signal)]
        raise ValueError(f"{listing(elsewhere)} and {listing(together)} are sampled at different times")
    ignored = {
        (f"{s.group}/{s.name}" if s.name in used else s.name): f"in group {s.group!r}, with other rows"
        for s in others
    }
    sensors = [signal for signal in base if signal.values.ndim == 2 or not is_annotation(signal.name)]
    check_width(sum(signal.values[0].size for signal in base if signal.values.ndim == 2))
    names: list[str] = []
    columns: list[Any] = []
    for signal in base:
        x = signal.values
        alone = len(sensors) == 1 and signal is sensors[0] and x.ndim == 2
        vectors = [x] if x.ndim == 1 else list(x.T)
        names += ["" if alone else signal.name + f"[{i + 1}]" * (x.ndim - 1) for i in range(len(vectors))]
        columns += map(_column, vectors)
    if base[0].time is not None:
        names, columns = [*names, "time (s)"], [*columns, np.asarray(base[0].time, float)]
    return Table(names, columns, ignored=ignored)


def _simultaneous(a: Signal, b: Signal) -> bool:
    if len(a.values) != len(b.values) or a.time is None or b.time is None:
        return len(a.values) == len(b.values) and a.time is b.time
    return a.time is b.time or bool(np.abs(a.time - b.time).max() <= np.ptp(a.time) / len(a.time) / 2)


def _column(x: np.ndarray) -> Any:
    if x.dtype.kind in "fiu":
        return x.astype(np.float32 if x.dtype.kind == "f" and x.itemsize <= 4 else np.float64, copy=False)
    if x.dtype.kind in "mM" and np.datetime_data(x.dtype)[0] not in ("s", "ms", "us", "ns"):  # Arrow's units.
        x = x.astype(f"{x.dtype.kind}8[s]")
    return pa.array(x.astype(str) if x.dtype.kind in "cOS" else x)
