"""What a method is: frozen options, and a recipe that fits stages to healthy runs."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, dataclass_transform

import numpy as np

from jaxfd.stages.base import Stage

Progress = Callable[[int, int], None]

# Imported on first use, so that scoring never loads Flax or Optax.
BUILT_IN = {
    "cfan": "jaxfd.methods.cfan",
    "linear": "jaxfd.methods.linear",
    "cfan-paper": "jaxfd.methods.cfan_paper",
    "vae": "jaxfd.methods.vae",
    "fnr": "jaxfd.methods.fnr",
    "deep-pca": "jaxfd.methods.deep_pca",
    "pca": "jaxfd.methods.deep_pca",
}
_DEFINED: dict[str, type["Method"]] = {}


class Task(NamedTuple):
    """`runs` are centred and scaled, (time, channel) each, in the method's `dtype`. An unusable row is all NaN."""

    runs: list[np.ndarray]
    far: float
    seed: int
    progress: Progress | None = None


class Fitted(NamedTuple):
    """A stage from scaled rows to one column of scores, and the arrays to keep as the model's notes."""

    stage: Stage
    notes: Mapping[str, Any] = {}


@dataclass_transform(frozen_default=True)
class Method:
    """Each subclass becomes a frozen dataclass, whose fields are its options, and is known by its `name`."""

    name: ClassVar[str]
    dtype: ClassVar[type] = np.float64  # Of its runs. Stages score in float32, so that is often enough.

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        if "name" in vars(cls):
            _DEFINED[cls.name] = cls

    def rows_needed(self, channels: int) -> int:
        return max(32, 3 * channels)

    def fit(self, task: Task) -> Fitted:
        raise NotImplementedError(f"{type(self).__name__} must define fit")

    def adapt(self, fitted: Fitted, task: Task) -> Fitted:
        """A detector for the conditions that `fitted` covers, and for that of the task's runs."""
        raise ValueError(
            f"the method {self.name} cannot adapt: fit it to the runs of all conditions together"
        )


def configure(name: str, options: Mapping[str, Any]) -> Method:
    """The method of this name, with these options."""
    if name in BUILT_IN:
        importlib.import_module(BUILT_IN[name])
    if name not in _DEFINED:
        raise ValueError(f"unknown method {name!r}: choose from {', '.join(BUILT_IN | _DEFINED)}")
    known = [field.name for field in dataclasses.fields(_DEFINED[name])]  # type: ignore[arg-type]
    if unknown := [option for option in options if option not in known]:
        raise ValueError(f"{name} has no option {unknown[0]!r}: it takes {', '.join(known) or 'none'}")
    return _DEFINED[name](**{key: tuple(v) if isinstance(v, list) else v for key, v in options.items()})


def check_whole(name: str, value: Any, low: int, high: int) -> None:
    if not isinstance(value, int | np.integer) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, got {value!r}")


def check_number(name: str, value: Any) -> None:
    if not isinstance(value, int | float | np.number) or not 0 <= value < np.inf:
        raise ValueError(f"{name} must be a number, 0 or more, got {value!r}")


def check_layers(name: str, sizes: Any) -> None:
    if not isinstance(sizes, tuple) or len(sizes) > 8:
        raise ValueError(f"{name} must be up to 8 layer sizes, such as (32, 32), got {sizes!r}")
    for size in sizes:
        check_whole(f"each size in {name}", size, 1, 2048)
