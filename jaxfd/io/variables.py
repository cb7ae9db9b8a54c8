"""Find the signals among the variables of a MATLAB or NumPy file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxfd.io.signals import Signal, from_signals
from jaxfd.io.table import EVIDENCE, Options, Table, is_transposed
from jaxfd.recording import listing


def from_variables(variables: Mapping[str, Any], options: Options) -> Table:
    """Arrays and structures. A vector of text as long as a matrix is wide names its columns."""
    signals = [signal for name, value in variables.items() for signal in _walk(name, name, value)]
    lengths = {
        len(signal.values) for signal in signals if signal.values.ndim == 1 and len(signal.values) >= EVIDENCE
    }
    texts = {len(s.values): s.values for s in signals if s.values.dtype.kind == "U" and s.values.ndim == 1}
    arrays = []
    for signal in signals:
        x = signal.values
        if (
            x.ndim == 2
            and len(x) not in lengths
            and (x.shape[1] in lengths or is_transposed(x.shape, options))
        ):
            x = x.T
        if x.ndim == 2 and x.shape[1] in texts and x.shape[1] != len(x):
            names = texts[x.shape[1]]
            arrays += [replace(signal, name=str(name), values=x[:, i]) for i, name in enumerate(names)]
        elif x.dtype.kind != "U" or len(x) in lengths:
            arrays.append(replace(signal, values=x))
    rows = {len(signal.values) for signal in arrays if options.group in (None, signal.group)}
    if not arrays or (len(rows) > 1 and max(rows) < EVIDENCE and not options.channels):
        if any(map(_is_object, variables.values())):
            raise ValueError(
                "it holds a MATLAB object, such as a timeseries or a table, that only MATLAB can open: "
                "save its time and data as arrays, or log as 'Structure With Time'"
            )
        raise ValueError(
            f"no recording among its variables ({listing(list(variables))}): "
            "expected real vectors of one length, a matrix or a structure with time"
        )
    return from_signals(arrays, options)


def _is_object(value: Any) -> bool:
    """MATLAB stores an object as a reference that begins with this number."""
    reference = isinstance(value, np.ndarray) and value.dtype == np.uint32 and value.flat[:1] == 0xDD000000
    return type(value).__name__ == "MatlabOpaque" or bool(np.any(reference))


def _walk(group: str, name: str, value: Any) -> Iterator[Signal]:
    if isinstance(value, dict) and "signals" in value and "time" in value:
        yield from _simulink(group, name, value["signals"], np.ravel(value["time"]).astype(float))
    elif isinstance(value, dict):
        for field, item in value.items():
            yield from _walk(group, field, item)
    elif isinstance(value, list) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    ):
        yield from _cells(group, name, list(value))
    elif isinstance(value, np.ndarray) and not _is_object(value):
        if value.dtype.names:
            yield from _walk(group, name, {field: value[field] for field in value.dtype.names})
        elif value.dtype.kind in "fiubmMU" and value.ndim in (1, 2) and value.size > 1:
            yield Signal(group, name, value)


def _cells(group: str, name: str, items: list[Any]) -> Iterator[Signal]:
    """A cell array of text, or an array of structures that each have a name and data, as dSPACE saves them."""
    if len(items) > 1 and all(isinstance(item, str) for item in items):
        yield Signal(group, name, np.array(items))
    for item in items:
        fields = {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {}
        if isinstance(fields.get("name"), str):
            yield from _walk(group, fields["name"], fields.get("data"))


def _simulink(group: str, name: str, signals: Any, time: np.ndarray) -> Iterator[Signal]:
    """The signals of a "Structure With Time"."""
    if isinstance(signals, dict) and isinstance(
        signals.get("values"), list
    ):  # v7.3 has a list for each field.
        signals = [dict(zip(signals, fields, strict=True)) for fields in zip(*signals.values(), strict=True)]
    for i, signal in enumerate([signals] if isinstance(signals, dict) else signals, 1):
        x, label = np.asarray(signal["values"]), signal.get("label")
        if x.ndim > 1 and len(x) != len(time) == x.shape[-1]:  # A matrix signal has its time last.
            x = x.reshape(-1, len(time)).T
        label = label if isinstance(label, str) and label else f"{name}.{i}"
        yield Signal(group, label, x, time if len(time) == len(x) else None)
