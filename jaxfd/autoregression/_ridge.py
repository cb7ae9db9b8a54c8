"""From the folds' Gram matrices to the ridge and the order that predict held-out rows best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

RIDGES = (1e-7, 1e-5, 1e-3, 1e-1)
VARIANCE_FLOOR = 1e-9  # Above float32 round-off, for constant and exactly dependent channels.


class Regression:
    """`x_t` on the constant and the lags, with a ridge on the lags. The orders nest, so one factor serves all."""

    def __init__(self, gram: np.ndarray, d: int, ridge: float) -> None:
        """With `x_t` last, the factor's last rows are the forward substitution."""
        normal = _lags_first(gram, d)
        normal.reshape(-1)[len(normal) + 1 :: len(normal) + 1] += ridge * normal[0, 0]
        self._factor, failed = lapack.dpotrf(normal.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the Gram matrix is not positive definite")
        self._half, self._identity = -self._factor[-d:, :-d].T, np.eye(d)

    def filter(self, order: int) -> np.ndarray:
        n = 1 + order * len(self._identity)
        b = lapack.dtrtrs(self._factor[:, :n], self._half[:n], lower=True, trans=1, lda=len(self._factor))[0]
        return np.concatenate([b[:1], self._identity, b[1:]])

    def freedom(self, order: int, gram: np.ndarray) -> float:
        """How many coefficients the rows behind `gram` set, in effect: the trace of their hat matrix."""
        d = len(self._identity)
        n = 1 + order * d
        inverse = np.triu(lapack.dpotri(self._factor[:n, :n], lower=True)[0].T)
        seen = np.triu(_lags_first(gram, d)[:n, :n])
        return 2 * np.vecdot(inverse, seen).sum() - inverse.diagonal() @ seen.diagonal()


class Choice(NamedTuple):
    """`filters` has one for each fold, from the other folds. `whole` is the regression on all of them."""

    loss: float
    ridge: float
    order: int
    filters: np.ndarray
    whole: Regression


def choose(folds: np.ndarray, total: np.ndarray, d: int, orders: Sequence[int], alone: bool) -> Choice:
    """`total` is the sum of the Gram matrices in `folds` and, unless they are `alone`, of a prior.

    A fold fits no better when it is left out, and without a prior the fit to all rows only worsens with a larger ridge
    or a lower order. So the search ends where that fit, which costs a fifth as much, is worse than the best so far.
    """
    rows, best = folds[:, 0, 0].sum(), None
    for ridge in RIDGES:
        whole = Regression(total, d, ridge)
        others: list[Regression] = []
        for order in sorted(orders, reverse=True):
            if alone and best and log_variance(scatter(whole.filter(order), total) / rows) > best.loss:
                break
            others = others or [Regression(total - own, d, ridge) for own in folds]
            filters = np.array([other.filter(order) for other in others])
            loss = log_variance(scatter(filters, folds).sum(axis=0) / rows)
            if not best or (loss, ridge, order) < best[:3]:
                best = Choice(loss, ridge, order, filters, whole)
        if not others:
            break
    assert best
    return best


def _lags_first(gram: np.ndarray, d: int) -> np.ndarray:
    """The upper triangle of the Gram matrix of `[1, x_{t−1}, … x_{t−lags}, x_t]`. The rest is not set."""
    moved, now, lags = np.empty(gram.shape), slice(1, 1 + d), slice(1 + d, None)
    moved[0] = np.concatenate([gram[0, :1], gram[0, lags], gram[0, now]])
    moved[1:-d, 1:-d], moved[1:-d, -d:], moved[-d:, -d:] = gram[lags, lags], gram[lags, now], gram[now, now]
    return moved


def scatter(w: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The Gram matrix of a filter's residual. Leading axes are a batch."""
    return w.mT @ (gram[..., : w.shape[-2], : w.shape[-2]] @ w)


def log_variance(covariance: np.ndarray) -> float:
    d = len(covariance)
    return np.linalg.slogdet(covariance + VARIANCE_FLOOR * np.eye(d))[1] / d
