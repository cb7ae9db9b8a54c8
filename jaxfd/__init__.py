"""Fast fault detection for traction drives and other multichannel sensor data.

Each name is imported on first use, so that the command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxfd import (
        detectability,
        dtw,
        estimator,
        export,
        fleet,
        flows,
        isolation,
        kde,
        methods,
        metrics,
        pca,
        plot,
        report,
        sharding,
        simulate,
        stages,
        wavelets,
    )
    from jaxfd.api import adapt, detect, fit, score
    from jaxfd.events import Detection, Event
    from jaxfd.io.reader import read
    from jaxfd.io.saving import load, save
    from jaxfd.isolation import isolate, learn_faults
    from jaxfd.model import Model
    from jaxfd.recording import Recording
    from jaxfd.stream import Stream

__version__ = "0.3.0"

_HOMES = {
    "Detection": "events",
    "Event": "events",
    "Model": "model",
    "Recording": "recording",
    "Stream": "stream",
    "adapt": "api",
    "detect": "api",
    "fit": "api",
    "isolate": "isolation",
    "learn_faults": "isolation",
    "load": "io.saving",
    "read": "io.reader",
    "save": "io.saving",
    "score": "api",
}
_MODULES = [
    "detectability",
    "dtw",
    "estimator",
    "export",
    "fleet",
    "flows",
    "isolation",
    "kde",
    "methods",
    "metrics",
    "pca",
    "plot",
    "report",
    "sharding",
    "simulate",
    "stages",
    "wavelets",
]
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES and name not in _MODULES:
        raise AttributeError(f"module 'jaxfd' has no attribute {name!r}")
    module = importlib.import_module(f"jaxfd.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
