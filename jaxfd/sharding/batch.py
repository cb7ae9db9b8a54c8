"""Run a function over a batch that is shared out among devices."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfd import blocks
from jaxfd.device import by_platform
from jaxfd.pieces import aligned
from jaxfd.stages.base import Stage
from jaxfd.wide import wide_jit

AXIS = "shard"
SMALL = 2**22  # Rows, padding included, that are not worth a second call.
CPU_VALUES = 2**22  # That a CPU device is given in one call.
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()

Devices = Sequence[Any]


def mesh_of(devices: Devices) -> Mesh:
    listed = list(np.ravel(devices))
    if not listed or not all(isinstance(d, jax.Device) for d in listed) or len(set(listed)) < len(listed):
        raise ValueError(f"expected a list of different devices, such as jax.devices(), got {devices!r}")
    return Mesh(np.array(listed), (AXIS,))


def each(function: Callable[..., Any], mesh: Mesh, *batches: Any) -> Any:
    """`vmap(function)(*batches)`, of which each device takes an equal part."""

    def part(*own: Any) -> Any:
        # Taken in turn, one item's work stays in a CPU's cache, and its loops end when it is done.
        if by_platform(cpu=True, accelerator=False):
            return jax.lax.map(lambda item: function(*item), own)
        return jax.vmap(function)(*own)

    size = len(jax.tree.leaves(batches)[0])
    filled = jax.tree.map(lambda leaf: _filled(leaf, mesh.size), batches)
    results = jax.shard_map(part, mesh=mesh, in_specs=SPLIT, out_specs=SPLIT, check_vma=False)(*filled)
    return jax.tree.map(lambda leaf: leaf[:size], results)


def from_host(function: Callable[..., Any], mesh: Mesh, *batches: Any) -> Any:
    """`each` from and to NumPy. Every process gives the whole batch, sends only its part, and gets all results."""

    def place(leaf: np.ndarray) -> jax.Array:
        leaf = _filled(np.asarray(leaf), mesh.size)
        return jax.make_array_from_callback(leaf.shape, NamedSharding(mesh, SPLIT), leaf.__getitem__)

    size = len(jax.tree.leaves(batches)[0])
    with lost_processes_named():
        results = _program(mesh)(function, mesh, *jax.tree.map(place, batches))
        return jax.tree.map(lambda leaf: np.asarray(leaf)[:size], results)


@contextlib.contextmanager
def lost_processes_named() -> Iterator[None]:
    """JAX reports a broken collective in the words of the library that carried it."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "Gloo" in str(error) or "NCCL" in str(error):
            raise ConnectionError(
                "a process was lost, so there is no result: start them all again"
            ) from error
        raise


def sweep(stages: Stage, runs: Sequence[np.ndarray], centres: np.ndarray, mesh: Mesh) -> list[np.ndarray]:
    """`blocks.sweep_host` for each of a stack of detectors, (time,) each. The runs may differ in length."""
    channels, delay = centres.shape[1], stages.delay
    lengths = np.array([len(run) + delay for run in runs])
    capacity = max(1024, 1 << int(lengths.max() - 1).bit_length())  # So that many lengths share one program.
    if capacity > 1024 and len(runs) * capacity > max(8 * lengths.sum(), SMALL):
        # Padded to a few long runs, the short ones would be nearly all padding: they go in a call of their own.
        found: dict[int, np.ndarray] = {}
        for part in map(np.flatnonzero, (lengths > capacity // 4, lengths <= capacity // 4)):
            own = jax.tree.map(operator.itemgetter(part), jax.device_get(stages))
            found |= zip(part, sweep(own, [runs[i] for i in part.tolist()], centres[part], mesh), strict=True)
        return [found[i] for i in range(len(runs))]

    size = min(blocks.block_rows(channels, delay), capacity)
    # Groups take turns in one buffer, since memory that is touched for the first time costs more than the scores.
    most = max(1, by_platform(cpu=CPU_VALUES, accelerator=2**29) // (capacity * channels)) * mesh.size
    groups = -(-len(runs) // most)
    items = -(-len(runs) // (groups * mesh.size)) * mesh.size
    buffer = aligned((items, capacity, channels))
    stages, scores = jax.device_get(stages), []
    for first in range(0, len(runs), items):
        group, counts = slice(first, first + items), np.zeros(items, np.int32)
        for i, (run, centre) in enumerate(zip(runs[group], centres[group], strict=True)):
            counts[i] = -(-(len(run) + delay) // size)
            blocks.subtract(run, centre, buffer[i, : len(run)])
            buffer[i, len(run) : counts[i] * size] = np.nan
        own = jax.tree.map(operator.itemgetter(np.arange(first, first + items) % len(runs)), stages)
        swept = from_host(blocks.sweep_prefix, mesh, own, buffer.reshape(items, -1, size, channels), counts)
        scores += [
            row.ravel()[delay : delay + len(run)] for row, run in zip(swept, runs[group], strict=False)
        ]
    return scores


@functools.cache
def _program(mesh: Mesh) -> Callable[..., Any]:
    results = NamedSharding(mesh, WHOLE if mesh.is_multi_process else SPLIT)
    return wide_jit(each, static_argnums=(0, 1), out_shardings=results)


def _filled(batch: Any, devices: int) -> Any:
    """The last item again, until every device has as many."""
    if not (spare := -len(batch) % devices):
        return batch
    xp = np if isinstance(batch, np.ndarray) else jnp
    return xp.concatenate([batch, xp.repeat(batch[-1:], spare, axis=0)])
