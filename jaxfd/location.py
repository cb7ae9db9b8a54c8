"""Which channels are behind an event, by reconstruction-based contribution. Runs on the host.

A channel's contribution is the energy that leaves the whitened residual when that channel alone is corrected in
the best possible way. The residual is a filter of the rows, so this separates by frequency.
"""

import functools
import weakref
from typing import NamedTuple

import jax
import numpy as np
from numpy.lib.stride_tricks import as_strided

from jaxfd import tall
from jaxfd.model import Model
from jaxfd.stages import Predict, Stage
from jaxfd.stages.scale import WILD

SPAN = 256  # The most rows of an event that are read.
LONGEST = 2048
BEFORE = LONGEST + 256  # The most rows before it.
CLEAR = 5.0  # Standard deviations of excess energy, past which no longer window is tried.


def locators(stage: Stage, runs: list[np.ndarray], earlier: tuple[Predict, ...] = ()) -> tuple[Predict, ...]:
    """A whitening filter for each condition: the detector's own, or else that of single rows of the scaled runs."""
    parts = jax.tree.leaves(stage, is_leaf=lambda node: isinstance(node, Predict))
    if own := [Predict(part.taps, part.bias) for part in parts if isinstance(part, Predict)]:
        return tuple(own)
    stride = 1 + sum(map(len, runs)) // 2**15 | 1
    x = np.concatenate(
        [run[::stride].compress(~np.isnan(run[::stride, 0]), axis=0) for run in runs], dtype=float
    )
    mean = tall.sums(x) / len(x)
    tall.apply(np.subtract, x, mean, out=x)
    covariance = x.T @ x / (len(x) - 1)
    floor = np.diag(1e-9 * np.maximum(covariance.diagonal(), 1))
    whiten = np.linalg.inv(np.linalg.cholesky(covariance + floor))
    return (*earlier, Predict(whiten[None], -whiten @ mean))


def locate(model: Model, values: np.ndarray, start: int, stop: int) -> tuple[str, ...]:
    """The channel that best explains rows `start:stop` of `values`, and every channel that ties with it."""
    found = contributions(model, values, start, stop)
    best = found.shares.max()
    excess = max(best - found.rows, 0)
    tied = found.shares >= best - 0.1 * excess - 1.5 * np.sqrt(found.rows + excess)
    return tuple(model.channels[i] for i in np.argsort(-found.shares, kind="stable") if tied[i])


class Contributions(NamedTuple):
    """Each channel's contribution, (channel,), over a window of `rows` rows. When healthy it is about `rows`."""

    shares: np.ndarray
    rows: int


def contributions(model: Model, values: np.ndarray, start: int, stop: int) -> Contributions:
    """Over the event's first rows. A weak fault builds up before its alarm, so the window grows back to cover it."""
    if model not in _FILTERS:
        _FILTERS[model] = [_Filter(model, locator) for locator in model.locators]
    end = min(stop, start + SPAN)
    rows = 1 << (end - start - 1).bit_length()
    trials: list[tuple[float, np.ndarray, _Filter]] = []
    while rows <= LONGEST and (not trials or trials[-1][0] < CLEAR):
        residuals = [(each.residual(values, end, rows), each) for each in _FILTERS[model]]
        u, own = min(residuals, key=lambda pair: np.vdot(pair[0], pair[0]))
        trials.append(((np.vdot(u, u) - u.size) / np.sqrt(2 * u.size), u, own))
        rows *= 4
    _, u, own = max(trials, key=lambda trial: trial[0])
    energy = (np.abs(np.fft.rfft(own.adjoint(u), axis=0, norm="ortho")) / own.gains(len(u))) ** 2
    return Contributions(energy.sum(axis=0) + energy[1:-1].sum(axis=0), len(u))


class _Filter:
    """A locator on the host, in float64."""

    def __init__(self, model: Model, locator: Predict) -> None:
        self.centre, self.spread = np.asarray(model.centre, float), np.asarray(model.spread, float)
        self.taps, self.bias = np.asarray(locator.taps, float), np.asarray(locator.bias, float)
        self.kernel = self.taps[::-1].transpose(0, 2, 1).reshape(-1, len(self.bias))
        self.gains = functools.cache(functools.partial(_gains, self.taps))

    def residual(self, values: np.ndarray, end: int, rows: int) -> np.ndarray:
        """The whitened residual of the `rows` before `end`, and zero where it is not known."""
        x = np.full((rows + len(self.taps) - 1, len(self.bias)), np.nan)
        known = values[max(end - len(x), 0) : end]
        x[len(x) - len(known) :] = (known - self.centre) / self.spread
        x = np.where(np.isinf(x), np.nan, x.clip(-WILD, WILD))
        u = as_strided(x, (rows, len(self.kernel)), x.strides).copy() @ self.kernel + self.bias
        return np.where(np.isnan(u), 0, u)

    def adjoint(self, u: np.ndarray) -> np.ndarray:
        """The residual, taken as periodic, back through the filter: (time, residual) -> (time, channel)."""
        taps = self.taps.reshape(-1, u.shape[1])
        u = u.take(np.arange(len(u) + len(self.taps) - 1), axis=0, mode="wrap")
        return as_strided(u, (len(u) - len(self.taps) + 1, len(taps)), u.strides).copy() @ taps


def _gains(taps: np.ndarray, rows: int) -> np.ndarray:
    """How far an error on each channel moves the residual, (frequency, channel).

    QR keeps the lengths in no more coordinates than taps, so memory does not grow with the channels squared.
    """
    phases = np.exp(2j * np.pi * np.outer(np.arange(len(taps)), np.fft.rfftfreq(rows)))
    return np.maximum(np.linalg.norm(np.linalg.qr(taps.T, mode="r") @ phases, axis=1).T, 1e-30)


_FILTERS: "weakref.WeakKeyDictionary[Model, list[_Filter]]" = weakref.WeakKeyDictionary()
