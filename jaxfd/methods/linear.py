"""`linear`: predict, whiten, and watch the energy that is left."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from jaxfd import autoregression
from jaxfd.autoregression import Autoregression
from jaxfd.calibration import calibrate
from jaxfd.methods.base import Fitted, Method, Task, check_whole
from jaxfd.methods.gram import gram_from, gram_root
from jaxfd.stages import Energy, Limits, Predict, chain, lowest

CHANNEL_SHARE = 0.2
RELATION_SHARE = 0.15
CHANNEL_WINDOW = 128
# Long windows could see a rise in energy of a few percent, but healthy runs differ by that, and one run cannot show it.
LEAST_RISE = (1.07, 1.15)  # For the whole residual, and along one direction.
ROUND_OFF = 0.1  # Energies have a healthy mean of 1, unless they are only round-off.


class Linear(Method):
    """`lags` is how many earlier rows predict a row; by default the held-out rows choose it."""

    name: ClassVar[str] = "linear"
    dtype: ClassVar[type] = np.float32
    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            check_whole("lags", self.lags, 0, 256)

    def fit(self, task: Task) -> Fitted:
        return self.network(autoregression.fit(task.runs, task.far, self.lags), task)

    def adapt(self, fitted: Fitted, task: Task) -> Fitted:
        """Add the second, federated network. The first stays as it is, so its conditions keep their limits."""
        source = gram_from(fitted.notes["gram root"])
        drifted = np.asarray(fitted.notes["drifting"], bool)
        second = self.network(autoregression.fit(task.runs, task.far, self.lags, source, drifted), task)
        return Fitted(lowest(fitted.stage, second.stage), second.notes)

    def network(self, start: Autoregression, task: Task) -> Fitted:
        stage = chain(Predict(start.taps, start.bias), Energy(start.directions), limits(start, task.far))
        return Fitted(stage, notes(start))


def limits(start: Autoregression, far: float, latent: np.ndarray | None = None) -> Limits:
    """Limits for the whole residual, a flow's held-out `latent` if any, each channel and each relation."""
    whole = [u for u in (start.held_out.residuals, latent) if u is not None]
    d = len(start.bias)
    # For each statistic: its share of `far`, its shortest window, and the least rise that may alarm.
    shares, shortest, least = np.transpose(
        [(1 / len(whole), 1, LEAST_RISE[0])] * len(whole)
        + [(CHANNEL_SHARE / d, CHANNEL_WINDOW, LEAST_RISE[1])] * d
        + [(RELATION_SHARE, 1 if row.any() else np.inf, LEAST_RISE[1]) for row in start.directions[d:]]
    )
    kept = start.held_out.closed_up()
    statistics = np.empty((len(shares), np.count_nonzero(kept)), np.float32)
    statistics[: len(whole)] = [(np.square(u) @ np.full(d, 1 / d, u.dtype))[kept] for u in whole]
    for row, along in zip(statistics[len(whole) :], start.along, strict=True):
        np.square(along[kept], out=row)
    found = calibrate(
        statistics.T, far, shares=shares, shortest=shortest, margin=start.margin, floor=ROUND_OFF
    )
    # A long window's base is held well under its limit, so the highest base stands for the healthy mean.
    return replace(found, limits=np.maximum(found.limits, found.bases.max(axis=0) * least))


def notes(start: Autoregression) -> dict[str, Any]:
    return {
        "lags": len(start.taps) - 1,
        "ridge": start.ridge,
        "drifting": start.drifting,
        "gram root": gram_root(start.gram),
    }
