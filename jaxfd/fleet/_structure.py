"""Pad the machines' detectors to one structure, in ways that change no score, and stack them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.model import Model
from jaxfd.stages import Chain, DeepPca, Energy, Flow, Limits, Predict, Stage, chain, conditions, lowest


class PaddedPredict(Predict):
    """A `Predict` whose taps past the first `lags` are zeros, through which a missing row must not spread."""

    lags: jax.Array = dataclasses.field(kw_only=True)

    def apply(self, x: jax.Array) -> jax.Array:
        most, rows = self.memory, x.shape[1] - self.memory
        missing = jnp.isnan(x.sum(axis=0))
        reached = [missing[most - k : most - k + rows] & (k <= self.lags) for k in range(most + 1)]
        u = Predict(self.taps, self.bias).apply(jnp.where(missing[None], 0, x))
        u = jnp.where(functools.reduce(jnp.logical_or, reached)[None], jnp.nan, u)
        return jnp.concatenate([u, x[:, most:]]) if self.keeps_input else u


def stack(models: Sequence[Model]) -> Model:
    """One model whose arrays have the machine as their first axis. It has no notes, and locates no events."""
    first = models[0]
    for machine, model in enumerate(models):
        if len(model.channels) != len(first.channels):
            raise ValueError(
                f"a fleet's machines need the same number of channels: machine 0 has {len(first.channels)}, "
                f"and machine {machine} has {len(model.channels)}"
            )
    # Every condition of a model starts with the same scaling.
    scale = _stacked([model.pipeline.stages[0] for model in models])
    machines = [[list(own.stages[1:]) for own in conditions(model.pipeline)] for model in models]
    # A machine with fewer conditions repeats its last, which leaves the lowest score as it is.
    shared = [
        _stacked_chain([own[min(i, len(own) - 1)] for own in machines])
        for i in range(max(map(len, machines)))
    ]
    pipeline = chain(scale, shared[0] if len(shared) == 1 else lowest(*shared))
    centre, rate = jax.tree.map(lambda *own: np.stack(own), *((model.centre, model.rate) for model in models))
    return dataclasses.replace(first, pipeline=pipeline, centre=centre, rate=rate, locators=(), notes={})


def _stacked_chain(chains: Sequence[list[Stage]]) -> Chain:
    if flow := next((stage for own in chains for stage in own if isinstance(stage, Flow)), None):
        chains = [_with_flow(own, flow) for own in chains]
    names = dict.fromkeys(name for own in chains for s in own if isinstance(s, DeepPca) for name in s.names)
    chains = [_with_statistics(own, tuple(names)) for own in chains]
    kinds = [" → ".join(type(stage).__name__ for stage in own) for own in chains]
    if odd := [machine for machine, kind in enumerate(kinds) if kind != kinds[0]]:
        raise ValueError(
            f"a fleet's machines need one method: machine 0 has {kinds[0]}, and machine {odd[0]} has {kinds[odd[0]]}"
        )
    return Chain(tuple(_stacked(_padded(stages)) for stages in zip(*chains, strict=True)))


def _with_flow(stages: list[Any], flow: Flow) -> list[Stage]:
    """Where the couplings were dropped, another machine's stand in, and their statistic is not watched."""
    if list(map(type, stages)) != [Predict, Energy, Limits]:
        return stages
    predict, energy, limits = stages
    count = limits.limits.shape[1]
    limits = _spaced(limits, limits.windows, [0, *range(2, count + 1)], count + 1)
    return [dataclasses.replace(predict, keeps_input=True), flow, energy, limits]


def _with_statistics(stages: list[Any], names: tuple[str, ...]) -> list[Stage]:
    """A statistic to which no axis of this machine falls has no weights, and is not watched."""
    if list(map(type, stages[-2:])) != [DeepPca, Limits] or stages[-2].names == names:
        return stages
    *front, pca, limits = stages
    columns = [names.index(name) for name in pca.names]
    weights, kde_limits = np.zeros((len(names), len(pca.mean)), np.float32), np.ones(len(names), np.float32)
    weights[columns], kde_limits[columns] = pca.weights, pca.limits
    pca = dataclasses.replace(pca, weights=weights, limits=kde_limits, names=names)
    return [*front, pca, _spaced(limits, limits.windows, columns, len(names))]


def _padded(stages: Sequence[Any]) -> Sequence[Stage]:
    """One step of every machine's chain, with the most lags or windows that any of them has."""
    if type(stages[0]) is Predict and len({s.memory for s in stages}) > 1:
        most = max(s.memory for s in stages)
        taps: list[Any] = [np.pad(np.asarray(s.taps), [(0, most - s.memory), (0, 0), (0, 0)]) for s in stages]
        return [
            PaddedPredict(own, s.bias, s.keeps_input, lags=cast(jax.Array, np.float32(s.memory)))
            for own, s in zip(taps, stages, strict=True)
        ]
    if type(stages[0]) is Limits:
        windows = max((s.windows for s in stages), key=len)
        return [
            _spaced(s, windows, range(s.limits.shape[1]), s.limits.shape[1])
            if s.windows != windows and s.windows == windows[: len(s.windows)]
            else s
            for s in stages
        ]
    return stages


def _spaced(stage: Limits, windows: tuple[int, ...], columns: Sequence[int], statistics: int) -> Limits:
    """The same limits in these `columns` of a larger table, the rest of which is not watched."""
    table = np.full((3, len(windows), statistics), np.inf, np.float32)
    table[1] = 0
    table[:, : len(stage.windows), list(columns)] = [stage.limits, stage.bases, stage.caps]
    return Limits(table[0], table[1], table[2], windows)


def _stacked(stages: Sequence[Stage]) -> Stage:
    leaves, trees = zip(*map(jax.tree.flatten, stages), strict=True)
    shapes = [[leaf.shape for leaf in own] for own in leaves]
    for machine in range(len(stages)):
        if trees[machine] != trees[0] or shapes[machine] != shapes[0]:
            raise ValueError(
                f"machines 0 and {machine} differ in the sizes of their {type(stages[0]).__name__} stage, which "
                "padding cannot hide: fit and adapt them with the same options, and for fnr give `octaves`"
            )
    return trees[0].unflatten(np.stack(column) for column in zip(*leaves, strict=True))
