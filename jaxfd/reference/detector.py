"""Score with a fitted model in NumPy. Stages are known by name and read through their fields."""

import importlib
from typing import Any

import numpy as np

# The module of this package that holds each stage's function: (stage, (time, feature)) -> (time, feature).
FUNCTIONS = {
    "Scale": "cfan.scale",
    "Predict": "cfan.predict",
    "Flow": "cfan.flow",
    "Energy": "cfan.energy",
    "Limits": "cfan.limits",
    "CycleResidual": "baselines.cycle_residual",
    "VaeResidual": "baselines.vae_residual",
    "Denoise": "fnr.denoise",
    "Enhance": "fnr.enhance",
    "DeepPca": "fnr.deep_pca",
}


def score(model: Any, x: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """One score per row of `x`, (time, channel), computed in `dtype`."""
    return run(model.pipeline, (x - np.asarray(model.centre)).astype(dtype, copy=False))[:, 0]


def run(stage: Any, x: np.ndarray) -> np.ndarray:
    """The stage's result for each row, with no delay."""
    kind = type(stage).__name__
    if kind == "Lowest":
        return np.min([run(part, x) for part in stage.stages], axis=0)
    if kind == "Chain":
        for part in stage.stages:
            x = run(part, x)
        return x
    module, function = FUNCTIONS[kind].split(".")
    return getattr(importlib.import_module(f"jaxfd.reference.{module}"), function)(stage, x)
