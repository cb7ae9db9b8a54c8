"""Seven channels through `Stream.push`, from NumPy to NumPy: one row at a time, and 10 ms at a time at 10 kHz.

The reference keeps no state, so it scores again the rows that its windows need.
"""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxfd
from benchmarks.harness import Call, Cases, Job
from jaxfd.methods.base import BUILT_IN, configure
from jaxfd.model import Model
from jaxfd.reference import detector as reference
from jaxfd.stages import Chain
from jaxfd.stream import Stream

RATE, CHANNELS, BLOCK = 10_000, 7, 100
ROWS = 30_000


def cases(quick: bool) -> Cases:
    yield "cfan one row", functools.partial(one_row, "cfan")
    yield "pca one row", functools.partial(one_row, "pca")
    for method in ["linear"] if quick else BUILT_IN:
        yield f"{method} 10 ms", functools.partial(ten_milliseconds, method)


def healthy(rows: int, seed: int) -> np.ndarray:
    """Waves whose noise follows their size, so that `cfan` keeps its flow."""
    waves = np.sin(2 * np.pi * 50 / RATE * np.arange(rows)[:, None] + np.arange(CHANNELS))
    return waves + 0.02 * np.exp(waves[:, :1]) * np.random.default_rng(seed).normal(size=waves.shape)


@functools.cache
def fitted(method: str) -> Model:
    """Networks have their default sizes. Training is short, which does not change the time to score."""
    options: dict[str, Any] = {"steps": 200} if hasattr(configure(method, {}), "steps") else {}
    return jaxfd.fit(healthy(ROWS, 0), method, **options)


def one_row(method: str) -> Job:
    model, x = fitted(method), healthy(ROWS, 1)
    # The first row pushed is checked, and a score of 0 would check nothing.
    first = model.memory + int(np.nanargmax(reference.score(model, x)[model.memory :][:256]))
    peers = {
        "cfan": {"eager PyTorch float32": lambda: _feeding(torch_twin(model), first)},
        "pca": {"process-improve float64": lambda: _feeding(_adaptive_pca(), first)},
    }
    return Job(
        _pushing(model, 1, first + model.delay),
        peers=peers.get(method, {}),
        reference=lambda: reference.score(model, x[: first + model.delay + 1])[first : first + 1],
        goal=10 if method == "pca" else 5,
    )


def ten_milliseconds(method: str) -> Job:
    """The peer is the signal itself, which takes 10 ms to arrive."""
    model, before = fitted(method), fitted(method).memory // BLOCK + 1
    x = healthy(ROWS, 1)[: (before + 1) * BLOCK]
    return Job(
        _pushing(model, BLOCK, before),
        peers={"real time": lambda: functools.partial(time.sleep, BLOCK / RATE)},
        reference=lambda: reference.score(model, x)[before * BLOCK - model.delay :][:BLOCK],
        goal=100 if method == "linear" else 10,
    )


def _pushing(model: Model, rows: int, before: int) -> Call:
    """Each call pushes the next block of a healthy recording, once `before` blocks have filled the windows."""
    push, blocks = Stream(model).push, itertools.cycle(list(healthy(ROWS, 1).reshape(-1, rows, CHANNELS)))
    for _ in range(before):
        push(next(blocks))
    return lambda: push(next(blocks)).score


def _feeding(push: Callable[[np.ndarray], Any], before: int) -> Call:
    """The same for a peer, which takes one row as a vector."""
    rows = itertools.cycle(list(healthy(ROWS, 1)))
    for _ in range(before):
        push(next(rows))
    return lambda: push(next(rows))


def _adaptive_pca() -> Callable[[np.ndarray], Any]:
    """At its fastest settings: with the model and its limit frozen, as ours are."""
    from process_improve.multivariate import AdaptivePCA

    frozen = {"forgetting_factor": 0, "gamma": 0, "lambda_center": 0, "alpha_scale": 0}
    return AdaptivePCA(2, adaptive_spe_limit=False, **frozen).fit(healthy(ROWS, 0)).update


def torch_twin(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """`cfan` for one row: fused products, `s` and `t` side by side, and rings for the long windows."""
    import torch

    def tensor(array: Any) -> Any:
        return torch.tensor(np.asarray(array))

    assert isinstance(model.pipeline, Chain)
    stages: Any = model.pipeline.stages
    scale, predict, flow, energy, limits = stages
    d, half, lags, windows = CHANNELS, CHANNELS // 2, predict.memory, limits.windows
    centre, spread, bias = np.asarray(model.centre), tensor(scale.spread), tensor(predict.bias)
    taps = tensor(predict.taps).permute(1, 0, 2).reshape(d, -1)
    whiten, low, high, directions = map(tensor, (flow.whiten, flow.low, flow.high, energy.directions))
    shift = -whiten @ tensor(flow.mean)
    couplings = [
        [(tensor(w[i]), tensor(b[i])) for w, b in flow.weights] for i in range(len(flow.weights[0][0]))
    ]
    averages = torch.tensor([[1 / 4] * 4 + [0.0] * 28, [1 / 32] * 32])
    caps, bases, gains = (
        list(tensor(limits.caps)),
        tensor(limits.bases),
        1 / tensor(limits.limits - limits.bases),
    )
    # Row t of a window's means is kept with those that the next window averages it with.
    rings = [list(torch.full((a, b // a, len(caps[0])), torch.nan)) for a, b in itertools.pairwise(windows)]
    past, rows = torch.full((max(lags, 32) + 1, d), torch.nan), itertools.count()

    @torch.inference_mode()
    def push(row: np.ndarray) -> np.ndarray:
        nonlocal past
        x = (torch.from_numpy((row - centre).astype(np.float32)) / spread).clamp_(-1e6, 1e6)
        past = torch.cat([x[None], past[:-1]])
        u = z = torch.addmv(bias, taps, past[: lags + 1].view(-1))
        amplitudes = (averages @ past[1:33].square()).add_(1e-4).log_()
        context = torch.addmv(shift, whiten, torch.cat([past[1:9], amplitudes]).view(-1)).clamp_(low, high)
        for layers in couplings:
            kept, moved = z[:half], z[half:]
            h = torch.cat([kept, context]).view(1, -1, 1).expand(2, -1, 1)
            for depth, (w, b) in enumerate(layers):
                h = torch.baddbmm(b, w, h.relu_() if depth else h)
            s, t = h.view(2, -1)
            z = torch.cat([torch.addcmul(t, moved, s.tanh_().exp_()), kept])
        means = [torch.cat([torch.stack([u, z]).square().mean(1), (directions @ u).square()])]
        now = next(rows)
        for ring, cap in zip(rings, caps, strict=False):
            parts = ring[now % len(ring)]
            torch.minimum(means[-1], cap, out=parts[now // len(ring) % len(parts)])
            means.append(parts.mean(0))
        return (torch.stack(means).sub_(bases).nan_to_num_().clamp_(min=0) * gains).max().numpy()[None]

    return push
