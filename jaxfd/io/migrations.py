"""Bring the content of an older file up to today's format, one version at a time."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.stages.holes import Places


def upgraded(content: Any, kind: str, version: int) -> Any:
    if kind == "stream" and version < 2:
        return _with_places(content)
    return content


def _with_places(stream: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no `holes.Places` in its carry. Its windows span no hole."""
    model, saved = stream["model"], iter(stream["scorer"]["carry"])
    fresh = jax.eval_shape(model.pipeline.init, jnp.zeros((1, len(model.channels)), jnp.float32))
    carry_size = 1 + sum(leaf.size for leaf in stream["scorer"]["carry"])
    carry: list[np.ndarray] = []
    for node in jax.tree.leaves(fresh, is_leaf=lambda node: isinstance(node, Places)):
        if isinstance(node, Places):
            if sum(leaf.size for leaf in node) > carry_size:
                raise ValueError("the carry is not that of the model")
            carry += map(np.asarray, Places.start(jnp.zeros(()), node.latest.size))
        elif node.size:
            carry.append(next(saved))
    return stream | {"scorer": stream["scorer"] | {"carry": (*carry, *saved)}}
