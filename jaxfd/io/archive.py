"""Our file format: an `.npz` of plain arrays, and a JSON manifest that says how they fit together."""

import dataclasses
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jaxfd.io.atomic import check_path, replacing
from jaxfd.io.migrations import upgraded
from jaxfd.stages.base import STAGE_TYPES, Stage

T = TypeVar("T")

VERSION = 2
MAX_BYTES = 2**30


class _Refusal(ValueError):
    """A file that is sound, but is not for us."""


def write(path: str | os.PathLike, kind: str, content: Any) -> None:
    """`content` is made of stages, tuples, dictionaries, arrays, strings and numbers. `kind` says what it is."""
    arrays: dict[str, Any] = {}
    manifest = {"format": "jaxfd", "version": VERSION, "kind": kind, "content": _encode(content, arrays)}
    if (size := sum(array.nbytes for array in arrays.values())) > 0.99 * MAX_BYTES:
        raise ValueError(f"a {kind} file holds at most {MAX_BYTES:,} bytes, and this one would need {size:,}")
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, manifest=np.array(json.dumps(manifest)), **arrays)


def read(path: str | os.PathLike, kind: str, check: Callable[[Any], T], **others: Callable[[Any], Any]) -> T:
    """What `check` makes of the file's content. Whatever it raises is reported as damage to the file.

    `others` are further kinds to accept, each with its check.
    """
    check_path(path)
    checks = {kind: check, **others}
    with open(path, "rb") as file:
        try:
            arrays = _arrays(zipfile.ZipFile(file))
            manifest = json.loads(arrays["manifest"].item()) if "manifest" in arrays else {}
            if manifest.get("format") != "jaxfd":
                raise _Refusal(f"it is not a jaxfd {kind}")
            if manifest["version"] > VERSION:
                raise _Refusal(f"a newer jaxfd saved it, in format {manifest['version']}: upgrade jaxfd")
            if manifest["kind"] not in checks:
                raise _Refusal(f"it holds a {manifest['kind']}, not a {kind}")
            content = _decode(manifest["content"], arrays)
            return checks[manifest["kind"]](upgraded(content, manifest["kind"], manifest["version"]))
        except _Refusal as refusal:
            raise ValueError(f"cannot load {path}: {refusal}") from None
        except Exception as error:
            raise ValueError(
                f"cannot load {path}: it is damaged, cut short, or not a jaxfd {kind}"
            ) from error


def _arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_BYTES:
        raise _Refusal(f"it unpacks to {size:,} bytes, and the limit is {MAX_BYTES:,}")
    return {
        entry.filename.removesuffix(".npy"): np.lib.format.read_array(archive.open(entry), allow_pickle=False)
        for entry in archive.infolist()
    }


def _encode(node: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(node, Stage):
        fields = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}  # type: ignore[arg-type]
        return {"stage": node.type_name(), "fields": _encode(fields, arrays)}
    if isinstance(node, dict):
        return {"items": {key: _encode(value, arrays) for key, value in node.items()}}
    if isinstance(node, tuple):
        return [_encode(value, arrays) for value in node]
    if isinstance(node, np.ndarray | jax.Array):
        name = f"array_{len(arrays)}"
        arrays[name] = np.asarray(node)
        return {"array": name}
    if node is None or isinstance(node, str | int | float | np.generic):
        return node.item() if isinstance(node, np.generic) else node
    raise ValueError(
        f"cannot save a {type(node).__name__}: use stages, tuples, dictionaries, arrays and numbers"
    )


def _decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match node:
        case {"stage": name, "fields": fields}:
            if name not in STAGE_TYPES:
                raise _Refusal(
                    f"it uses the stage {name!r}: import the code that defines it, or upgrade jaxfd"
                )
            return STAGE_TYPES[name](**_decode(fields, arrays))
        case {"items": items}:
            return {key: _decode(value, arrays) for key, value in items.items()}
        case {"array": name}:
            return arrays[name]
        case list():
            return tuple(_decode(value, arrays) for value in node)
    return node
