"""Score NumPy blocks of any size, padded to a few fixed ones."""

from typing import Any

import jax
import numpy as np

from jaxfd import blocks
from jaxfd.device import by_platform
from jaxfd.inputs import filled
from jaxfd.model import Model
from jaxfd.pieces import aligned
from jaxfd.stream._programs import State, programs

NO_GAPS = np.empty(0, np.intp)
FEW = 128


@np.errstate(over="raise")
def _subtract(rows: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """`blocks.subtract` for a few rows, in a third of its time."""
    out[...] = rows - centre


class Scorer:
    """The model's carry, and where the coming outputs have no row: for the first `delay`, and for gaps."""

    _state: State
    _unwanted: np.ndarray

    def __init__(self, model: Model) -> None:
        channels = len(model.channels)
        self.width, self._delay = (channels,), model.delay
        self._centre = np.asarray(model.centre, np.float64)[None]
        self._programs, self._weights = programs(model.pipeline, channels)
        size = blocks.block_rows(channels, model.delay)
        shapes = by_platform(
            cpu=[(max(1, 2**19 // (size * channels)), size)], accelerator=[(1, 4096), (1, size)]
        )
        self._row, self._block = aligned((1, channels)), aligned((FEW, channels))
        self._buffers = [aligned((*shape, channels)) for shape in shapes]
        self._restart()

    def push(self, values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The scores of the rows that are now final. `gaps` are the block's `inputs.fillers`."""
        if len(gaps):
            values, inserted = filled(values, gaps)
            self._unwanted = np.r_[self._unwanted, inserted + self._delay]
        scores = self._few(values) if 0 < len(values) <= FEW else self._many(values)
        if len(self._unwanted):
            now = self._unwanted < len(scores)
            scores, self._unwanted = (
                np.delete(scores, self._unwanted[now]),
                self._unwanted[~now] - len(scores),
            )
        return scores

    def flush(self) -> np.ndarray:
        """The scores that the delay has held back. The next row is a recording's first."""
        scores = self.push(np.full((self._delay, *self.width), np.nan), NO_GAPS)
        self._restart()
        return scores

    def state(self) -> dict[str, Any]:
        return {
            "carry": tuple(self._programs.unpacked(jax.device_get(self._state))),
            "unwanted": self._unwanted,
        }

    def restore(self, carry: tuple[np.ndarray, ...], unwanted: np.ndarray) -> None:
        if [(a.shape, a.dtype) for a in carry] != [(a.shape, a.dtype) for a in self._programs.leaves]:
            raise ValueError("the carry is not that of the model")
        if unwanted.ndim != 1 or not np.isin(unwanted, np.arange(self._delay)).all():
            raise ValueError("the outputs to leave out are not within the model's delay")
        self._state, self._unwanted = self._programs.state(carry), unwanted.astype(np.intp)

    def _restart(self) -> None:
        self._state, self._unwanted = self._programs.init(self._weights), np.arange(self._delay)

    def _few(self, values: np.ndarray) -> np.ndarray:
        rows = len(values)
        centred = self._row if rows == 1 else self._block[:rows]
        try:
            _subtract(values, self._centre, centred)
        except FloatingPointError:
            blocks.subtract(values, self._centre[0], centred)
        if rows == 1:
            self._state, scores = self._programs.step(self._weights, self._state, centred)
            return np.array(scores)
        self._state, scores = self._programs.step(self._weights, self._state, self._block, rows)
        return np.asarray(scores)[:rows].copy()

    def _many(self, values: np.ndarray) -> np.ndarray:
        for buffer in self._buffers:
            if len(values) <= (most := buffer.shape[0] * buffer.shape[1]):
                break
        scores = np.empty(len(values), np.float32)
        for start in range(0, len(values), most):
            part = values[start : start + most]
            blocks.subtract(part, self._centre[0].astype(part.dtype), buffer.reshape(most, -1)[: len(part)])
            self._state, output = self._programs.advance(self._weights, self._state, buffer, len(part))
            scores[start : start + most] = np.asarray(output)[: len(part)]
        return scores
