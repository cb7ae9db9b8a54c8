"""Run a signal through many FIR filters, block by block in the frequency domain."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxfd.device import by_platform
from jaxfd.pieces import in_pieces
from jaxfd.wavelets._signal import extend, time_last, working_dtype
from jaxfd.wide import UNSPLIT, wide_jit

# XLA's FFT on a CPU takes about half the time per point when it is given eight blocks at once and, if they are
# complex, none is longer than 3,840.
LANES, SHORT_BLOCK = 8, 3840
# Filters that share a block size all pay for the overlap of the longest, so they are parted at these lengths.
LENGTHS = (300, 900)
ODD_FACTORS = (1, 3, 5, 7, 9, 15, 21, 25, 27, 45, 81)  # Of the lengths that the FFT is quick at.


class FilterBank(Protocol):
    def __hash__(self) -> int: ...

    def taps(self) -> Sequence[np.ndarray] | np.ndarray:
        """Each filter's impulse response: an odd number of taps, with lag 0 in the middle."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Spectra:
    """Consecutive filters that share a block size. Where all is real, each spectrum is halved.

    They read the samples from `before` an output's time to `after` it.
    """

    values: jax.Array
    before: int = field(metadata={"static": True})
    after: int = field(metadata={"static": True})
    size: int = field(metadata={"static": True})


def convolve(x: jax.Array | np.ndarray, bank: FilterBank, mode: str, axis: int) -> jax.Array:
    """`y[k, t] = Σ_lag taps[k][lag] x[t − lag]` along `axis`: (filters, *x.shape)."""
    taps, dtype, axis = _taps(bank), working_dtype(x.dtype), axis % x.ndim - x.ndim
    reach, channels = _reach(taps), x.size // x.shape[axis]

    def inner(extended: jax.Array) -> jax.Array:
        plan = _plan(bank, channels, extended.shape[axis] - 2 * reach, dtype)
        return _convolve(extended, plan, reach, axis)

    result = np.promote_types(dtype, "complex64") if np.iscomplexobj(taps[0]) else dtype
    nbytes = len(taps) * x.size * result.itemsize
    return in_pieces(inner, _extend(x, reach, mode, axis), axis, nbytes, 2 * reach)


@functools.lru_cache(maxsize=8)
def _taps(bank: FilterBank) -> list[np.ndarray]:
    return list(bank.taps())


def _reach(taps: list[np.ndarray]) -> int:
    return max(map(len, taps)) // 2


@functools.lru_cache(maxsize=8)
def _plan(bank: FilterBank, channels: int, n: int, dtype: np.dtype) -> list[_Spectra]:
    """The filters in a few runs of rising length. Each run is one loop to compile."""
    taps = _taps(bank)
    reaches = np.array([_reaches(h, dtype) for h in taps])
    cuts = [
        int(np.argmax(reaches.sum(1) > length)) // LANES * LANES
        for length in by_platform(cpu=LENGTHS, accelerator=())
    ]
    runs = itertools.pairwise(sorted({0, *cuts, len(taps)}))
    return [_spectra(taps[a:b], reaches[a:b], channels, n, dtype) for a, b in runs]


def _reaches(h: np.ndarray, dtype: np.dtype) -> list[int]:
    """How far a filter reads back and ahead, without the tails that add up to less than its round-off."""
    negligible, middle = np.finfo(dtype).eps / 2 * np.linalg.norm(h), len(h) // 2
    return [middle - int((np.abs(side[:middle]).cumsum() < negligible).sum()) for side in (h[::-1], h)]


