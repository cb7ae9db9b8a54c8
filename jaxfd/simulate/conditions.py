"""Operating conditions: the speed asked for and the load, against time."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

Profile = float | Sequence[tuple[float, float]] | np.ndarray

TOP_SPEED = 250.0  # km/h


@dataclass(frozen=True, eq=False)
class Condition:
    """`speed` is in km/h and `load` in N·m against the motor; a negative load drives it, as in braking.

    Each is a number, or (seconds, value) pairs joined by straight lines and held beyond their ends.
    A time given twice makes a step. With a `period`, in seconds, both start again after it.
    The defaults give the speed and the phase current of the Cycle-Flow paper's Table 1.
    """

    speed: Profile = 196.0
    load: Profile = 420.0
    period: float | None = None

    def __post_init__(self) -> None:
        for name in ("speed", "load"):
            object.__setattr__(self, name, _checked(name, getattr(self, name)))
        fastest = np.abs(_knots(self.speed)[1]).max()
        if fastest > TOP_SPEED:
            raise ValueError(f"expected a speed within ±{TOP_SPEED:g} km/h, got {fastest:g}")
        if self.period is not None and not 0 < self.period < np.inf:
            raise ValueError(f"expected a positive period in seconds, or None, got {self.period!r}")

    def at(self, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The speed and the load at these times. Before time 0 they are those of time 0."""
        time = np.maximum(time, 0)
        if self.period is not None:
            time = time - self.period * np.floor(time / self.period)
        return np.interp(time, *_knots(self.speed)), np.interp(time, *_knots(self.load))


def _knots(profile: Profile) -> np.ndarray:
    """(2, knot): times and values."""
    return np.array([[0.0], [profile]]) if isinstance(profile, float) else np.asarray(profile).T


def _checked(name: str, profile: Profile) -> Profile:
    expected = f"expected the {name} as a finite number or as (seconds, value) pairs in order of time"
    try:
        pairs = np.array(profile, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}, got {profile!r}") from error
    in_order = pairs.shape[1:] == (2,) and len(pairs) > 0 and np.all(pairs[1:, 0] >= pairs[:-1, 0])
    if not (np.isfinite(pairs).all() and (pairs.ndim == 0 or in_order)):
        raise ValueError(f"{expected}, got {pairs}")
    pairs.setflags(write=False)
    return pairs if pairs.ndim else float(pairs)


CONDITIONS = MappingProxyType(
    {
        "steady": Condition(),
        "ramp": Condition(speed=[(0, 196), (1, 166), (2, 196)], period=2),
        "load-steps": Condition(
            load=[(0.25, 420), (0.25, 210), (0.5, 210), (0.5, 600), (0.75, 600), (0.75, 420)], period=1
        ),
        "braking": Condition(
            speed=[(0, 196), (1, 166), (2, 196)],
            load=[(0, 420), (0.1, -420), (1, -420), (1.1, 420)],
            period=2,
        ),
        "dynamic": Condition(
            speed=[(0, 196), (0.5, 181), (1, 196)],
            load=[(0, 420), (0.15, -200), (0.35, -200), (0.5, 300), (0.65, 300), (0.65, 550), (1, 420)],
            period=1,
        ),
    }
)
