"""Gram matrices and filters of lagged rows, without the matrix of those rows.

A few channels make products too thin for BLAS, so several rows in succession are taken as one wide row. A product
of wide rows holds every pair of rows, and the pairs that are 0 to `lags` rows apart are a band of it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from jaxfd import tall
from jaxfd.rows import stretches

WIDTH = 64  # Values in a wide row, at most.


class Part(NamedTuple):
    """Rows of one fold. `x` begins `lags` rows before them, and those that are `usable` have that many known."""

    x: np.ndarray
    usable: np.ndarray
    fold: int


def grams(parts: Iterable[Part], folds: int, lags: int, d: int) -> np.ndarray:
    """The Gram matrix of each fold's usable rows, (fold, 1 + (lags + 1) d, the same).

    Only the first block column needs all the data: one lag on, each stretch gains a row and loses a row.
    """
    step, shifts = _layout(lags, d)
    size = 1 + (lags + 1) * d
    gram, pairs = np.zeros((folds, size, size)), np.zeros((folds, shifts, step * d, step * d))
    counts, sums = np.zeros(folds), np.zeros((folds, step * d))
    for x, usable, fold in parts:
        for _, wide, known in _wide(x, usable, lags, np.dtype(float)):
            now = wide[-1]
            if known is not None:
                now = now.copy()
                now.reshape(-1, d)[: len(known)][~known] = 0
            pairs[fold] += wide.mT @ now
            sums[fold] += tall.sums(now)
        counts[fold] += np.count_nonzero(usable)
        if lags and len(ends := stretches(usable).ravel()):
            # The lagged row at a stretch's start is gained, and the one past its end is lost.
            edges = np.zeros((len(ends), size))
            edges[:, 0] = 1
            edges[:, 1 + d :] = x[ends[:, None] + np.arange(lags)[::-1]].reshape(len(ends), -1)
            signed = edges.copy()
            signed[1::2] *= -1
            blas.dgemm(1, signed.T, edges.T, 1, gram[fold].T, trans_b=True, overwrite_c=True)

    first = _band(pairs, lags, d).sum(axis=1).reshape(folds, -1, d)
    gram[:, 1:, 1 : 1 + d], gram[:, 1 : 1 + d, 1:] = first, first.mT
    for at in range(1, size - d, d):
        gram[:, at + d : at + 2 * d, 1 + d :] += gram[:, at : at + d, 1:-d]
    gram[:, 0, 0], gram[:, 0, 1 : 1 + d] = counts, sums.reshape(folds, step, d).sum(axis=1)
    gram[:, 0, 1:] = gram[:, 1:, 0] = gram[:, 0, 1:].reshape(folds, -1, d).cumsum(axis=1).reshape(folds, -1)
    return gram


class Filters:
    """A filter for each fold, (fold, 1 + (lags + 1) d, d), laid out for wide rows. It works in the type of `w`."""

    def __init__(self, w: np.ndarray) -> None:
        folds, size, d = w.shape
        self.lags = (size - 1) // d - 1
        step, shifts = _layout(self.lags, d)
        self.biases, self.taps = (
            np.tile(w[:, 0], step),
            np.zeros((folds, shifts, step * d, step * d), w.dtype),
        )
        _band(self.taps, self.lags, d)[:] = w[:, 1:].reshape(folds, 1, -1, d, d)

    def apply(self, part: Part, out: np.ndarray) -> None:
        """Write the part's residuals to `out`, (time, channel): NaN where a row is not usable."""
        x = part.x[len(part.x) - len(out) - self.lags :]
        for rows, wide, known in _wide(x, part.usable, self.lags, self.taps.dtype):
            u = sum(wide @ self.taps[part.fold], self.biases[part.fold])
            out[rows] = u.reshape(-1, out.shape[1])[: rows.stop - rows.start]
            if known is not None:
                out[rows][~known] = np.nan


def _layout(lags: int, d: int) -> tuple[int, int]:
    """The rows in a wide row, and the wide rows that its lags reach, itself among them."""
    step = 1 << (max(1, min(WIDTH // d, max(lags // 2, WIDTH // 2 // d))).bit_length() - 1)
    return step, 1 - (-lags // step)


def _wide(
    x: np.ndarray, usable: np.ndarray, lags: int, dtype: np.dtype
) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
    """A block at a time: its rows; its wide rows at each shift, the earliest first; which rows are usable, unless all.

    Missing values are zeros here, and so are the rows that fill the first and the last wide row.
    """
    d = x.shape[1]
    step, shifts = _layout(lags, d)
    size, before = max(1024, tall.CACHED // d) // step * step, (shifts - 1) * step - lags
    for start in range(0, len(usable), size):
        block, known = x[start : start + size + lags], usable[start : start + size]
        whole, count = known.all(), -(-len(known) // step)
        as_it_is = whole and block.dtype == dtype and block.flags.c_contiguous
        if not as_it_is or before or len(known) % step:
            filled, stop = np.empty(((count + shifts - 1) * step, d), dtype), before + len(block)
            filled[:before], filled[before:stop], filled[stop:] = 0, block, 0
            if not whole:
                np.copyto(filled, 0, where=np.isnan(filled))
            block = filled
        strides = dtype.itemsize * step * d, dtype.itemsize * step * d, dtype.itemsize
        wide = np.ndarray((shifts, count, step * d), dtype, block, 0, strides)
        yield slice(start, start + len(known)), wide, None if whole else known


def _band(pairs: np.ndarray, lags: int, d: int) -> np.ndarray:
    """A view, (fold, place in the wide row, lag, lagged channel, channel), of (fold, shift, wide row, wide row)."""
    folds, shifts, width, _ = pairs.shape
    fold, _, row, column = pairs.strides
    strides = (fold, d * (row + column), -d * row, row, column)
    return np.ndarray(
        (folds, width // d, lags + 1, d, d), pairs.dtype, pairs, (shifts - 1) * width * row, strides
    )
