"""Cut one recording in time. Each device also reads the rows before and after its own that its stages need."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxfd import blocks, inputs
from jaxfd.events import Detection, Rule
from jaxfd.model import Model
from jaxfd.recording import by_position
from jaxfd.sharding import batch
from jaxfd.sharding.batch import AXIS, SPLIT, WHOLE, Devices
from jaxfd.stages.base import Chain, Stage, parts
from jaxfd.stages.holes import reach


def score(model: Model, x: Any, devices: Devices | None = None) -> jax.Array:
    """`jaxfd.score` of a JAX array, (time, channel), over `devices`: all by default. Pure and differentiable.

    Neighbouring devices exchange their overlaps, so no device has to hold the whole recording.
    """
    if not isinstance(x, jax.Array) or x.ndim != 2:
        raise ValueError(
            f"expected a JAX array of shape (time, channel), got {type(x).__name__} of shape {np.shape(x)}: "
            "sharding.detect takes any recording"
        )
    by_position(x.shape, model.channels)
    return _score(
        model.pipeline, model.centre, x, batch.mesh_of(jax.devices() if devices is None else devices)
    )


def detect(
    model: Model, x: Any, devices: Devices | None = None, *, k: int = 1, n: int = 1, merge: int = 16
) -> Detection:
    """`jaxfd.detect` over `devices`: all by default."""
    rule, mesh = Rule(k, n, merge), batch.mesh_of(jax.devices() if devices is None else devices)
    run = inputs.for_model(model, x)
    values, inserted = inputs.unbroken(run)
    before, own = _cut(model.pipeline, len(values), mesh.size)
    starts = own * np.arange(mesh.size)
    pieces = [values[max(start - before, 0) : start + own + model.delay] for start in starts]
    copies = jax.tree.map(lambda leaf: np.stack([leaf] * mesh.size), (model.pipeline, model.centre))
    swept = batch.sweep(copies[0], pieces, copies[1], mesh)
    kept = [part[min(start, before) :][:own] for part, start in zip(swept, starts, strict=True)]
    scores = np.delete(np.concatenate(kept), inserted)
    return Detection.of(scores, run, rule, model)


@functools.partial(jax.jit, static_argnums=3)
def _score(pipeline: Chain, centre: jax.Array, x: jax.Array, mesh: Mesh) -> jax.Array:
    before, own = _cut(pipeline, len(x), mesh.size)

    def sent(rows: jax.Array, shift: int) -> jax.Array:
        """The rows of the device `shift` places earlier, or NaN where the recording has none."""
        pairs = [(i, (i + shift) % mesh.size) for i in range(mesh.size)]
        sender = jax.lax.axis_index(AXIS) - shift
        received = jax.lax.ppermute(rows, AXIS, pairs) if len(rows) else rows
        return jnp.where((sender >= 0) & (sender < mesh.size), received, jnp.nan)

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=(WHOLE, SPLIT), out_specs=SPLIT, check_vma=False)
    def piece(pipeline: Chain, rows: jax.Array) -> jax.Array:
        joined = jnp.concatenate([sent(rows[own - before :], 1), rows, sent(rows[: pipeline.delay], -1)])
        return blocks.sweep(pipeline, joined)[before : before + own, 0]

    centred = (x - centre[None]).astype(jnp.float32)
    return piece(
        pipeline, jnp.pad(centred, ((0, own * mesh.size - len(x)), (0, 0)), constant_values=jnp.nan)
    )[: len(x)]


def _cut(stage: Stage, rows: int, devices: int) -> tuple[int, int]:
    """How many rows a device reads before its own, and how many are its own. Both keep the wavelets' grid."""
    for kind in (type(part) for part in parts(stage)):
        if kind.init is not Stage.init and kind.memory is Stage.memory:
            raise ValueError(
                f"{kind.__name__} carries state but states no memory, so a recording cannot be cut in time: "
                "define `memory`, the rows after which its state is forgotten"
            )
    grid = math.lcm(*(getattr(part, "stride", 1) for part in parts(stage)))
    before = -(-(reach(stage.memory) - stage.delay) // grid) * grid
    return before, -(-max(-(-rows // devices), before, stage.delay, 1) // grid) * grid
