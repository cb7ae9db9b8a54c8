"""Time one job: ours and its peers in turn, with compilation and transfer apart."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfd.device import by_platform, cores, matmul

Call = Callable[[], Any]


@dataclass(frozen=True)
class Job:
    """One row of the table.

    ours:      called as `ours(*args)`.
    args:      NumPy inputs. They go to the device first, and that transfer is timed apart. To time a call
               from NumPy input, close over the input and leave `args` empty.
    peers:     name, with its precision -> a function that imports and prepares the peer and returns the call to
               time. An ImportError shows the peer as not run.
    reference: the float64 result. Ours is compared with it, and so is each peer whose result has its shapes.
    goal:      the speed wanted, as a multiple of the fastest peer's.
    flops, traffic: the arithmetic and the bytes that the job cannot avoid, for its share of the hardware's limit.
    share_goal: the share of that limit wanted. A row that states it is judged by it and not by `goal`.
    x64:       run ours with float64 enabled.
    sharded:   the indices of `args` whose first axis is split over all devices. `ours` then runs under
               `shard_map`, and the first axis of its results must be that batch.
    quality:   for whole jobs, puts each contender's result into words, to be shown beside its time.
    """

    ours: Callable[..., Any]
    args: tuple[Any, ...] = ()
    peers: Mapping[str, Callable[[], Call]] = field(default_factory=dict)
    reference: Call | None = None
    goal: float = 2.0
    flops: float = 0.0
    traffic: float = 0.0
    share_goal: float | None = None
    x64: bool = False
    sharded: tuple[int, ...] = ()
    quality: Callable[[Any], str] | None = None


Cases = Iterator[tuple[str, Callable[[], Job]]]


def measure(job: Job, seconds: float, with_peers: bool = True, trace: Path | None = None) -> dict[str, Any]:
    """Run every contender in turn for about `seconds` each, and return the row's figures."""
    with jax.enable_x64(job.x64):
        function, placement = _place(job)
        transfer = min(_clock(lambda: jax.device_put(job.args, placement))[0] for _ in range(2))
        calls: dict[str, Call] = {"ours": functools.partial(function, *jax.device_put(job.args, placement))}
        absent = {}
        for name, prepare in job.peers.items():
            try:
                if with_peers:
                    calls[name] = prepare()
                else:
                    absent[name] = "left out"
            except ImportError as error:
                absent[name] = str(error)
        if job.flops:
            calls["matmul peak"], peak_flops = _matmul_probe()
        if job.traffic:
            calls["copy peak"], peak_traffic = _copy_probe()

        plain, expected = _clock(job.reference) if job.reference else (None, None)
        if job.reference and plain < seconds:
            plain = _clock(job.reference)[0]
        first, found = {}, {}
        for name, call in calls.items():
            first[name], result = _clock(call)
            found[name] = {"error": _error(result, expected)}
            if job.quality:
                found[name]["quality"] = job.quality(result)
        times = _interleave(calls, seconds)
        if trace:
            with jax.profiler.trace(trace, create_perfetto_trace=True):
                _clock(calls["ours"])

    summary = {name: _spread(times[name]) | found[name] for name in calls}
    ours = summary["ours"]["median"]
    peers = {name: summary[name] for name in job.peers if name in calls}
    floors = [0.0]
    if job.flops:
        floors.append(summary["matmul peak"]["median"] * job.flops / peak_flops)
    if job.traffic:
        floors.append(summary["copy peak"]["median"] * job.traffic / peak_traffic)
    fastest = min(peers, key=lambda name: peers[name]["median"], default=None)
    ratio = peers[fastest]["median"] / ours if fastest else None
    share = max(floors) / ours or None
    reached, wanted = (share, job.share_goal) if job.share_goal else (ratio, job.goal)
    return {
        "ours": summary["ours"] | {"compile": max(first["ours"] - ours, 0.0), "transfer": transfer},
        "reference": plain,
        "peers": peers,
        "not_run": absent,
        "fastest_peer": fastest,
        "ratio": ratio,
        "share_of_limit": share,
        "goal": f"{job.share_goal:.0%} of limit" if job.share_goal else f"{job.goal:.3g}x",
        "of_goal": reached and reached / wanted,
        "met": None if reached is None else reached >= wanted,
    }


