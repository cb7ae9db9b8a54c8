"""`deep-pca` and `pca`: T² and SPE of the plain signal."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from jaxfd import blocks, kde, pca
from jaxfd.autoregression import FOLDS, VARIANCE_FLOOR, Folds, HeldOut
from jaxfd.calibration import WINDOWS, calibrate
from jaxfd.inputs import MAX_CHANNELS
from jaxfd.methods.base import Fitted, Method, Task, check_whole
from jaxfd.methods.gram import gram_from, gram_root
from jaxfd.stages import DeepPca, Limits, chain, lowest

CONFIDENCE = 0.98  # Of the KDE limits, eqs 36–37.
# A sample is padded or thinned to one of these lengths, so that few programs serve.
KDE_ROWS = (2**12, 2**14)
CONDITION_ROWS = 1000  # A run this long can show that its load is heavier than the others'.
ROUND_OFF = 0.05  # A statistic that stays under this share of its KDE limit is only round-off.


class Principal(Method):
    """What `pca`, `deep-pca` and `fnr` share. Statistics are also averaged, over at most `window` rows."""

    dtype: ClassVar[type] = np.float32
    contribution: float | None = None
    window: int = WINDOWS[-1]

    def __post_init__(self) -> None:
        check_whole("window", self.window, 1, WINDOWS[-1])
        self.sizes(np.ones(MAX_CHANNELS))

    def sizes(self, variances: np.ndarray) -> tuple[int, ...]:
        """How many axes each statistic covers."""
        raise NotImplementedError

    def rows_needed(self, channels: int) -> int:
        return max(20, 2 * channels)

    def fit(self, task: Task) -> Fitted:
        return self.monitor(task.runs, task.far)

    def adapt(self, fitted: Fitted, task: Task) -> Fitted:
        """Add a detector for all the conditions together. The earlier ones stay, so nothing new alarms."""
        second = self.monitor(task.runs, task.far, list(gram_from(fitted.notes["gram roots"])))
        return Fitted(lowest(fitted.stage, second.stage), second.notes)

    def monitor(self, runs: list[np.ndarray], far: float, earlier: Sequence[np.ndarray] = ()) -> Fitted:
        """Components from all the rows, and limits from a sample of rows that were held out in turn.

        `earlier` are the mean Gram matrices of other conditions. Each counts for as many rows as the runs have.
        """
        folds = Folds(runs, lags=0, turns=1)
        own = folds.grams.sum(axis=0)
        rows, grams = own[0, 0], np.array([*earlier, own / own[0, 0]])
        trained = np.array([own, *(own - folds.grams)])
        whole, *others = _components(trained + trained[:, :1, :1] * sum(earlier))
        sizes = self.sizes(np.asarray(whole.variances))
        weights = pca.weights(whole.variances, sizes)

        # Only this condition has rows. Its statistics stand for the heaviest load's, scaled to their means.
        w = _filter(whole)
        means = np.maximum((w * (grams @ w)).sum(axis=1), ROUND_OFF) @ weights.T
        heaviest = means.max(axis=0)
        held_out = folds.held_out(np.array([_filter(other) for other in others]), far)
        weighing = np.array([pca.weights(other.variances, sizes) for other in others])
        statistics = _statistics(held_out, weighing * (heaviest / means[-1])[:, None])
        known, spans = ~np.isnan(statistics[0]), held_out.runs()
        conditions = [span for span in spans if np.count_nonzero(known[span]) >= CONDITION_ROWS]
        loads = conditions if conditions == spans else [*conditions, slice(None)]
        limits = np.max([_kde_limits(statistics[:, span], known[span]) for span in loads], axis=0)
        # The weights sum to a statistic's usual mean, which is a floor for axes that hold only round-off.
        limits = np.maximum(limits, weights.sum(axis=1))
        stage = DeepPca(whole.mean, whole.whiten, weights, limits, pca.names(sizes))
        margin = _margin(statistics.mean(axis=1, where=known) / heaviest, rows, len(whole.mean))
        statistics *= (1 / limits).astype(np.float32)[:, None]
        alarm = self.alarm(
            statistics, held_out.closed_up(), conditions if len(spans) > 1 else [], far, margin
        )
        return Fitted(chain(stage, alarm), {"statistics": len(limits), "gram roots": gram_root(grams)})

    def alarm(
        self, ratios: np.ndarray, kept: np.ndarray, conditions: list[slice], far: float, margin: float
    ) -> Limits:
        """One alarm for all statistics, which holds `far` in each of the `conditions` as well as on the whole.

        `ratios` are (statistic, time), and the limits come from the `kept` rows.
        """
        windows = [window for window in WINDOWS if window <= self.window]
        alarm = calibrate(
            ratios.compress(kept, axis=1).T, far, windows=windows, margin=margin, floor=ROUND_OFF
        )
        scores = (blocks.sweep_host(alarm, ratios.T[span], np.zeros(len(ratios))) for span in conditions)
        heaviest = max([1, *(np.nanquantile(score, 1 - far) for score in scores)])
        return dataclasses.replace(alarm, limits=alarm.bases + heaviest * (alarm.limits - alarm.bases))


class Deep(Principal):
    """A tree of this `order`. A node leads with half its axes, or with the share `contribution` of its variance."""

    name: ClassVar[str] = "deep-pca"
    order: int = 2

    def sizes(self, variances: np.ndarray) -> tuple[int, ...]:
        return pca.split(variances, self.order, self.contribution)


class Classical(Principal):
    """T² of the first `components` axes, or of the share `contribution` of the variance; SPE of the rest."""

    name: ClassVar[str] = "pca"
    contribution: float | None = 0.85
    window: int = 1
    components: int | None = None

    def sizes(self, variances: np.ndarray) -> tuple[int, ...]:
        if self.components is None:
            return pca.split(variances, 0, self.contribution)
        check_whole("components", self.components, 1, len(variances))
        return int(self.components), len(variances) - int(self.components)


def _components(grams: np.ndarray) -> list[pca.Components]:
    rows, means = grams[:, :1, :1], grams[:, :1, 1:] / grams[:, :1, :1]
    covariances = (grams[:, 1:, 1:] - rows * means.mT * means) / (rows - 1)
    return [pca.decompose(*moments, VARIANCE_FLOOR) for moments in zip(means[:, 0], covariances, strict=True)]


def _filter(components: pca.Components) -> np.ndarray:
    """The `w` for which `[1, x] @ w` is the whitened row."""
    whiten = components.whiten.T
    return np.concatenate([-components.mean[None] @ whiten, whiten])


def _statistics(held_out: HeldOut, weights: np.ndarray) -> np.ndarray:
    """(statistic, time), from each fold's own weights, (fold, statistic, axis)."""
    statistics = np.full((weights.shape[1], len(held_out.residuals)), np.nan, np.float32)
    weights = weights.astype(np.float32)
    for span, fold in held_out.folds:
        np.matmul(weights[fold], np.square(held_out.residuals[span]).T, out=statistics[:, span])
    return statistics


def _margin(relative: np.ndarray, rows: float, channels: int) -> float:
    """How much to widen the limits of a signal that wanders, from each held-out mean over the fitted one.

    A held-out mean above what independent rows would give is a real difference between the folds. They lie
    side by side, so later rows may well differ by as much again, and on any axis.
    """
    independent = 1 / max(1 - (channels + 2) / (rows * (1 - 1 / FOLDS)), 0.1)
    return max(1, relative.max() / independent)


def _kde_limits(statistics: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Eqs 35–37 for each statistic, from its `known` rows."""
    (count, length), (short, long) = statistics.shape, KDE_ROWS
    if length > long:
        rows = np.flatnonzero(known)
        statistics = statistics.take(
            np.random.default_rng(0).choice(rows, min(long, len(rows)), False), axis=1
        )
    padded = np.full((1 << (count - 1).bit_length(), short if length <= short else long), np.nan, np.float32)
    padded[:count, : statistics.shape[1]] = statistics
    return np.asarray(kde.quantile(padded, CONFIDENCE))[:count]
