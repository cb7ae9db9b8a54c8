"""From the folds' Gram matrices to the ridge and the order that predict held-out rows best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

RIDGES = (1e-7, 1e-5, 1e-3, 1e-1)
VARIANCE_FLOOR = 1e-9  # Above float32 round-off, for constant and exactly dependent channels.


class Regression:
    """`x_t` on the constant and the lags, with a ridge on the lags. The orders nest, so one factor serves all."""

    def __init__(self, gram: np.ndarray, d: int, ridge: float, less: np.ndarray | None = None) -> None:
        """From the rows behind `gram`, without those behind `less`."""
        top = gram[: 1 + d] if less is None else gram[: 1 + d] - less[: 1 + d]
        top = np.concatenate([top[:, :1], top[:, 1 + d :]], axis=1)
        normal = gram[d:, d:].copy() if less is None else gram[d:, d:] - less[d:, d:]
        normal[0] = top[0]
        normal.reshape(-1)[len(normal) + 1 :: len(normal) + 1] += ridge * top[0, 0]
        self._factor, failed = lapack.dpotrf(normal.T, lower=True, clean=less is None, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the Gram matrix is not positive definite")
        self._half, self._identity = lapack.dtrtrs(self._factor, -top[1:].T, lower=True)[0], np.eye(d)

    def filter(self, order: int) -> np.ndarray:
        n = 1 + order * len(self._identity)
        b = lapack.dtrtrs(self._factor[:, :n], self._half[:n], lower=True, trans=1, lda=len(self._factor))[0]
        return np.concatenate([b[:1], self._identity, b[1:]])

    def freedom(self, order: int, gram: np.ndarray) -> float:
        """How many coefficients the rows behind `gram` set, in effect: the trace of their hat matrix."""
        d = len(self._identity)
        n = 1 + order * d
        inverse = lapack.dpotri(self._factor[:n, :n], lower=True)[0].T
        np.einsum("ii->i", inverse)[:] /= 2
        constant = inverse[0, 0] * gram[0, 0] + inverse[0, 1:] @ gram[0, 1 + d : n + d]
        return 2 * (constant + np.vecdot(inverse[1:, 1:], gram[1 + d : n + d, 1 + d : n + d]).sum())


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
        whole, others = Regression(total, d, ridge), []
        for order in sorted(orders, reverse=True):
            if alone and best and log_variance(scatter(whole.filter(order), total) / rows) > best.loss:
                break
            others = others or [Regression(total, d, ridge, fold) for fold in folds]
            filters = np.array([other.filter(order) for other in others])
            loss = log_variance(scatter(filters, folds).sum(axis=0) / rows)
            if not best or (loss, ridge, order) < best[:3]:
                best = Choice(loss, ridge, order, filters, whole)
        if not others:
            break
    assert best
    return best


def scatter(w: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The Gram matrix of a filter's residual. Leading axes are a batch."""
    return w.mT @ gram[..., : w.shape[-2], : w.shape[-2]] @ w


def log_variance(covariance: np.ndarray) -> float:
    d = len(covariance)
    return np.linalg.slogdet(covariance + VARIANCE_FLOOR * np.eye(d))[1] / d
