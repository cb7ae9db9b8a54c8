"""The recipe that the Cycle-Flow paper applies to its own network and to its baseline: reconstruct, then federate."""

import warnings
from typing import Any, ClassVar

import jax
import numpy as np

from jaxfd import blocks, flows
from jaxfd.calibration import calibrate
from jaxfd.methods.base import Fitted, Method, Task, check_number, check_whole
from jaxfd.rows import evenly, join
from jaxfd.stages import Energy, chain, conditions, lowest
from jaxfd.stages.baselines import Residual

TRAINING_ROWS = 2**16
VALIDATION_ROWS = 1024
MARGIN = 3.0  # Limits widen by this many times the relative spread between held-out stretches.
STILL = 1e-3  # The deviation below which a direction counts as never moving. A channel's is 1.
ASTRAY, RUNAWAY = 10, 1e6  # Times the error before training.


class Reconstruction(Method):
    """Adam takes `steps` steps of size `rate`, on `batch` rows each."""

    residual: ClassVar[type[Residual]]
    steps: int = 1500
    batch: int = 64
    rate: float = 1e-3

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1, 10**6)
        check_whole("batch", self.batch, 1, 2**16)
        check_number("rate", self.rate)

    def objective(self, channels: int) -> Any:
        """A `flows.Objective` on rows of input and target, with a "reconstruction" among its losses.

        Its `weights(params)` are one network of `residual`.
        """
        raise NotImplementedError

    def schedule(self) -> flows.Schedule:
        """Every step runs, and the checkpoint with the lowest held-out error is kept."""
        return flows.Schedule(self.steps, self.batch, self.rate, decay=0.0, patience=self.steps)

    def fit(self, task: Task) -> Fitted:
        """Algorithm 1: a network that reconstructs healthy rows."""
        return self._with_network((), np.nanmean(np.vstack(task.runs), axis=0), task)

    def adapt(self, fitted: Fitted, task: Task) -> Fitted:
        """Algorithm 2: a second network that reconstructs what the first leaves at the new condition.

        The earlier detectors stay beside it, so their conditions keep their limits.
        """
        first: Any = conditions(fitted.stage)[0].stages[0]
        second = self._with_network(first.networks, np.asarray(first.centre), task)
        return Fitted(lowest(fitted.stage, second.stage), second.notes)

    def _with_network(self, earlier: tuple[Any, ...], centre: np.ndarray, task: Task) -> Fitted:
        d = len(centre)
        x = join(task.runs)
        known = np.flatnonzero(~np.isnan(x[:, 0]))
        # Every third of twelve stretches is held out, so that both parts see each condition.
        held_out = np.arange(len(known)) * 12 // len(known) % 3 == 1
        first = self.residual(earlier, *jax.device_put((centre, np.zeros((d, d)), np.zeros(d))))
        target = _residuals(first, x) if earlier else x - centre  # Eq 31.
        rows = np.hstack([x - centre, target], dtype=np.float32)[known]
        objective = self.objective(d)
        training = flows.train(
            objective,
            jax.random.key(task.seed),
            evenly(rows[~held_out], TRAINING_ROWS),
            evenly(rows[held_out], VALIDATION_ROWS),
            self.schedule(),
            progress=task.progress,
        )
        curve = np.asarray(training.validation)
        self._check(curve, np.asarray(training.losses["reconstruction"]))

        networks = (*earlier, objective.weights(training.params))
        residual = self.residual(networks, first.centre, *jax.device_put(_guard(x[known] - centre)))
        x[known[~held_out]] = np.nan
        energy = np.mean(_residuals(residual, x) ** 2, axis=1, keepdims=True)  # Eq 40.
        limits = calibrate(energy, task.far, margin=_margin(energy[known[held_out]]))
        stage = chain(residual, Energy(jax.device_put(np.zeros((0, d)))), limits)
        notes = {"best step": training.best_step, "best error": curve.min(), "last error": curve[-1]}
        return Fitted(stage, notes | {"validation": curve, **training.losses})

    def _check(self, held_out: np.ndarray, errors: np.ndarray) -> None:
        """Errors can run away and stay finite, which the trainer does not see."""
        if errors.max() > RUNAWAY * max(errors[0], 1):
            raise FloatingPointError(
                f"training diverged to an error of {errors.max():.0e}: lower the learning rate from {self.rate:g}"
            )
        if held_out[-1] > ASTRAY * max(held_out[0], 1):
            warnings.warn(
                f"{self.name}: training took the held-out error from {held_out[0]:.3g} to {held_out[-1]:.3g}; "
                f"the checkpoint with an error of {held_out.min():.3g} is kept",
                RuntimeWarning,
                stacklevel=6,
            )


def _residuals(stage: Residual, x: np.ndarray) -> np.ndarray:
    return blocks.sweep_host(stage, x, np.zeros(x.shape[1]))


def _margin(energy: np.ndarray) -> float:
    """A few held-out stretches show a slow signal's error only roughly: allow for how much they differ."""
    means = [part.mean() for part in np.array_split(energy, 8)]
    return 1 + MARGIN * float(np.std(means, ddof=1) / max(np.mean(means), 1e-30))


def _guard(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A magnified projection on the directions that constant or dependent channels leave still, and the mean."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(x, rowvar=False)))
    # Healthy rows get at most 0.01 from it, and round-off far less.
    gains = np.where(variances < STILL**2, 0.01 / np.sqrt(np.maximum(variances, 1e-10)), 0)
    return axes * gains @ axes.T, x.mean(axis=0)
