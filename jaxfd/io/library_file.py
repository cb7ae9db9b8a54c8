"""Load a fault library, and check that its parts fit together."""

import os
from typing import Any

import jax
import numpy as np

from jaxfd.io import archive, model_file
from jaxfd.isolation import Library
from jaxfd.isolation._api import FEATURES
from jaxfd.isolation._signature import VIEWS, Signature


def load(path: str | os.PathLike) -> Library:
    """The library saved at `path`. Loading runs no code from the file."""
    return archive.read(path, "library", checked)


def checked(fields: dict[str, Any]) -> Library:
    """The library, once its parts are known to fit together."""
    parts: dict[str, Any] = {
        "model": model_file.checked(fields["model"]),
        "templates": Signature(*fields["templates"]),
    }
    library = Library(**fields | parts)
    d, n, k = len(library.model.channels), len(library.kinds), library.templates.mean.shape[1]
    arrays = [*library.templates, library.usual, library.noise, library.scatter, library.distances]
    arrays += library.limits, library.whiten.taps[0], library.whiten.bias
    shapes = [(n,), (n, VIEWS - 1, d, d), (n, 2, d), (n, k), (n, k, k), (VIEWS - 1, d, d)]
    shapes += [(len(library.lengths), VIEWS), (VIEWS,), (n, n), (len(library.lengths), 2, n), (d, d), (d,)]
    sound = (
        [array.shape for array in arrays] == shapes
        and all(np.isfinite(array).all() for array in jax.tree.leaves(arrays))
        and library.features in FEATURES
        and all(isinstance(name, str) for name in library.names)
        and library.kinds.dtype.kind == "i"
        and np.array_equal(np.unique(library.kinds), np.arange(len(library.names)))
    )
    if not sound:
        raise ValueError("the library's parts do not fit together")
    return library
