"""`cfan`: the linear start, then a conditional Cycle-Flow adversarial network on its residual."""

from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import numpy as np

from jaxfd import coupling, flows
from jaxfd.autoregression import Autoregression
from jaxfd.methods import linear
from jaxfd.methods.base import Fitted, Task, check_layers, check_number, check_whole
from jaxfd.rows import depths, evenly, join
from jaxfd.stages import Energy, Flow, Predict, chain
from jaxfd.stages.flow import HISTORY, history_features

CONTEXT = 64
FEWEST_ROWS = 1024  # With fewer, the validation part cannot show a gain or set a limit.
BLOCK_ROWS = 2**13
WHITENING_ROWS = 2**15
TRAINING_ROWS = 2**17
VALIDATION_ROWS = 2048
LEAST_GAIN = 0.01  # Nats per row and channel.


class Cfan(linear.Linear):
    """`hidden` sizes the networks `s` and `t` of each coupling, and `adversarial` weighs the adversarial losses."""

    name: ClassVar[str] = "cfan"
    couplings: int = 4
    hidden: tuple[int, ...] = (16, 16)
    discriminator: tuple[int, ...] = (32, 32)
    adversarial: float = 0.1
    steps: int = 1500
    batch: int = 64
    rate: float = 5e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("couplings", self.couplings, 2, 32)
        check_whole("steps", self.steps, 1, 10**6)
        check_whole("batch", self.batch, 1, 2**16)
        check_layers("hidden", self.hidden)
        check_layers("discriminator", self.discriminator)
        check_number("adversarial", self.adversarial)
        check_number("rate", self.rate)

    def network(self, start: Autoregression, task: Task) -> Fitted:
        """Couplings that do not beat the linear start on held-out rows are dropped, and cost nothing to score."""
        d = len(start.bias)
        x = join([piece for run in start.held_out.pieces for piece in run])
        residuals = start.held_out.residuals
        known = 1 + np.flatnonzero((depths(x)[:-1] >= HISTORY) & ~np.isnan(residuals[1:, 0]))
        if len(known) < FEWEST_ROWS:
            return super().network(start, task)

        sample = np.hstack([*_features(x, evenly(known, min(len(known), WHITENING_ROWS)))])
        mean, whiten = _whitening(sample)
        project = whiten.astype(np.float32)
        low, high = np.quantile(project @ (sample - mean[:, None]), [0.001, 0.999], axis=1).astype(np.float32)

        def examples(rows: np.ndarray) -> Iterator[np.ndarray]:
            """Each row's residual and context, (time, channel + context), a block at a time."""
            for features in _features(x, rows):
                own, rows = np.split(rows, [features.shape[1]])
                yield np.hstack([residuals[own], np.clip((features.T - mean) @ project.T, low, high)])

        def exactly(count: int, rows: np.ndarray) -> np.ndarray:
            return evenly(np.vstack([*examples(evenly(rows, min(len(rows), count)))]), count)

        # Every fourth of twenty stretches validates, so that both parts see each condition.
        validating = np.arange(len(known)) * 20 // len(known) % 4 == 3
        flow = flows.CouplingFlow(d, len(whiten), self.couplings, self.hidden)
        training = flows.train(
            flows.CycleFlow(flow, self.discriminator, self.adversarial),
            jax.random.key(task.seed),
            exactly(TRAINING_ROWS, known[~validating]),
            exactly(VALIDATION_ROWS, known[validating]),
            flows.Schedule(self.steps, self.batch, self.rate, average=0.98),
            progress=task.progress,
        )
        curve = np.asarray(training.validation)
        gain = (curve[0] - np.nanmin(curve)) / d
        notes = linear.notes(start) | {"flow gain": gain, "validation": curve, **training.losses}
        if gain < LEAST_GAIN:
            return Fitted(super().network(start, task).stage, notes)

        weights: Any = flow.apply(training.params["flow"], method="weights")
        latent = np.full_like(residuals, np.nan)
        latent[known[validating]] = np.vstack(
            [_latents(weights, rows, d) for rows in examples(known[validating])]
        )
        stage = chain(
            Predict(start.taps, start.bias, keeps_input=True),
            Flow(mean, whiten, low, high, weights),
            Energy(start.directions),
            linear.limits(start, task.far, latent),
        )
        return Fitted(stage, notes)


def _features(x: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The history of these rising rows of `x`, (feature, time). In blocks, since it is ten times the size of `x`."""
    for own in np.split(rows, 1 + np.flatnonzero(np.diff(rows // BLOCK_ROWS))):
        block = np.ascontiguousarray(x[own[0] - HISTORY : own[-1] + 1].T, np.float32)
        yield history_features(block).take(own - own[0], axis=1)


def _whitening(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the leading principal axes of the standardised features, scaled to about unit variance."""
    covariance = np.cov(features)
    spread = np.maximum(np.sqrt(covariance.diagonal()), 1e-3)
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    return features.mean(axis=1), (axes / np.sqrt(variances + 1e-3)).T[-CONTEXT:] / spread


def _latents(weights: coupling.Weights, rows: np.ndarray, d: int) -> np.ndarray:
    padded = np.pad(rows, ((0, -len(rows) % 1024), (0, 0))).reshape(-1, 1024, rows.shape[1]).swapaxes(1, 2)
    return np.hstack([_forward(weights, block[:d], block[d:], "tanh")[0] for block in padded]).T[: len(rows)]


_forward = jax.jit(coupling.forward, static_argnums=3)
