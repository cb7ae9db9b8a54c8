"""Ridge autoregression with its order and ridge chosen on held-out rows. Runs on the host.

It works in float64, because the best ridge is often near float32's round-off. A Gram matrix here is that of
the vectors `[1, x_t, x_{t−1}, … x_{t−lags}]`.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import lapack

from jaxfd.rows import depths, stretches

LAGS = (0, 1, 2, 4, 8, 16, 32)
RIDGES = (1e-7, 1e-5, 1e-3, 1e-1)
MAX_REGRESSORS = 512
FOLDS = 5
SHORT_RUN = 512
STRETCH = 1500
RELATIONS = 2
VARIANCE_FLOOR = 1e-9  # Above float32 round-off, for constant and exactly dependent channels.


@dataclass(frozen=True)
class Autoregression:
    """`Σ_k taps[k] x_{t−k} + bias` is the whitened residual.

    directions: unit vectors along which that residual moves: with an error on each channel, and then with a break
              in each of RELATIONS relations between the channels, or zero where there are fewer.
    x:        the runs joined by rows of NaN, (time, channel).
    held_out: each row's whitened residual from a fit that did not see it, or NaN, (time, channel).
    along:    that residual along each direction, (time, direction).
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


def fit(
    runs: list[np.ndarray],
    lags: int | None = None,
    source: np.ndarray | None = None,
    drifted: np.ndarray | bool = False,
) -> Autoregression:
    """Fit to scaled runs, in which NaN marks missing rows. `source` and `drifted` are an earlier fit's results.

    The source counts for as many rows as the runs have, so a few hundred rows correct it without overfitting.
    """
    d = runs[0].shape[1]
    x = join(runs)
    depth = depths(x)
    orders = _orders(depth, d, lags, source)
    usable = depth > orders[-1]
    folds = _folds([len(run) for run in runs], usable)
    filled = np.nan_to_num(x)
    grams = [_gram(filled, fold, orders[-1]) for fold in folds]
    gram = np.sum(grams, axis=0)
    rows = gram[0, 0]

    prior = 0 if source is None else rows * source[: len(gram), : len(gram)]
    variances = x[usable].var(axis=0)
    drifting = _drifting(x[usable], variances)
    if source is not None:  # Movement within the source's range is no sign of drift.
        drifting = (
            drifted | drifting & (gram.diagonal() > 2 * rows * source.diagonal()[: len(gram)])[1 : 1 + d]
        )
    wander = np.diag(100 * drifting * variances)
    # Channels that drift together for a while only seem related, unless they are so in another condition too.
    relations = _relations(gram + prior, wander if source is None else 0 * wander)

    # Adding a random offset to a drifting channel, as its Gram matrix, makes the fit blind to its level.
    free = np.eye(d) - relations.T @ relations
    offsets = np.pad(np.tile(free @ wander @ free, (orders[-1] + 1, orders[-1] + 1)), (1, 0))

    def blind(part: np.ndarray) -> np.ndarray:
        return part + part[0, 0] * offsets if drifting.any() else part

    # For each fold, a filter from the other folds at every ridge and order, and its scatter on this one.
    trials = [list(_filters(blind(gram + prior - part), d, orders, RIDGES)) for part in grams]
    tried = np.array(
        [[_scatter(w, test) for w in own] for own, test in zip(trials, map(blind, grams), strict=True)]
    )
    losses = _log_variance(tried.sum(axis=0) / rows)
    best = losses.argmin()
    ridge, order = RIDGES[best // len(orders)], orders[best % len(orders)]
    held_out_loss, filters, scatters = losses[best], [own[best] for own in trials], tried[:, best]

    total = blind(gram + prior)
    filters = [_sparing(w, relations, gram + prior - part) for w, part in zip(filters, grams, strict=True)]
    scatters = np.array([_scatter(w, blind(part)) for w, part in zip(filters, grams, strict=True)])

    held_out, along = np.full_like(x, np.nan), np.full((len(x), d + RELATIONS), np.nan)
    for fold, w, scatter in zip(folds, filters, scatters, strict=True):
        whiten, directions = _whitening((sum(scatters) - scatter) / (rows - fold.sum()), relations)
        for a, b in stretches(fold):
            held_out[a:b] = _residual(filled, w @ whiten.T, a, b)
            along[a:b] = held_out[a:b] @ directions.T

    (w,) = _filters(total, d, [order], [ridge])
    whiten, directions = _whitening(sum(scatters) / rows, relations)
    n = len(w) - d
    inverse = np.tril(lapack.dpotri(_factor(_lags_first(total, d)[:n, :n], ridge), lower=True)[0])
    seen = _lags_first(gram, d)[:n, :n]
    # The trace of their product.
    used = (2 * np.vdot(inverse, seen) - inverse.diagonal() @ seen.diagonal()) / rows
    optimism = held_out_loss - _log_variance(_scatter(w, gram / rows + offsets))
    w = _sparing(w, relations, total) @ whiten.T
    return Autoregression(
        taps=w[1:].reshape(order + 1, d, d).transpose(0, 2, 1),
        bias=w[0],
        directions=directions,
        x=x,
        held_out=held_out,
        along=along,
        margin=_margin(float(optimism), used, len(folds)),
        gram=(gram + prior) / total[0, 0],
        ridge=ridge,
        drifting=drifting,
    )


def join(runs: list[np.ndarray]) -> np.ndarray:
    """The runs in one array, each followed by a row of NaN, so that no window spans two."""
    return np.vstack([part for run in runs for part in (run, np.full((1, run.shape[1]), np.nan))])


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


def are_snapshots(rows: np.ndarray) -> bool:
    """Whether runs with these counts of rows are held out whole: all are short, and none holds most of the rows."""
    return rows.max() < SHORT_RUN and rows.max() <= 0.6 * rows.sum()


def _folds(lengths: list[int], usable: np.ndarray) -> list[np.ndarray]:
    """Masks of the rows held out in turn: a fifth of every run, or whole runs where they are only snapshots."""
    run = np.repeat(np.arange(len(lengths)), np.add(lengths, 1))[usable]
    counts = np.bincount(run)
    before = (np.cumsum(counts) - counts)[run]
    fold = np.full(len(usable), -1)
    if are_snapshots(counts):
        fold[usable] = (before + counts[run] // 2) * FOLDS // len(run)
    else:
        cuts = FOLDS * np.clip(counts // (FOLDS * STRETCH), 1, 4)[run]
        fold[usable] = (np.arange(len(run)) - before) * cuts // counts[run] % FOLDS
    return [fold == k for k in range(FOLDS) if k in fold]


def _gram(x: np.ndarray, mask: np.ndarray, lags: int) -> np.ndarray:
    """Only the first block row needs the data: one lag on, each stretch gains a row and loses a row."""
    d, spans = x.shape[1], stretches(mask)
    first = np.reshape(sum(_lagged(x, a, b, lags).mT @ x[a:b] for a, b in spans), (-1, d))
    gained, lost = (x[ends[:, None] - 1 - np.arange(lags)].reshape(len(ends), -1) for ends in spans.T)
    gram = np.empty((1 + len(first), 1 + len(first)))
    products = gram[1:, 1:]
    products[:d], products[:, :d] = first.T, first
    products[d:, d:] = np.vstack([gained, -lost]).T @ np.vstack([gained, lost])
    for at in range(0, lags * d, d):
        products[at + d : at + 2 * d, d:] += products[at : at + d, :-d]
    sums = np.cumsum(np.vstack([mask @ x, (gained - lost).sum(axis=0).reshape(lags, d)]), axis=0)
    gram[0] = gram[:, 0] = np.append(mask.sum(), sums)
    return gram


def _lagged(x: np.ndarray, start: int, stop: int, lags: int) -> np.ndarray:
    """A view of these rows at each lag, (lags + 1, time, channel)."""
    return as_strided(x[start:], (lags + 1, stop - start, x.shape[1]), (-x.strides[0], *x.strides))


def _drifting(x: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The channels whose level has not settled: the four slowest cosines stand far above the next ones."""
    stride = max(1, len(x) // 1024)
    coarse = x[: len(x) // stride * stride].reshape(-1, stride, x.shape[1]).mean(axis=1)
    power = 2 * (_cosines(len(coarse)) @ (coarse - coarse.mean(axis=0)) / len(coarse)) ** 2
    return (power[:4].mean(axis=0) > 6.5 * power[8:].mean(axis=0)) & (
        power[:4].sum(axis=0) > 0.05 * variances
    )


@functools.lru_cache(8)
def _cosines(rows: int) -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(1, 33), (np.arange(rows) + 0.5) / rows))


def _filters(
    gram: np.ndarray, d: int, orders: Sequence[int], ridges: Sequence[float]
) -> Iterator[np.ndarray]:
    """For each ridge and each order, the `w` whose residual is `[1, x_t, x_{t−1}, …] @ w`.

    The orders nest, so one factor serves all. With `x_t` last, the factor's last rows are the forward substitution.
    """
    moved, identity = _lags_first(gram, d), np.eye(d)
    for ridge in ridges:
        factor = _factor(moved, ridge)
        half = -factor[-d:].T
        for order in orders:
            n = 1 + order * d
            b = lapack.dtrtrs(factor[:, :n], half[:n], lower=True, trans=1, lda=len(factor))[0]
            yield np.concatenate([b[:1], identity, b[1:]])


def _lags_first(gram: np.ndarray, d: int) -> np.ndarray:
    """The lower triangle of the Gram matrix of `[1, x_{t−1}, … x_{t−lags}, x_t]`."""
    moved, now, lags = np.zeros_like(gram, order="F"), slice(1, 1 + d), slice(1 + d, None)
    moved[:, 0] = np.concatenate([gram[0, :1], gram[0, lags], gram[0, now]])
    moved[1:-d, 1:-d], moved[-d:, 1:-d], moved[-d:, -d:] = gram[lags, lags].T, gram[now, lags], gram[now, now]
    return moved


def _factor(gram: np.ndarray, ridge: float) -> np.ndarray:
    """The Cholesky factor, in the lower triangle, with a ridge on all but the constant."""
    penalised = np.array(gram, order="F")
    np.einsum("ii->i", penalised)[1:] += ridge * gram[0, 0]
    factor, failed = lapack.dpotrf(penalised, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the Gram matrix is not positive definite")
    return factor


def _scatter(w: np.ndarray, gram: np.ndarray) -> np.ndarray:
    return w.T @ gram[: len(w), : len(w)] @ w


def _residual(x: np.ndarray, w: np.ndarray, start: int, stop: int) -> np.ndarray:
    taps = w[1:].reshape(-1, x.shape[1], x.shape[1])
    return sum((x[start - k : stop - k] @ tap for k, tap in enumerate(taps)), w[0])


def _log_variance(covariance: np.ndarray) -> np.ndarray:
    d = covariance.shape[-1]
    return np.linalg.slogdet(covariance + VARIANCE_FLOOR * np.eye(d))[1] / d


def _relations(gram: np.ndarray, wander: np.ndarray) -> np.ndarray:
    """Sums of channels that hold nothing but noise, as three phase currents' does: (RELATIONS, channel).

    They are the stillest axes of single rows, where those are hardly correlated with their own past.
    """
    d, means = len(wander), gram[0, 1:] / gram[0, 0]
    lagged = (gram[1:, 1 : 1 + d] / gram[0, 0] - np.outer(means, means[:d])).reshape(-1, d, d)
    variances, axes = np.linalg.eigh(lagged[0] + wander)
    white = np.all(np.abs(np.sum(axes * (lagged[1:] @ axes), axis=1)) < 0.3 * variances, axis=0)
    found = axes.T[white & (variances > 10 * VARIANCE_FLOOR) & (variances < 0.02)][:RELATIONS]
    return np.pad(found, [(0, RELATIONS - len(found)), (0, 0)])


def _sparing(w: np.ndarray, relations: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The filter, less what it predicts of the relations: that could only add error, and absorb a fault."""
    d = w.shape[1]
    centring = np.vstack([-gram[:1, 1 : 1 + d] / gram[0, 0], np.eye(len(w) - 1, d)])
    return w - (w - centring) @ relations.T @ relations


def _whitening(covariance: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`chol(Σ)⁻¹`, and the `directions`."""
    root = np.linalg.cholesky(covariance + VARIANCE_FLOOR * np.eye(len(covariance)))
    whiten = np.linalg.inv(root)
    directions = np.vstack([whiten.T, relations @ root])
    return whiten, directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)


def _margin(optimism: float, used: float, folds: int) -> float:
    """Held-out variance beyond what `used` coefficients per row explain is a real difference between the folds.

    Only `folds − 1` such differences have been seen, so the next may well be larger.
    """
    expected = 1 / (1 - used) / (max(1 - used * folds / (folds - 1), 0.3) if folds > 2 else 1)
    return 1 + 2.5 * max(0, 1 - expected * np.exp(-optimism)) / (folds - 1)