def _place(job: Job) -> tuple[Callable[..., Any], Any]:
    if not job.sharded or jax.device_count() == 1:
        return job.ours, None
    mesh = Mesh(np.array(jax.devices()), ("batch",))
    batch = PartitionSpec("batch")
    specs = tuple(batch if i in job.sharded else PartitionSpec() for i in range(len(job.args)))
    function = jax.jit(jax.shard_map(job.ours, mesh=mesh, in_specs=specs, out_specs=batch))
    return function, tuple(NamedSharding(mesh, spec) for spec in specs)


def _clock(call: Call, repeats: int = 1) -> tuple[float, Any]:
    start = time.perf_counter()
    for _ in range(repeats):
        result = call()
        # A peer should not pay for walking a pytree.
        if isinstance(result, jax.Array):
            result.block_until_ready()
        elif not isinstance(result, float | np.ndarray):
            jax.block_until_ready(result)
    return (time.perf_counter() - start) / repeats, result


def _interleave(calls: Mapping[str, Call], seconds: float, rounds: int = 9) -> dict[str, list[float]]:
    """Contenders take turns, so a change in the machine's speed reaches them all. Slow ones sit out later rounds."""
    warm = {name: _clock(call)[0] for name, call in calls.items()}
    times: dict[str, list[float]] = {name: [t] if t > seconds / rounds else [] for name, t in warm.items()}
    for _ in range(rounds):
        for name, call in calls.items():
            enough = 1 if warm[name] > 2 * seconds else 3
            if len(times[name]) < enough or len(times[name]) * warm[name] < seconds:
                _settle()
                times[name].append(_clock(call, max(1, int(seconds / rounds / warm[name])))[0])
    return times


def _settle(pause: float = 0.012) -> None:
    """Wait for threads that the last contender left spinning, as BLAS and OpenMP do. They would slow the next."""
    for _ in range(25 if cores() > 1 else 0):  # Another thread's time is counted only every few milliseconds.
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 4:
            return


def _spread(times: list[float]) -> dict[str, Any]:
    low, median, high = np.percentile(times, [25, 50, 75])
    return {"median": float(median), "spread": float((high - low) / median), "rounds": len(times)}


def _error(result: Any, expected: Any) -> float | None:
    """The largest difference over the largest expected value; None where the two cannot be compared."""
    got, wanted = jax.tree.leaves(result), jax.tree.leaves(expected)
    if not wanted or [np.shape(a) for a in got] != [np.shape(b) for b in wanted]:
        return None
    a, b = (np.concatenate([np.ravel(np.asarray(leaf)) for leaf in leaves]) for leaves in (got, wanted))
    known = ~np.isnan(b)
    if not np.isnan(a[~known]).all():
        return float("inf")
    return float(np.max(np.abs(a[known] - b[known])) / (np.max(np.abs(b[known])) or 1.0))


@functools.cache
def _matmul_probe() -> tuple[Call, float]:
    n = by_platform(cpu=1024, accelerator=8192)
    a = jax.random.normal(jax.random.key(0), (n, n), "float32")
    return functools.partial(jax.jit(matmul), a, a), 2.0 * n**3


@functools.cache
def _copy_probe() -> tuple[Call, float]:
    """A pass over an array far larger than any cache, in place, so that no page is touched for the first time."""
    held = [jax.numpy.ones(by_platform(cpu=2**25, accelerator=2**28), "float32")]
    negate = jax.jit(lambda a: -a, donate_argnums=0)

    def call() -> jax.Array:
        held[0] = negate(held[0])
        return held[0]

    return call, 2.0 * held[0].nbytes
