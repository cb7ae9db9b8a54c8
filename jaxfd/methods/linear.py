"""`linear`: predict, whiten, and watch the energy that is left."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from jaxfd import autoregression
from jaxfd.autoregression import Autoregression
from jaxfd.calibration import calibrate
from jaxfd.methods.base import Fitted, Method, Task, check_whole
from jaxfd.stages import Energy, Limits, Predict, chain, lowest

CHANNEL_SHARE = 0.2
CHANNEL_WINDOW = 128
# Long windows could see a rise in energy of a few percent, but healthy runs differ by that, and one run cannot show it.
LEAST_RISE = (1.07, 1.15)  # For the whole residual, and for one channel.
ROUND_OFF = 0.1  # Energies have a healthy mean of 1, unless they are only round-off.


class Linear(Method):
    """`lags` is how many earlier rows predict a row; by default the held-out rows choose it."""

    name: ClassVar[str] = "linear"
    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            check_whole("lags", self.lags, 0, 256)

    def fit(self, task: Task) -> Fitted:
        return self.network(autoregression.fit(task.runs, self.lags), task)

    def adapt(self, fitted: Fitted, task: Task) -> Fitted:
        """Add the second, federated network. The first stays as it is, so its conditions keep their limits."""
        root = np.asarray(fitted.notes["gram root"], np.float64)
        second = self.network(autoregression.fit(task.runs, self.lags, source=root @ root.T), task)
        return Fitted(lowest(fitted.stage, second.stage), second.notes)

    def network(self, start: Autoregression, task: Task) -> Fitted:
        stage = chain(Predict(start.taps, start.bias), Energy(start.directions), limits(start, task.far))
        return Fitted(stage, notes(start))


def limits(start: Autoregression, far: float, latent: np.ndarray | None = None) -> Limits:
    """Limits for the whole residual, a flow's held-out `latent` if any, and, in long windows, each channel."""
    whole = [np.mean(u**2, axis=1) for u in (start.held_out, latent) if u is not None]
    counts = [len(whole), len(start.directions)]
    found = calibrate(
        np.column_stack([*whole, start.along**2]),
        far,
        shares=np.repeat([1 / counts[0], CHANNEL_SHARE / counts[1]], counts),
        shortest=np.repeat([1, CHANNEL_WINDOW], counts),
        margin=start.margin,
        floor=ROUND_OFF,
    )
    return replace(found, limits=np.maximum(found.limits, found.bases * np.repeat(LEAST_RISE, counts)))


def notes(start: Autoregression) -> dict[str, Any]:
    # A square root keeps in float32 the small eigenvalues that the matrix itself would lose.
    values, vectors = np.linalg.eigh(start.gram)
    return {
        "lags": len(start.taps) - 1,
        "ridge": start.ridge,
        "drifting": start.drifting,
        "gram root": vectors * np.sqrt(np.maximum(values, 0)),
    }
