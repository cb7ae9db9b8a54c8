"""Fit the whitening filter: allow for drift and for relations between channels, and say how far to trust it."""

import functools
from dataclasses import dataclass

import numpy as np

from jaxfd.autoregression._folds import Folds, HeldOut
from jaxfd.autoregression._ridge import VARIANCE_FLOOR, choose, log_variance, scatter
from jaxfd.rows import stretches

LAGS = (0, 1, 2, 4, 8, 16, 32)
MAX_REGRESSORS = 512
TURNS = 4
RELATIONS = 2


@dataclass(frozen=True)
class Autoregression:
    """`Σ_k taps[k] x_{t−k} + bias` is the whitened residual.

    directions: unit vectors along which that residual moves: with an error on each channel, and then with a break
              in each of RELATIONS relations between the channels, or zero where there are fewer.
    held_out: the whitened residuals of a sample of the rows, each from a fit that did not see it.
    along:    those residuals along each direction, (direction, time).
    margin:   how much to widen limits for what differs from one stretch of data to the next.
    gram:     the mean Gram matrix of all data so far, from which another condition can be learnt.
    """

    taps: np.ndarray
    bias: np.ndarray
    directions: np.ndarray
    held_out: HeldOut
    along: np.ndarray
    margin: float
    gram: np.ndarray
    ridge: float
    drifting: np.ndarray


def fit(
    runs: list[np.ndarray],
    far: float,
    lags: int | None = None,
    source: np.ndarray | None = None,
    drifted: np.ndarray | bool = False,
) -> Autoregression:
    """Fit to scaled runs, in which NaN marks missing rows, and hold out enough of them to set limits for `far`.

    `source` and `drifted` are an earlier fit's results. The source counts for as many rows as the runs have, so a
    few hundred rows correct it without overfitting.
    """
    d = runs[0].shape[1]
    orders = _orders(runs, lags, source)
    folds = Folds(runs, orders[-1], TURNS)
    parts, gram = folds.grams, folds.grams.sum(axis=0)
    rows, counts, now = gram[0, 0], parts[:, :1, :1], slice(1, 1 + d)
    total = pooled = gram if source is None else gram + rows * source[: len(gram), : len(gram)]

    squares = gram.diagonal()[now] / rows
    variances = np.maximum(squares - (gram[0, now] / rows) ** 2, VARIANCE_FLOOR)
    drifting = _drifting(folds.coarse(1024), variances)
    if source is not None:  # Movement within the source's range is no sign of drift.
        drifting = drifted | drifting & (squares > 2 * source.diagonal()[now])
    wander = np.diag(100 * drifting * variances)
    # Channels that drift together for a while only seem related, unless they are so in another condition too.
    relations = _relations(pooled, wander if source is None else 0 * wander)
    if drifting.any():
        # Adding a random offset to a drifting channel, as its Gram matrix, makes the fit blind to its level.
        free, total = np.eye(d) - relations.T @ relations, pooled.copy()
        offsets = np.tile(free @ wander @ free, orders[-1] + 1)
        for blind in (total, *parts):
            blind[1:, 1:].reshape(-1, *offsets.shape, copy=False)[:] += blind[0, 0] * offsets

    best = choose(parts, total, d, orders, alone=source is None)
    filters = _sparing(best.filters, relations, total[0] - parts[:, 0])
    scatters = scatter(filters, parts)
    whiten, directions = _whitening((scatters.sum(axis=0) - scatters) / (rows - counts), relations)
    held_out = folds.held_out(filters @ whiten.mT, far)
    along = np.full((d + RELATIONS, len(held_out.residuals)), np.nan, np.float32)
    for span, fold in held_out.folds:
        np.matmul(directions[fold].astype(np.float32), held_out.residuals[span].T, out=along[:, span])

    w = best.whole.filter(best.order)
    optimism = best.loss - log_variance(scatter(w, parts).sum(axis=0) / rows)
    used = best.whole.freedom(best.order, gram) / rows
    whiten, directions = _whitening(scatters.sum(axis=0) / rows, relations)
    w = _sparing(w, relations, total[0]) @ whiten.T
    return Autoregression(
        taps=w[1:].reshape(-1, d, d).mT,
        bias=w[0],
        directions=directions,
        held_out=held_out,
        along=along,
        margin=_margin(optimism, used, len(parts)),
        gram=pooled / pooled[0, 0],
        ridge=best.ridge,
        drifting=drifting,
    )


