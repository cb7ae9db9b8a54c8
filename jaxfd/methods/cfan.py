"""`cfan`: the linear start, then a conditional Cycle-Flow adversarial network on its residual."""

from typing import Any, ClassVar

import jax
import numpy as np

from jaxfd import coupling, flows
from jaxfd.autoregression import Autoregression
from jaxfd.methods import linear
from jaxfd.methods.base import Fitted, Task, check_layers, check_number, check_whole
from jaxfd.rows import evenly
from jaxfd.stages import Energy, Flow, Predict, chain
from jaxfd.stages.flow import HISTORY, history_features

CONTEXT = 64
FEWEST_ROWS = 1024  # With fewer, the validation part cannot show a gain or set a limit.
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
        history = np.vstack([np.full((HISTORY, d), np.nan), start.x]).astype(np.float32)
        features = history_features(np.ascontiguousarray(history.T)).T
        known = np.flatnonzero(~np.isnan(features.sum(axis=1) + start.held_out.sum(axis=1)))
        if len(known) < FEWEST_ROWS:
            return super().network(start, task)

        sample = features[evenly(known, 2**15)]
        mean, whiten = _whitening(sample)
        low, high = np.quantile((sample - mean) @ whiten.T, [0.001, 0.999], axis=0)
        rows = np.empty((len(known), d + len(whiten)), np.float32)
        # In pieces, since the context is ten times the size of the rows.
        for at in range(0, len(known), 2**14):
            part = known[at : at + 2**14]
            context = np.clip((features[part] - mean) @ whiten.T, low, high)
            rows[at : at + 2**14] = np.hstack([start.held_out[part], context])
        # Every fourth of twenty stretches validates, so that both parts see each condition.
        validating = np.arange(len(rows)) * 20 // len(rows) % 4 == 3
        flow = flows.CouplingFlow(d, len(whiten), self.couplings, self.hidden)
        training = flows.train(
            flows.CycleFlow(flow, self.discriminator, self.adversarial),
            jax.random.key(task.seed),
            evenly(rows[~validating], TRAINING_ROWS),
            evenly(rows[validating], VALIDATION_ROWS),
            flows.Schedule(self.steps, self.batch, self.rate, average=0.98),
            progress=task.progress,
        )
        curve = np.asarray(training.validation)
        gain = (curve[0] - np.nanmin(curve)) / d
        notes = linear.notes(start) | {"flow gain": gain, "validation": curve, **training.losses}
        if gain < LEAST_GAIN:
            return Fitted(super().network(start, task).stage, notes)

        weights: Any = flow.apply(training.params["flow"], method="weights")
        latent = np.full_like(start.held_out, np.nan)
        latent[known[validating]] = _latents(weights, rows[validating], d)
        stage = chain(
            Predict(start.taps, start.bias, keeps_input=True),
            Flow(mean, whiten, low, high, weights),
            Energy(start.directions),
            linear.limits(start, task, latent),
        )
        return Fitted(stage, notes)


def _whitening(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the leading principal axes of the standardised features, scaled to about unit variance."""
    spread = np.maximum(features.std(axis=0, dtype=np.float64), 1e-3)
    variances, axes = np.linalg.eigh(np.cov(features / spread, rowvar=False))
    return features.mean(axis=0), (axes / np.sqrt(variances + 1e-3)).T[-CONTEXT:] / spread


def _latents(weights: coupling.Weights, rows: np.ndarray, d: int) -> np.ndarray:
    padded = np.pad(rows, ((0, -len(rows) % 1024), (0, 0))).reshape(-1, 1024, rows.shape[1]).swapaxes(1, 2)
    return np.hstack([_forward(weights, block[:d], block[d:], "tanh")[0] for block in padded]).T[: len(rows)]


_forward = jax.jit(coupling.forward, static_argnums=3)
