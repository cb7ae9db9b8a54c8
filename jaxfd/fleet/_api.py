"""Fit, adapt, score and detect for a fleet."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfd import api, inputs
from jaxfd.events import Detection, Rule
from jaxfd.fleet import _structure, _training
from jaxfd.methods import blas
from jaxfd.methods.base import Progress
from jaxfd.model import Model
from jaxfd.sharding import batch
from jaxfd.sharding.batch import Devices


class Fleet(Sequence[Model]):
    """The models of many machines, which have one method and one number of channels.

    `fleet[i]` is an ordinary model. `stacked` is all their detectors in one pytree, padded to one structure and with
    the machine as every array's first axis: `jax.vmap(jaxfd.score)(fleet.stacked, x)` scores them all.
    """

    def __init__(self, models: Iterable[Model]) -> None:
        self._models = tuple(models)
        if not self._models or not all(isinstance(model, Model) for model in self._models):
            kinds = ", ".join(sorted({type(model).__name__ for model in self._models})) or "none"
            raise ValueError(f"expected one or more models from jaxfd.fit or jaxfd.load, got {kinds}")
        self.stacked: Model = jax.device_put(_structure.stack(self._models))

    def __len__(self) -> int:
        return len(self._models)

    def __getitem__(self, index: Any) -> Any:
        return Fleet(self._models[index]) if isinstance(index, slice) else self._models[index]

    def __repr__(self) -> str:
        return f"Fleet({len(self):,} machines, {self.stacked.method}, {len(self.stacked.channels)} channels)"


def fit(
    healthy: Sequence[Any],
    method: str = "cfan",
    far: float = 0.01,
    seed: int | Sequence[int] = 0,
    *,
    devices: Devices | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Fleet:
    """`jaxfd.fit` for each machine's entry in `healthy`, with one seed for all or one for each.

    The machines' networks train together, shared among `devices`. `progress(done, machines)` counts machines.
    """
    _check_machines(healthy)
    jobs = [
        functools.partial(api.fit, own, method, far, own_seed, **options)
        for own, own_seed in zip(healthy, _seeds(seed, len(healthy)), strict=True)
    ]
    return _fitted(jobs, devices, progress)


def adapt(
    fleet: Fleet,
    healthy: Sequence[Any],
    seed: int | Sequence[int] = 0,
    *,
    devices: Devices | None = None,
    progress: Progress | None = None,
) -> Fleet:
    """`jaxfd.adapt` for each machine. One whose entry in `healthy` is None stays as it is."""
    _check_machines(healthy, fleet)

    def adapted(model: Model, own: Any, seed: int) -> Model:
        return model if own is None else api.adapt(model, own, seed)

    machines = zip(fleet, healthy, _seeds(seed, len(fleet)), strict=True)
    return _fitted([functools.partial(adapted, *machine) for machine in machines], devices, progress)


def score(fleet: Fleet, x: Any, devices: Devices | None = None) -> jax.Array:
    """Scores, (machine, time), of a JAX array, (machine, time, channel). Pure and differentiable.

    Pad shorter recordings at their end with NaN.
    """
    _check_machines(x, fleet)
    if not isinstance(x, jax.Array) or x.ndim != 3:
        raise ValueError(
            f"expected a JAX array of shape (machine, time, channel), got a {type(x).__name__}: "
            "fleet.detect takes any recordings"
        )
    return _score(fleet.stacked, x, _mesh(devices))


@functools.partial(jax.jit, static_argnums=2)
def _score(stacked: Model, x: jax.Array, mesh: Mesh) -> jax.Array:
    return batch.each(api.score, mesh, stacked, x)


def detect(
    fleet: Fleet,
    recordings: Sequence[Any],
    devices: Devices | None = None,
    *,
    k: int = 1,
    n: int = 1,
    merge: int = 16,
) -> list[Detection]:
    """`jaxfd.detect` for each machine's recording, shared among `devices`. Recordings may differ in length."""
    rule, runs = Rule(k, n, merge), []
    _check_machines(recordings, fleet)
    for machine, (model, x) in enumerate(zip(fleet, recordings, strict=True)):
        with _naming(machine):
            runs.append(inputs.for_model(model, x))
    values, inserted = zip(*map(inputs.unbroken, runs), strict=True)
    swept = batch.sweep(fleet.stacked.pipeline, values, np.asarray(fleet.stacked.centre), _mesh(devices))
    return [
        Detection.of(scores, run, rule, model)
        for scores, run, model in zip(map(np.delete, swept, inserted), runs, fleet, strict=True)
    ]


@blas.one_thread()  # The first fit to end would lift its limit from the others.
def _fitted(jobs: Sequence[Callable[[], Model]], devices: Devices | None, progress: Progress | None) -> Fleet:
    named = [_naming(machine)(job) for machine, job in enumerate(jobs)]
    return Fleet(_training.together(named, _mesh(devices), progress))


def _mesh(devices: Devices | None) -> Mesh:
    return batch.mesh_of(jax.local_devices()[:1] if devices is None else devices)


def _check_machines(given: Any, fleet: Fleet | None = None) -> None:
    if fleet is not None and not isinstance(fleet, Fleet):
        raise ValueError(f"expected a Fleet, got {type(fleet).__name__}: Fleet(models) makes one")
    if not (isinstance(given, list | tuple) or getattr(given, "ndim", None) == 3) or not len(given):
        raise ValueError(
            "expected a list with an entry for each machine, or an array of shape (machine, time, channel); "
            f"got {type(given).__name__} of shape {np.shape(given)}"
        )
    if fleet is not None and len(given) != len(fleet):
        raise ValueError(f"expected an entry for each of the {len(fleet)} machines, got {len(given)}")


def _seeds(seed: Any, machines: int) -> list[int]:
    seeds = list(seed) if np.ndim(seed) else [seed] * machines
    if len(seeds) != machines:
        raise ValueError(f"expected one seed, or one for each of the {machines} machines, got {len(seeds)}")
    return seeds


@contextlib.contextmanager
def _naming(machine: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"machine {machine}: {error}") from error
    except FloatingPointError as error:
        raise FloatingPointError(f"machine {machine}: {error}") from error