def _orders(runs: list[np.ndarray], lags: int | None, source: np.ndarray | None) -> list[int]:
    """The orders worth trying: those that leave three quarters of the rows with a full context."""
    d, spans = runs[0].shape[1], np.concatenate([stretches(~np.isnan(run[:, 0])) for run in runs])
    lengths = spans[:, 1:] - spans[:, :1]
    shares = np.maximum(lengths - (LAGS if lags is None else lags), 0).sum(axis=0) / lengths.sum()
    if lags is None:
        most = MAX_REGRESSORS // d if source is None else (len(source) - 1) // d - 1
        return [n for n, share in zip(LAGS, shares, strict=True) if n <= most and share >= 0.75]
    if lags * d > 8 * MAX_REGRESSORS:
        raise ValueError(f"lags times channels is at most {8 * MAX_REGRESSORS}, got {lags} × {d}")
    if shares[0] < 0.5:
        raise ValueError(
            f"lags={lags} needs unbroken runs of {2 * lags} rows or more: give more rows or fewer lags"
        )
    return [lags]


def _drifting(coarse: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The channels whose level has not settled: the four slowest cosines stand far above the next ones."""
    weights = np.full(len(coarse), 1 / len(coarse))
    power = 2 * (_cosines(len(coarse)) @ (coarse - weights @ coarse) / len(coarse)) ** 2
    slowest = power[:4].sum(axis=0)
    return (slowest / 4 > 6.5 * power[8:].mean(axis=0)) & (slowest > 0.05 * variances)


@functools.lru_cache(8)
def _cosines(rows: int) -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(1, 33), (np.arange(rows) + 0.5) / rows))


def _relations(gram: np.ndarray, wander: np.ndarray) -> np.ndarray:
    """Sums of channels that hold nothing but noise, as three phase currents' does: (RELATIONS, channel).

    They are the stillest axes of single rows, where those are hardly correlated with their own past.
    """
    d, means = len(wander), gram[0, 1:] / gram[0, 0]
    lagged = (gram[1:, 1 : 1 + d] / gram[0, 0] - np.outer(means, means[:d])).reshape(-1, d, d)
    variances, axes = np.linalg.eigh(lagged[0] + wander)
    white = np.all(np.abs(np.sum(axes * (lagged[1:] @ axes), axis=1)) < 0.3 * variances, axis=0)
    found = axes.T[white & (variances > 10 * VARIANCE_FLOOR) & (variances < 0.02)]
    return np.concatenate([found, np.zeros((RELATIONS, d))])[:RELATIONS]


def _sparing(w: np.ndarray, relations: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The filter, less what it predicts of the relations: that could only add error, and absorb a fault.

    `sums` is the first row of its Gram matrix. Leading axes are a batch.
    """
    d, predicted = w.shape[-1], w.copy()
    predicted[..., 0, :] += sums[..., 1 : 1 + d] / sums[..., :1]
    predicted[..., 1 : 1 + d, :] = 0
    return w - predicted @ (relations.T @ relations)


def _whitening(covariance: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`chol(Σ)⁻¹`, and the `directions`. Leading axes are a batch."""
    root = np.linalg.cholesky(covariance + VARIANCE_FLOOR * np.eye(covariance.shape[-1]))
    whiten = np.linalg.inv(root)
    directions = np.concatenate([whiten.mT, relations @ root], axis=-2)
    return whiten, directions / np.maximum(np.sqrt(np.vecdot(directions, directions)), 1e-300)[..., None]


def _margin(optimism: float, used: float, folds: int) -> float:
    """Held-out variance beyond what `used` coefficients per row explain is a real difference between the folds.

    Only `folds − 1` such differences have been seen, so the next may well be larger.
    """
    expected = 1 / (1 - used) / (max(1 - used * folds / (folds - 1), 0.3) if folds > 2 else 1)
    return 1 + 2.5 * max(0, 1 - expected * np.exp(-optimism)) / (folds - 1)
