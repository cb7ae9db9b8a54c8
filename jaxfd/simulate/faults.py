"""Faults: where each kind enters the loop, its waveform and its rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import jax
import numpy as np

from jaxfd.simulate.drive import CHANNELS, LONGEST, PHASES, RATE, Scalar

TRANSIENT = 0.005  # seconds: under one period of the stator's current
RISE, DECAY = 40.0, 2.0  # time constants in a transient's length
RINGING = 1700.0  # Hz
DRIFT_TIME = 0.1  # seconds
INVERTER_FREQUENCY = 37.0  # Hz: no simple ratio with the line or the carriers


def _pulse(age: np.ndarray, length: float) -> np.ndarray:
    def double_exponential(share: np.ndarray | float) -> np.ndarray:
        return np.exp(-DECAY * share) - np.exp(-RISE * share)

    peak = math.log(RISE / DECAY) / (RISE - DECAY)
    return double_exponential((age + 1) / length) / double_exponential(peak)


def _ring(age: np.ndarray, length: float) -> np.ndarray:
    return np.exp(-DECAY * age / length) * np.cos(math.tau * RINGING / RATE * age)


def _hold(age: np.ndarray, length: float) -> np.ndarray:
    return np.ones(age.shape)


def _drift(age: np.ndarray, length: float) -> np.ndarray:
    return np.minimum((age + 1) / (DRIFT_TIME * RATE), 1)


def _square(age: np.ndarray, length: float) -> np.ndarray:
    return 1 - 2 * (np.floor(2 * INVERTER_FREQUENCY * age / RATE) % 2)


class Kind(NamedTuple):
    """A kind of fault, with its default size and length."""

    description: str
    size: float
    unit: str
    length: float | None  # seconds; None lasts to the end of the run
    entry: str  # the field of `Inputs` that it adds to
    places: tuple[str, ...]  # the first is the default
    waveform: Callable[[np.ndarray, float], np.ndarray]  # of the rows since the onset and the length in rows
    bounds: tuple[float, float] = (-1e4, 1e4)  # of the size


FAULTS = MappingProxyType(
    {
        "F1": Kind("pulse on a sensor's cable", 10.0, "A or V", TRANSIENT, "sensor_offset", CHANNELS, _pulse),
        "F2": Kind(
            "loose sensor contact", 5.0, "A or V", TRANSIENT, "sensor_noise", CHANNELS, _hold, (0, 1e4)
        ),
        "F3": Kind("shock on a sensor", 20.0, "A or V", TRANSIENT, "sensor_offset", CHANNELS, _ring),
        "F4": Kind("wrong gate pulses", 0.04, "share", TRANSIENT, "misfire", PHASES, _hold, (0, 1)),
        "f1": Kind("bearing defect", 0.05, "share", None, "air_gap", ("motor",), _hold, (0, 0.5)),
        "f2": Kind("sensor drift", 2.0, "A or V", None, "sensor_offset", CHANNELS, _drift),
        "f3": Kind("periodic inverter fault", 10.0, "V", None, "leg_offset", PHASES, _square),
        "gain": Kind("sensor gain error", 0.02, "share", None, "sensor_gain", CHANNELS, _hold, (-1, 1)),
    }
)


@dataclass(frozen=True)
class Fault:
    """One of `FAULTS`. Times are in seconds, rounded to rows; what is left out takes the kind's default.

    onset:   by default the k-th of a run's n faults starts k/(n+1) of the way through it.
    size:    in the kind's unit. It may be traced.
    every:   repeat the fault at this interval, to the end of the run.
    channel: a sensor's name, or for a fault of the inverter the leg "a", "b" or "c".
    """

    kind: str
    onset: float | None = None
    length: float | None = None
    size: Scalar | None = None
    every: float | None = None
    channel: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in FAULTS:
            raise ValueError(f"expected a fault among {', '.join(FAULTS)}, got {self.kind!r}")
        kind = FAULTS[self.kind]
        if self.channel is not None and self.channel not in kind.places:
            raise ValueError(f"expected {self.kind} on one of {', '.join(kind.places)}, got {self.channel!r}")
        for name, least in [("onset", 0), ("length", 1 / RATE), ("every", 1 / RATE)]:
            value = getattr(self, name)
            if value is not None and not least <= value <= LONGEST:
                raise ValueError(
                    f"expected {self.kind}'s {name} from {least:g} to {LONGEST:g} s, got {value!r}"
                )
        low, high = kind.bounds
        if not (self.size is None or isinstance(self.size, jax.core.Tracer) or low <= self.size <= high):
            raise ValueError(
                f"expected {self.kind}'s size from {low:g} to {high:g} ({kind.unit}), got {self.size!r}"
            )
        length = self.length or kind.length
        if self.every is not None and (length is None or length > self.every):
            raise ValueError(f"a fault that repeats every {self.every:g} s needs a length of at most that")


class Injection(NamedTuple):
    """A fault placed in a run, with its times in rows."""

    kind: Kind
    onset: int
    length: int
    every: int | None
    size: Scalar
    place: int

    def may_act(self, first: int, stop: int) -> bool:
        return self.onset < stop and (self.every is not None or first < self.onset + self.length)

    def age(self, rows: np.ndarray) -> np.ndarray:
        """The rows since the latest onset, or -1 where the fault is not acting."""
        age = rows - self.onset
        within = age if self.every is None else age % self.every
        return np.where((age >= 0) & (within < self.length), within, -1)

    def unit_input(self, rows: np.ndarray) -> np.ndarray:
        """(time, place): what the fault adds to its entry at size 1."""
        age = self.age(rows)
        acting = np.flatnonzero(age >= 0)
        added = np.zeros((len(rows), len(self.kind.places)), np.float32)
        added[acting, self.place] = self.kind.waveform(age[acting], self.length)
        return added


def inject(fault: Fault, default_onset: int, rows: int) -> Injection:
    """Place a fault in a run of this many rows."""
    kind = FAULTS[fault.kind]
    onset = default_onset if fault.onset is None else round(fault.onset * RATE)
    if onset >= rows:
        raise ValueError(f"expected {fault.kind} to start before {rows / RATE:g} s, got {fault.onset:g} s")
    length = fault.length or kind.length
    return Injection(
        kind,
        onset,
        length=rows - onset if length is None else round(length * RATE),
        every=None if fault.every is None else round(fault.every * RATE),
        size=kind.size if fault.size is None else fault.size,
        place=kind.places.index(fault.channel or kind.places[0]),
    )
