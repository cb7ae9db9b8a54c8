"""Fast fault detection for traction drives and other multichannel sensor data.

Each name is imported on first use, so that the command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxfd import dtw, flows, kde, methods, metrics, simulate, stages, wavelets
    from jaxfd.api import adapt, detect, fit, score
    from jaxfd.events import Detection, Event
    from jaxfd.io.model_file import load, save
    from jaxfd.io.reader import read
    from jaxfd.model import Model
    from jaxfd.recording import Recording

_HOMES = {
    "Detection": "events",
    "Event": "events",
    "Model": "model",
    "Recording": "recording",
    "adapt": "api",
    "detect": "api",
    "fit": "api",
    "load": "io.model_file",
    "read": "io.reader",
    "save": "io.model_file",
    "score": "api",
}
_MODULES = ["dtw", "flows", "kde", "methods", "metrics", "simulate", "stages", "wavelets"]
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxfd' has no attribute {name!r}")
    module = importlib.import_module(f"jaxfd.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
