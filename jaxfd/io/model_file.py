"""Load a model, and check that its parts fit together."""

import os
from typing import Any

import jax

from jaxfd import blocks
from jaxfd.inputs import MAX_CHANNELS
from jaxfd.io import archive
from jaxfd.model import Model

MAX_MEMORY = 2**20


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
