"""Save and load models and fault libraries alike."""

import os
from typing import TYPE_CHECKING, Any

from jaxfd.io import archive, model_file
from jaxfd.model import Model

if TYPE_CHECKING:
    from jaxfd.isolation import Library


def save(fitted: "Model | Library", path: str | os.PathLike) -> None:
    """Write a model or a library to `path`. A file that is already there is replaced only by a complete one."""
    from jaxfd.io import library_file

    if isinstance(fitted, library_file.Library):
        library_file.save_library(fitted, path)
    else:
        model_file.save(fitted, path)


def load(path: str | os.PathLike) -> Any:
    """The model or the library saved at `path`. Loading runs no code from the file."""
    return archive.read(path, "model", model_file.checked, library=_library)


def _library(content: Any) -> "Library":
    from jaxfd.io import library_file

    return library_file.checked(content)
