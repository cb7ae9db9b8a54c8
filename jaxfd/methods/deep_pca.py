"""`deep-pca` and `pca`: T² and SPE of the plain signal."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from jaxfd import blocks, kde, pca
from jaxfd.autoregression import FOLDS, VARIANCE_FLOOR, are_snapshots, join
from jaxfd.calibration import WINDOWS, calibrate
from jaxfd.inputs import MAX_CHANNELS
from jaxfd.methods.base import Fitted, Method, Task, check_whole
from jaxfd.methods.gram import gram_from, gram_root
from jaxfd.stages import DeepPca, Limits, chain, lowest

CONFIDENCE = 0.98  # Of the KDE limits, eqs 36–37.
KDE_ROWS = 2**14
SAMPLE_ROWS = 2**17
PIECES = 8
CONDITION_ROWS = 1000  # A run this long can show that its load is heavier than the others'.
ROUND_OFF = 0.05  # A statistic that stays under this share of its KDE limit is only round-off.


class Principal(Method):
    """What `pca`, `deep-pca` and `fnr` share. Statistics are also averaged, over at most `window` rows."""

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
        edges = _fold_edges(runs)
        folds = np.sum(
            [[_gram(run[a:b]) for a, b in itertools.pairwise(e)] for run, e in zip(runs, edges, strict=True)],
            axis=0,
        )
        own = folds.sum(axis=0)
        rows, grams = own[0, 0], np.array([*earlier, own / own[0, 0]])
        whole, *others = (_components(gram + gram[0, 0] * sum(earlier)) for gram in (own, *(own - folds)))
        sizes = self.sizes(np.asarray(whole.variances))
        weights = pca.weights(whole.variances, sizes)

        # Only this condition has rows. Its statistics stand for the heaviest load's, scaled to their means.
        means = np.maximum(_mean_squares(whole, grams), ROUND_OFF) @ weights.T
        heaviest = means.max(axis=0)
        held_out = [
            join([_held_out(runs[i][a:b], edges[i] - a, others, sizes) for a, b in pieces])
            * (heaviest / means[-1])
            for i, pieces in enumerate(sample([len(run) for run in runs]))
        ]
        # The weights sum to a statistic's usual mean, which is a floor for axes that hold only round-off.
        limits = np.maximum(_kde_limits(held_out), weights.sum(axis=1))
        stage = DeepPca(whole.mean, whole.whiten, weights, limits, pca.names(sizes))
        margin = _margin(np.vstack(held_out) / heaviest, rows, len(whole.mean))
        alarm = self.alarm([run / limits for run in held_out], far, margin)
        return Fitted(chain(stage, alarm), {"statistics": len(limits), "gram roots": gram_root(grams)})

    def alarm(self, ratios: list[np.ndarray], far: float, margin: float) -> Limits:
        """One alarm for all statistics, which holds `far` on the heaviest load as well as on the whole."""
        windows = [window for window in WINDOWS if window <= self.window]
        alarm = calibrate(np.vstack(ratios), far, windows=windows, margin=margin, floor=ROUND_OFF)
        conditions = [run for run in ratios if len(ratios) > 1 and _rows(run) >= CONDITION_ROWS]
        scores = (blocks.sweep_host(alarm, run, np.zeros(run.shape[1])) for run in conditions)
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


def _fold_edges(runs: list[np.ndarray]) -> list[np.ndarray]:
    """For each run, the FOLDS + 1 rows that cut it into folds. Runs that are only snapshots are held out whole."""
    rows, cuts = np.array([_rows(run) for run in runs]), np.arange(FOLDS + 1)
    if are_snapshots(rows):
        folds = np.minimum((rows.cumsum() - rows / 2) * FOLDS // rows.sum(), FOLDS - 1)
        return [len(run) * (cuts > fold) for run, fold in zip(runs, folds, strict=True)]
    counts = (np.cumsum(~np.isnan(run[:, 0])) for run in runs)
    return [np.searchsorted(count, n * cuts // FOLDS, "right") for count, n in zip(counts, rows, strict=True)]


def sample(lengths: list[int], least: int = 0) -> Iterator[list[tuple[int, int]]]:
    """For each run, the starts and stops of evenly spread pieces: about SAMPLE_ROWS in all, or `least` a run."""
    for rows in lengths:
        share = max(SAMPLE_ROWS * rows // sum(lengths), least, 2 * CONDITION_ROWS)
        count = min(max(1, PIECES * share // SAMPLE_ROWS), PIECES)
        starts = np.linspace(0, rows - share // count, count, dtype=int)
        yield [(0, rows)] if rows <= share else [(a, a + share // count) for a in starts]


def _rows(x: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(x[:, 0])))


def _gram(x: np.ndarray) -> np.ndarray:
    """The Gram matrix of `[1, x]` over the complete rows."""
    x = x if _rows(x) == len(x) else x[~np.isnan(x[:, 0])]
    sums = np.ones(len(x)) @ x
    return np.block([[len(x), sums], [sums[:, None], x.T @ x]])


def _components(gram: np.ndarray) -> pca.Components:
    rows, mean = gram[0, 0], gram[0, 1:] / gram[0, 0]
    return pca.decompose(mean, (gram[1:, 1:] - rows * np.outer(mean, mean)) / (rows - 1), VARIANCE_FLOOR)


def _held_out(
    x: np.ndarray, edges: np.ndarray, others: list[pca.Components], sizes: tuple[int, ...]
) -> np.ndarray:
    """The statistics of each fold of `x`, by the components of the other folds."""
    folds = np.split(x, edges[1:-1].clip(0))
    return np.vstack(
        [
            ((fold - c.mean) @ c.whiten.T) ** 2 @ pca.weights(c.variances, sizes).T
            for fold, c in zip(folds, others, strict=True)
        ]
    )


def _mean_squares(components: pca.Components, grams: np.ndarray) -> np.ndarray:
    """(condition, axis): the mean squared score of the rows behind each mean Gram matrix."""
    affine = np.column_stack([-components.whiten @ components.mean, components.whiten])
    return np.sum(affine @ grams * affine, axis=-1)


def _margin(relative: np.ndarray, rows: float, channels: int) -> float:
    """How much to widen the limits of a signal that wanders, from held-out statistics over their fitted means.

    A held-out mean above what independent rows would give is a real difference between the folds. They lie
    side by side, so later rows may well differ by as much again, and on any axis.
    """
    independent = 1 / max(1 - (channels + 2) / (rows * (1 - 1 / FOLDS)), 0.1)
    return max(1, np.nanmean(relative, axis=0).max() / independent)


def _kde_limits(runs: list[np.ndarray]) -> np.ndarray:
    """Eqs 35–37 for each statistic, at the load where it is highest."""
    conditions = [run for run in runs if _rows(run) >= CONDITION_ROWS]
    limits = []
    for x in conditions if len(conditions) == len(runs) else [*conditions, np.vstack(runs)]:
        x = x[~np.isnan(x[:, 0])]
        x = x[np.random.default_rng(0).permutation(len(x))[:KDE_ROWS]]
        # Padded to one length, every sample shares one program.
        padded = np.pad(x.T.astype(np.float32), [(0, 0), (0, KDE_ROWS - len(x))], constant_values=np.nan)
        limits.append([kde.quantile(values, CONFIDENCE) for values in padded])
    return np.max(limits, axis=0)
