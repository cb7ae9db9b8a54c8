"""Save and load models and fault libraries alike."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any

from jaxfd.io import archive, model_file
from jaxfd.model import Model

if TYPE_CHECKING:
    from jaxfd.isolation import Library


def save(fitted: "Model | Library", path: str | os.PathLike) -> None:
    """Write a model or a library to `path`. A file that is already there is replaced only by a complete one."""
    if isinstance(fitted, Model):
        if fitted.centre.ndim > 1:
            raise ValueError("this is a stack of models: save them one by one")
        archive.write(path, "model", fitted)
        return
    from jaxfd.isolation import Library

    if not isinstance(fitted, Library):
        raise ValueError(
            f"expected save(model, path) or save(library, path), got a {type(fitted).__name__} to save"
        )
    archive.write(path, "library", {f.name: getattr(fitted, f.name) for f in dataclasses.fields(fitted)})


def load(path: str | os.PathLike) -> Any:
    """The model or the library saved at `path`. Loading runs no code from the file."""
    return archive.read(path, "model", model_file.checked, library=_library)


def _library(content: Any) -> "Library":
    from jaxfd.io import library_file

    return library_file.checked(content)
