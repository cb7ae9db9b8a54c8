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

# XLA's FFT on a CPU takes about half the time per point when it is given eight blocks at once, none longer than 3,840.
LANES, SHORT_BLOCK = 8, 3840
# Filters that share a block size all pay for the overlap of the longest, so they are parted at these reaches.
REACHES = (200, 700)
ODD_FACTORS = (1, 3, 5, 7, 9, 15, 21, 25, 27, 45, 81)  # Of the lengths that the FFT is quick at.


class FilterBank(Protocol):
    def __hash__(self) -> int: ...

    def taps(self) -> Sequence[np.ndarray] | np.ndarray:
        """Each filter's impulse response: an odd number of taps, with lag 0 in the middle."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Spectra:
    """Consecutive filters that share a block size. Where all is real, each spectrum is halved."""

    values: jax.Array
    reach: int = field(metadata={"static": True})
    size: int = field(metadata={"static": True})


def convolve(x: jax.Array | np.ndarray, bank: FilterBank, mode: str, axis: int) -> jax.Array:
    """`y[k, t] = Σ_lag taps[k][lag] x[t − lag]` along `axis`: (filters, *x.shape)."""
    taps, dtype, axis = _taps(bank), working_dtype(x.dtype), axis % x.ndim - x.ndim
    reach = _reach(taps)

    def inner(extended: jax.Array) -> jax.Array:
        return _convolve(extended, _plan(bank, extended.shape[axis] - 2 * reach, dtype), axis)

    result = np.promote_types(dtype, "complex64") if np.iscomplexobj(taps[0]) else dtype
    nbytes = len(taps) * x.size * result.itemsize
    return in_pieces(inner, _extend(x, reach, mode, axis), axis, nbytes, 2 * reach)


@functools.lru_cache(maxsize=8)
def _taps(bank: FilterBank) -> list[np.ndarray]:
    return list(bank.taps())


def _reach(taps: list[np.ndarray]) -> int:
    return max(map(len, taps)) // 2


@functools.lru_cache(maxsize=8)
def _plan(bank: FilterBank, n: int, dtype: np.dtype) -> list[_Spectra]:
    """The filters in a few runs of rising reach. Each run is one loop to compile."""
    taps = _taps(bank)
    cuts = [
        next((k - k % LANES for k, h in enumerate(taps) if len(h) // 2 > reach), 0)
        for reach in by_platform(cpu=REACHES, accelerator=())
    ]
    return [_spectra(taps[a:b], n, dtype) for a, b in itertools.pairwise(sorted({0, *cuts, len(taps)}))]


def _spectra(taps: list[np.ndarray], n: int, dtype: np.dtype) -> _Spectra:
    reach = _reach(taps)
    size = _block_size(n, reach)
    aligned = np.stack([np.pad(h, reach - len(h) // 2) for h in taps])
    values = (
        np.fft.rfft(aligned, size) if dtype.kind == aligned.dtype.kind == "f" else np.fft.fft(aligned, size)
    )
    # The cache outlives any trace that fills it, so it must not hold a tracer.
    with jax.ensure_compile_time_eval():
        return _Spectra(jax.device_put(values.astype(np.promote_types(dtype, "complex64"))), reach, size)


def _block_size(n: int, reach: int) -> int:
    """The fast FFT length that covers n samples in the least time."""

    def time(size: int) -> float:
        blocks, slow = math.ceil(n / (size - 2 * reach)), size > SHORT_BLOCK
        return blocks * by_platform(
            cpu=(size * math.log2(size) + 500) * (1.4 if slow else 1), accelerator=size + 2**16
        )

    longest = by_platform(cpu=SHORT_BLOCK + 16 * reach, accelerator=2**16 + 8 * reach)
    sizes = (odd << power for odd in ODD_FACTORS for power in range(2, longest.bit_length()))
    return min((size for size in sizes if 2 * reach < size <= longest), key=time)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _extend(x: jax.Array, reach: int, mode: str, axis: int) -> jax.Array:
    return jnp.moveaxis(extend(time_last(x, axis), reach, reach, mode), -1, axis)


@functools.partial(jax.jit, static_argnums=2)
def _convolve(extended: jax.Array, plan: list[_Spectra], axis: int) -> jax.Array:
    """The result is shorter at each end by the longest reach."""
    x, reach = jnp.moveaxis(extended, axis, -1), max(spectra.reach for spectra in plan)
    counts = [len(spectra.values) for spectra in plan]
    real = plan[0].values.shape[1] < plan[0].size
    shape = (sum(counts), *x.shape[:-1], x.shape[-1] - 2 * reach)
    y = jnp.empty_like(x, x.dtype if real else plan[0].values.dtype, shape=shape)
    for k, spectra in enumerate(plan):
        unread = reach - spectra.reach
        y = _overlap_save(y, sum(counts[:k]), x[..., unread : x.shape[-1] - unread], spectra)
    return jnp.moveaxis(y, -1, axis)


def _overlap_save(y: jax.Array, first: int, x: jax.Array, spectra: _Spectra) -> jax.Array:
    """Write the filtered x, less the filters' reach at each end, into y from row `first` on."""
    batch, n = y.shape[1:-1], y.shape[-1]
    filters, reach, size = len(spectra.values), spectra.reach, spectra.size
    forward, inverse = (jnp.fft.fft, jnp.fft.ifft) if jnp.iscomplexobj(y) else (jnp.fft.rfft, jnp.fft.irfft)
    hop = min(size - 2 * reach, n)
    gains = jnp.expand_dims(spectra.values, range(1, x.ndim))
    # A step filters one block by a group of filters, so that only the result has to leave the cache.
    group = min(
        filters, math.ceil(by_platform(cpu=LANES, accelerator=2**25 / size) / max(math.prod(batch), 1))
    )

    # Dynamic slices are clamped: the last block moves back until it fits.
    def filter_block(b: jax.Array, y: jax.Array) -> jax.Array:
        spectrum = forward(lax.dynamic_slice_in_dim(x, b * hop, hop + 2 * reach, -1), size)[None]

        def filter_group(g: jax.Array, y: jax.Array) -> jax.Array:
            row = jnp.minimum(g * group, filters - group)
            circular = inverse(spectrum * lax.dynamic_slice_in_dim(gains, row, group), size)
            corner: list[ArrayLike] = [first + row, *[0] * len(batch), b * hop]
            return lax.dynamic_update_slice(y, circular[..., 2 * reach : 2 * reach + hop], corner)

        return lax.fori_loop(0, math.ceil(filters / group), filter_group, y)

    return lax.fori_loop(0, math.ceil(n / hop), filter_block, y)
