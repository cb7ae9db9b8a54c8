"""Data-parallel training: each device takes a part of every batch, and the gradients are averaged."""

import dataclasses
from typing import Any

import jax

from jaxfd import api, trainer
from jaxfd.model import Model
from jaxfd.sharding.batch import AXIS, SPLIT, WHOLE, Devices, lost_processes_named, mesh_of


@dataclasses.dataclass(frozen=True)
class DataParallel:
    """An objective for `flows.train` that shares each batch among `devices`: all by default.

    Where the loss is a mean over rows, the steps are those of one device, to rounding.
    """

    objective: Any
    devices: Devices = dataclasses.field(default_factory=jax.devices)

    def __post_init__(self) -> None:
        object.__setattr__(self, "devices", tuple(mesh_of(self.devices).devices))

    @property
    def noise(self) -> int:
        return self.objective.noise

    def init(self, key: jax.Array) -> Any:
        return self.objective.init(key)

    def loss(self, params: Any, rows: jax.Array, noise: jax.Array) -> Any:
        if len(rows) % len(self.devices):
            raise ValueError(f"batch must be a multiple of the {len(self.devices)} devices, got {len(rows)}")

        def mean_loss(params: Any, rows: jax.Array, noise: jax.Array) -> Any:
            # Marked as varying here, the weights' gradients are summed once a step and not at each use.
            own = jax.lax.pcast(params, AXIS, to="varying")
            return jax.lax.pmean(self.objective.loss(own, rows, noise), AXIS)

        specs = (WHOLE, SPLIT, SPLIT)
        return jax.shard_map(mean_loss, mesh=mesh_of(self.devices), in_specs=specs, out_specs=WHOLE)(
            params, rows, noise
        )

    def validation(self, params: Any, rows: jax.Array) -> jax.Array:
        return self.objective.validation(params, rows)


def fit(healthy: Any, *args: Any, devices: Devices | None = None, **options: Any) -> Model:
    """`jaxfd.fit`, with its networks trained data-parallel over `devices`: all by default."""
    mesh = mesh_of(jax.devices() if devices is None else devices)

    def train(request: trainer.Request) -> Any:
        from jaxfd.flows import training

        objective = DataParallel(request.objective, list(mesh.devices))
        with lost_processes_named():
            return jax.device_get(training.run(request._replace(objective=objective)))

    return trainer.using(train, lambda: api.fit(healthy, *args, **options))
