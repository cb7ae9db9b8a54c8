"""Ridge autoregression with its order and ridge chosen on held-out rows. Runs on the host.

It works in float64, because the best ridge is often near float32's round-off. A Gram matrix here is that of
the vectors `[1, x_t, x_{t−1}, … x_{t−lags}]`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

LAGS = (0, 1, 2, 4, 8, 16, 32)
RIDGES = (1e-7, 1e-5, 1e-3, 1e-1)
MAX_REGRESSORS = 512
FOLDS = 5
SHORT_RUN = 512
STRETCH = 1500
VARIANCE_FLOOR = 1e-9  # Above float32 round-off, for constant and exactly dependent channels.


@dataclass(frozen=True)
class Autoregression:
    """`Σ_k taps[k] x_{t−k} + bias` is the whitened residual, and `directions` its response to each channel.

    x:        the runs joined by rows of NaN, (time, channel).
    held_out: each row's whitened residual from a fit that did not see it, or NaN, (time, channel).
    along:    that residual along each channel's direction, (time, channel).
    margin:   how much to widen limits for what differs from one stretch of data to the next.
    gram:     the mean Gram matrix of all data so far, from which another condition can be learnt.
    """

    taps: np.ndarray
    bias: np.ndarray
    directions: np.ndarray
    x: np.ndarray
    held_out: np.ndarray
    along: np.ndarray
    margin: float
    gram: np.ndarray
    ridge: float
    drifting: np.ndarray


def fit(runs: list[np.ndarray], lags: int | None = None, source: np.ndarray | None = None) -> Autoregression:
    """Fit to scaled runs, in which NaN marks missing rows. `source` is an earlier fit's `gram`.

    The source counts for as many rows as the runs have, so a few hundred rows correct it without overfitting.
    """
    d = runs[0].shape[1]
    x = join(runs)
    depth = _depth(x)
    orders = _orders(depth, d, lags, source)
    usable = depth > orders[-1]
    folds = _folds([len(run) for run in runs], usable)
    filled = np.nan_to_num(x)
    grams = [_gram(filled, fold, orders[-1]) for fold in folds]
    gram = np.sum(grams, axis=0)
    rows = gram[0, 0]

    # Adding a random offset to a drifting channel, as its Gram matrix, makes the fit blind to its level.
    drifting = _drifting(x[usable])
    channel = np.r_[-1, np.tile(np.arange(d), orders[-1] + 1)]
    offsets = (channel[:, None] == channel) * np.r_[
        0, np.tile(100 * drifting * x[usable].var(0), orders[-1] + 1)
    ]
    prior = 0 if source is None else rows * source[: len(gram), : len(gram)]

    def penalised(part: np.ndarray, ridge: float) -> np.ndarray:
        total = part + prior
        return total + total[0, 0] * (offsets + np.diag(ridge * (channel >= 0)))

    trials = []
    tests = [part + part[0, 0] * offsets for part in grams]
    for ridge in RIDGES:
        fits = [list(_filters(penalised(gram - part, ridge), d, orders)) for part in grams]
        for filters in zip(*fits, strict=True):
            scatters = [_scatter(w, test) for w, test in zip(filters, tests, strict=True)]
            trials.append((_log_variance(sum(scatters) / rows), ridge, filters, scatters))
    held_out_loss, ridge, filters, scatters = min(trials, key=lambda trial: trial[0])
    order = (len(filters[0]) - 1) // d - 1

    held_out, along = np.full_like(x, np.nan), np.full_like(x, np.nan)
    for fold, w, scatter in zip(folds, filters, scatters, strict=True):
        whiten, directions = _whitening((sum(scatters) - scatter) / (rows - fold.sum()))
        for a, b in _stretches(fold):
            held_out[a:b] = _residual(filled, w @ whiten.T, a, b)
            along[a:b] = held_out[a:b] @ directions.T

    total = penalised(gram, ridge)
    (w,) = _filters(total, d, [order])
    whiten, directions = _whitening(sum(scatters) / rows)
    regressors = np.ix_(*2 * [np.r_[0, 1 + d : len(w)]])
    used = np.trace(np.linalg.solve(total[regressors], gram[regressors])) / rows
    optimism = held_out_loss - _log_variance(_scatter(w, gram / rows + offsets))
    w = w @ whiten.T
    return Autoregression(
        taps=w[1:].reshape(order + 1, d, d).transpose(0, 2, 1),
        bias=w[0],
        directions=directions,
        x=x,
        held_out=held_out,
        along=along,
        margin=_margin(optimism, used, len(folds)),
        gram=(gram + prior) / total[0, 0],
        ridge=ridge,
        drifting=drifting,
    )


def join(runs: list[np.ndarray]) -> np.ndarray:
    """The runs in one array, each followed by a row of NaN, so that no window spans two."""
    return np.vstack([part for run in runs for part in (run, np.full((1, run.shape[1]), np.nan))])


def _depth(x: np.ndarray) -> np.ndarray:
    """How many complete rows in succession end at each row."""
    row = np.arange(len(x))
    return row - np.maximum.accumulate(np.where(np.isnan(x.sum(axis=1)), row, -1))


def _orders(depth: np.ndarray, d: int, lags: int | None, source: np.ndarray | None) -> list[int]:
    """The orders worth trying: those that leave three quarters of the rows with a full context."""
    most = MAX_REGRESSORS // d if source is None else (len(source) - 1) // d - 1
    if lags is None:
        return [n for n in LAGS if n <= most and np.sum(depth > n) >= 0.75 * np.sum(depth > 0)]
    if lags * d > 8 * MAX_REGRESSORS:
        raise ValueError(f"lags times channels is at most {8 * MAX_REGRESSORS}, got {lags} × {d}")
    if np.sum(depth > lags) < 0.5 * np.sum(depth > 0):
        raise ValueError(
            f"lags={lags} needs unbroken runs of {2 * lags} rows or more: give more rows or fewer lags"
        )
    return [lags]


def _folds(lengths: list[int], usable: np.ndarray) -> list[np.ndarray]:
    """Masks of the rows held out in turn: a fifth of every run, or whole runs where they are only snapshots."""
    run = np.repeat(np.arange(len(lengths)), np.add(lengths, 1))[usable]
    counts = np.bincount(run)
    before = (np.cumsum(counts) - counts)[run]
    fold = np.full(len(usable), -1)
    if counts.max() < SHORT_RUN and counts.max() <= 0.6 * len(run):
        fold[usable] = (before + counts[run] // 2) * FOLDS // len(run)
    else:
        stretches = FOLDS * np.clip(counts // (FOLDS * STRETCH), 1, 4)[run]
        fold[usable] = (np.arange(len(run)) - before) * stretches // counts[run] % FOLDS
    return [fold == k for k in range(FOLDS) if k in fold]


def _stretches(mask: np.ndarray) -> np.ndarray:
    """The start and stop of each stretch of True, (stretch, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _gram(x: np.ndarray, mask: np.ndarray, lags: int) -> np.ndarray:
    """Only the first block row needs the data: one lag on, each stretch gains a row and loses a row."""
    d, stretches = x.shape[1], _stretches(mask)
    first = sum(np.hstack([x[a:b].T @ x[a - k : b - k] for k in range(lags + 1)]) for a, b in stretches)
    gained, lost = (x[ends[:, None] - 1 - np.arange(lags)].reshape(len(ends), -1) for ends in stretches.T)
    change = gained.T @ gained - lost.T @ lost
    products = np.empty((len(first.T), len(first.T)))
    products[:d], products[:, :d] = first, first.T
    for at in range(0, lags * d, d):
        products[at + d : at + 2 * d, d:] = products[at : at + d, :-d] + change[at : at + d]
    sums = np.cumsum(np.vstack([mask @ x, (gained - lost).sum(axis=0).reshape(lags, d)]), axis=0).ravel()
    return np.block([[mask.sum(), sums], [sums[:, None], products]])


def _drifting(x: np.ndarray) -> np.ndarray:
    """The channels whose level has not settled: the four slowest cosines stand far above the next ones."""
    stride = max(1, len(x) // 1024)
    coarse = x[: len(x) // stride * stride].reshape(-1, stride, x.shape[1]).mean(axis=1)
    cosines = np.cos(np.pi * np.outer(np.arange(1, 33), (np.arange(len(coarse)) + 0.5) / len(coarse)))
    power = 2 * (cosines @ (coarse - coarse.mean(axis=0)) / len(coarse)) ** 2
    return (power[:4].mean(axis=0) > 6.5 * power[8:].mean(axis=0)) & (
        power[:4].sum(axis=0) > 0.05 * x.var(axis=0)
    )


def _filters(gram: np.ndarray, d: int, orders: list[int]) -> Iterator[np.ndarray]:
    """For each order, the `w` whose residual is `[1, x_t, x_{t−1}, …] @ w`. The orders nest, so one factor serves all."""
    regressors = np.r_[0, 1 + d : len(gram)]
    rows = gram[regressors]
    factor = linalg.cholesky(rows[:, regressors], lower=True, check_finite=False)
    half = linalg.solve_triangular(factor, rows[:, 1 : 1 + d], lower=True, check_finite=False)
    for order in orders:
        n = 1 + order * d
        b = linalg.solve_triangular(factor[:n, :n], half[:n], lower=True, trans="T", check_finite=False)
        yield np.vstack([-b[:1], np.eye(d), -b[1:]])


def _scatter(w: np.ndarray, gram: np.ndarray) -> np.ndarray:
    return w.T @ gram[: len(w), : len(w)] @ w


def _residual(x: np.ndarray, w: np.ndarray, start: int, stop: int) -> np.ndarray:
    taps = w[1:].reshape(-1, x.shape[1], x.shape[1])
    return sum((x[start - k : stop - k] @ tap for k, tap in enumerate(taps)), w[0])


def _log_variance(covariance: np.ndarray) -> float:
    return np.linalg.slogdet(covariance + VARIANCE_FLOOR * np.eye(len(covariance)))[1] / len(covariance)


def _whitening(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`chol(Σ)⁻¹`, and the unit vector along which an error on each channel moves the whitened residual."""
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + VARIANCE_FLOOR * np.eye(len(covariance))))
    return whiten, (whiten / np.linalg.norm(whiten, axis=0)).T


def _margin(optimism: float, used: float, folds: int) -> float:
    """Held-out variance beyond what `used` coefficients per row explain is a real difference between the folds.

    Only `folds − 1` such differences have been seen, so the next may well be larger.
    """
    expected = 1 / (1 - used) / (max(1 - used * folds / (folds - 1), 0.3) if folds > 2 else 1)
    return 1 + 2.5 * max(0, 1 - expected * np.exp(-optimism)) / (folds - 1)
