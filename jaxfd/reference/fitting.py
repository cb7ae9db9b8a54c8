"""Fit `linear` and Deep PCA to one complete run, the plain way. `reference.detector.score` scores the results.

The coefficients are the library's. The limits are only quantiles of held-out rows, with none of the library's
allowances for few, correlated or drifting rows, and nothing is cleaned: as a baseline, this does less work.
"""

import itertools
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from jaxfd.reference import cfan, kde

LAGS = (0, 1, 2, 4, 8, 16, 32)
RIDGES = (1e-7, 1e-5, 1e-3, 1e-1)
WINDOWS = (1, 2, 8, 32, 128, 512, 2048)
FOLDS = 5
FLOOR = 1e-9

Chain, DeepPca, Energy, Limits, Predict, Scale = (
    type(name, (SimpleNamespace,), {})
    for name in ("Chain", "DeepPca", "Energy", "Limits", "Predict", "Scale")
)


def linear(healthy: np.ndarray, far: float = 0.01) -> Any:
    """Ridge autoregression, with the order and the ridge that predict the held-out fifths best."""
    x, model = _scaled(healthy)
    d = x.shape[1]
    orders = [order for order in LAGS if order * d <= 512 and order <= len(x) / 4]
    lagged = sliding_window_view(x, orders[-1] + 1, axis=0)[..., ::-1].swapaxes(1, 2)
    folds = _folds(np.hstack([np.ones((len(lagged), 1)), lagged.reshape(len(lagged), -1)]))
    grams = [fold.T @ fold for fold in folds]
    gram = sum(grams[1:], grams[0])
    others = [gram - own for own in grams]

    def trial(ridge: float, order: int) -> tuple:
        filters = [_regression(other, d, order, ridge) for other in others]
        scatter = sum(w.T @ own[: len(w), : len(w)] @ w for w, own in zip(filters, grams, strict=True))
        covariance = scatter / len(lagged) + FLOOR * np.eye(d)
        return np.linalg.slogdet(covariance)[1], ridge, order, filters, covariance

    trials = itertools.starmap(trial, itertools.product(RIDGES, orders))
    _, ridge, order, filters, covariance = min(trials, key=lambda trial: trial[0])
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    held_out = np.vstack([fold[:, : len(w)] @ w for fold, w in zip(folds, filters, strict=True)]) @ whiten.T
    w = _regression(gram, d, order, ridge) @ whiten.T
    predict = Predict(taps=w[1:].reshape(-1, d, d).swapaxes(1, 2), bias=w[0], keeps_input=False)
    energy = Energy(directions=(whiten / np.linalg.norm(whiten, axis=0)).T)
    return _finished(model, predict, energy, _limits(cfan.energy(energy, held_out), far))


def deep_pca(healthy: np.ndarray, far: float = 0.01, order: int = 2) -> Any:
    """Each node of the tree leads with half its axes. KDE limits come from the held-out fifths."""
    x, model = _scaled(healthy)
    nodes = [np.arange(x.shape[1])]
    for _ in range(order + 1):
        nodes = [half for node in nodes for half in np.array_split(node, 2)]

    def components(rows: np.ndarray) -> Any:
        variances, axes = (a[..., ::-1] for a in np.linalg.eigh(np.cov(rows, rowvar=False)))
        variances = np.maximum(variances, FLOOR)
        weights = np.zeros((len(nodes), len(axes)))
        for k, node in enumerate(nodes):
            weights[k, node] = variances[node] if k % 2 else 1
        whiten = (axes / np.sqrt(variances)).T
        return DeepPca(mean=rows.mean(axis=0), whiten=whiten, weights=weights[weights.any(axis=1)])

    folds = _folds(x)
    others = (components(np.vstack(folds[:k] + folds[k + 1 :])) for k in range(FOLDS))
    held_out = np.vstack(
        [((fold - c.mean) @ c.whiten.T) ** 2 @ c.weights.T for fold, c in zip(folds, others, strict=True)]
    )
    stage = components(x)
    stage.limits = np.array([kde.quantile(statistic, 0.98) for statistic in held_out.T])
    return _finished(model, stage, _limits(held_out / stage.limits, far))


def _scaled(healthy: np.ndarray) -> tuple[np.ndarray, Any]:
    centre, spread = healthy.mean(axis=0, dtype=float), healthy.std(axis=0, dtype=float)
    model = SimpleNamespace(
        centre=centre.astype(healthy.dtype), pipeline=Chain(stages=[Scale(spread=spread)])
    )
    return (healthy - centre) / spread, model


def _finished(model: Any, *stages: Any) -> Any:
    """Arrays take the recording's type: one in float64 would make NumPy score float32 rows in float64."""
    for stage in stages:
        arrays = {name: value for name, value in vars(stage).items() if isinstance(value, np.ndarray)}
        vars(stage).update({name: value.astype(model.centre.dtype, "C") for name, value in arrays.items()})
    model.pipeline.stages += stages
    return model


def _folds(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, -(-len(rows) * np.arange(1, FOLDS) // FOLDS))


def _regression(gram: np.ndarray, d: int, order: int, ridge: float) -> np.ndarray:
    """The `w` whose residual is `[1, x_t, x_{t−1}, …] @ w`, from the Gram matrix of those vectors."""
    n = 1 + (order + 1) * d
    rows = np.vstack([gram[:1, :n], gram[1 + d : n, :n]])
    normal = np.hstack([rows[:, :1], rows[:, 1 + d :]])
    np.einsum("ii->i", normal)[1:] += ridge * gram[0, 0]
    factor = linalg.cho_factor(normal.T, lower=True, overwrite_a=True, check_finite=False)
    b = linalg.cho_solve(factor, rows[:, 1 : 1 + d], check_finite=False)
    return np.vstack([-b[:1], np.eye(d), -b[1:]])


def _limits(statistics: np.ndarray, far: float) -> Any:
    """`far` is split evenly between every statistic in every window that the rows hold eight of."""
    windows = [window for window in WINDOWS if 8 * window <= len(statistics)]
    sums = np.cumsum(np.pad(statistics.T, ((0, 0), (1, 0))), axis=1)
    level = 1 - far / len(windows) / len(sums)
    limits = np.array([np.quantile(sums[:, n:] - sums[:, :-n], level, axis=1) / n for n in windows])
    bases = np.minimum(statistics.mean(axis=0), 0.9 * limits)
    return Limits(limits=limits, bases=bases, caps=np.full_like(limits, np.inf), windows=windows)
