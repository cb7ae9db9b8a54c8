"""Save and load models."""

import os
from typing import Any

import jax

from jaxfd import blocks
from jaxfd.inputs import MAX_CHANNELS
from jaxfd.io import archive
from jaxfd.model import Model

MAX_MEMORY = 2**20


def save(model: Model, path: str | os.PathLike) -> None:
    """Write the model to `path`. A file that is already there is replaced only by a complete one."""
    if not isinstance(model, Model):
        raise ValueError(f"expected save(model, path), got a {type(model).__name__} for the model")
    if model.centre.ndim > 1:
        raise ValueError("this is a stack of models: save them one by one")
    archive.write(path, "model", model)


def load(path: str | os.PathLike) -> Model:
    """The model saved at `path`. Loading runs no code from the file."""
    return archive.read(path, "model", checked)


def checked(model: Any) -> Model:
    """The model on the device, once its parts are known to fit together."""
    model = jax.device_put(model)
    hash(jax.tree.structure(model))
    model.describe()
    sound = len(model.channels) <= MAX_CHANNELS and 0 <= model.delay <= model.memory <= MAX_MEMORY
    if not (sound and model.centre.shape == (len(model.channels),)):
        raise ValueError("the model's sizes are out of range")
    if blocks.output_width(model.pipeline, len(model.channels)) != 1:
        raise ValueError("the model does not give one score per row")
    return model