def _spectra(taps: list[np.ndarray], reaches: np.ndarray, channels: int, n: int, dtype: np.dtype) -> _Spectra:
    reach, (before, after) = _reach(taps), reaches.max(0).tolist()
    aligned = np.stack([np.pad(h, reach - len(h) // 2)[reach - after : reach + before + 1] for h in taps])
    real = dtype.kind == aligned.dtype.kind == "f"
    size = _block_size(n, before + after, keep_short=not real and len(taps) * channels >= LANES)
    values = (np.fft.rfft if real else np.fft.fft)(aligned, size).astype(np.promote_types(dtype, "complex64"))
    # The cache outlives any trace that fills it, so it must not hold a tracer.
    with jax.ensure_compile_time_eval():
        return _Spectra(jax.device_put(values), before, after, size)


def _block_size(n: int, overlap: int, keep_short: bool) -> int:
    """The fast FFT length that covers n samples in the least time."""

    def time(size: int) -> float:
        blocks, slow = math.ceil(n / (size - overlap)), keep_short and size > SHORT_BLOCK
        return blocks * by_platform(
            cpu=(size * math.log2(size) + 500) * (1.5 if slow else 1), accelerator=size + 2**16
        )

    longest = by_platform(cpu=SHORT_BLOCK + 8 * overlap, accelerator=2**16 + 4 * overlap)
    sizes = (odd << power for odd in ODD_FACTORS for power in range(2, longest.bit_length()))
    return min((size for size in sizes if overlap < size <= longest), key=time)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _extend(x: jax.Array, reach: int, mode: str, axis: int) -> jax.Array:
    return jnp.moveaxis(extend(time_last(x, axis), reach, reach, mode), -1, axis)


@functools.partial(wide_jit, options=UNSPLIT, static_argnums=(2, 3))
def _convolve(extended: jax.Array, plan: list[_Spectra], reach: int, axis: int) -> jax.Array:
    """The result is shorter at each end by `reach`."""
    x = jnp.moveaxis(extended, axis, -1)
    counts, n = [len(spectra.values) for spectra in plan], x.shape[-1] - 2 * reach
    real = plan[0].values.shape[1] < plan[0].size
    shape = (sum(counts), *x.shape[:-1], n)
    y = jnp.empty_like(x, x.dtype if real else plan[0].values.dtype, shape=shape)
    for k, spectra in enumerate(plan):
        read = x[..., reach - spectra.before : reach + n + spectra.after]
        y = _overlap_save(y, sum(counts[:k]), read, spectra)
    return jnp.moveaxis(y, -1, axis)


def _overlap_save(y: jax.Array, first: int, x: jax.Array, spectra: _Spectra) -> jax.Array:
    """Write the filtered x, less the filters' reach at each end, into y from row `first` on."""
    batch, n = y.shape[1:-1], y.shape[-1]
    filters, overlap, size = len(spectra.values), spectra.before + spectra.after, spectra.size
    forward, inverse = (jnp.fft.fft, jnp.fft.ifft) if jnp.iscomplexobj(y) else (jnp.fft.rfft, jnp.fft.irfft)
    hop = min(size - overlap, n)
    gains = jnp.expand_dims(spectra.values, range(1, x.ndim))
    # A step filters one block by a group of filters, so that only the result has to leave the cache.
    group = min(
        filters, math.ceil(by_platform(cpu=LANES, accelerator=2**25 / size) / max(math.prod(batch), 1))
    )

    # Dynamic slices are clamped: the last block moves back until it fits.
    def filter_block(b: jax.Array, y: jax.Array) -> jax.Array:
        spectrum = forward(lax.dynamic_slice_in_dim(x, b * hop, hop + overlap, -1), size)[None]

        def filter_group(g: jax.Array, y: jax.Array) -> jax.Array:
            row = jnp.minimum(g * group, filters - group)
            circular = inverse(spectrum * lax.dynamic_slice_in_dim(gains, row, group), size)
            corner: list[ArrayLike] = [first + row, *[0] * len(batch), b * hop]
            return lax.dynamic_update_slice(y, circular[..., overlap : overlap + hop], corner)

        return lax.fori_loop(0, math.ceil(filters / group), filter_group, y)

    return lax.fori_loop(0, math.ceil(n / hop), filter_block, y)
