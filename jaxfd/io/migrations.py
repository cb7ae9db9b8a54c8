"""Bring the content of an older file up to today's format."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.stages.holes import Recent


def upgraded(content: Any, kind: str, version: int) -> Any:
    if kind == "stream" and version < 2:
        return _with_recent_rows(content)
    return content


def _with_recent_rows(stream: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no `holes.Recent` in its carry. Without recent rows, a hole restarts the windows, as it did then."""
    model, saved = stream["model"], iter(stream["scorer"]["carry"])
    fresh = jax.eval_shape(model.pipeline.init, jnp.zeros((1, len(model.channels)), jnp.float32))
    carry = [
        np.zeros(node.judged.shape, np.float32) if isinstance(node, Recent) else next(saved)
        for node in jax.tree.leaves(fresh, is_leaf=lambda node: isinstance(node, Recent))
        if isinstance(node, Recent) or node.size
    ]
    return stream | {"scorer": stream["scorer"] | {"carry": (*carry, *saved)}}
