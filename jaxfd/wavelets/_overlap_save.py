"""Run a signal through many FIR filters, block by block in the frequency domain."""

import functools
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
from jaxfd.wavelets._signal import extend, time_last, working_dtype

# XLA's FFT on a CPU takes half the time per point when it is given eight blocks at once, none longer than
# 3,840. That pays for the extra overlap of filters that reach up to 640 samples.
LANES, SHORT_BLOCK, SHORT_REACH = 8, 3584, 640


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
    return _convolve(x, _plan(bank, x.shape[axis], working_dtype(x.dtype)), mode, axis % x.ndim)


@functools.lru_cache(maxsize=8)
def _plan(bank: FilterBank, n: int, dtype: np.dtype) -> list[_Spectra]:
    """The leading short filters and the rest: never more than two loops to compile."""
    taps = list(bank.taps())
    short = next((k - k % LANES for k, h in enumerate(taps) if len(h) // 2 > SHORT_REACH), 0)
    split = by_platform(cpu=short, accelerator=0)
    return [_spectra(part, n, dtype) for part in (taps[:split], taps[split:]) if part]


def _spectra(taps: list[np.ndarray], n: int, dtype: np.dtype) -> _Spectra:
    reach = max(map(len, taps)) // 2
    size = _block_size(n, reach)
    aligned = np.stack([np.pad(h, reach - len(h) // 2) for h in taps])
    values = (
        np.fft.rfft(aligned, size) if dtype.kind == aligned.dtype.kind == "f" else np.fft.fft(aligned, size)
    )
    # The cache outlives any trace that fills it, so it must not hold a tracer.
    with jax.ensure_compile_time_eval():
        return _Spectra(jax.device_put(values.astype(np.promote_types(dtype, "complex64"))), reach, size)


def _block_size(n: int, reach: int) -> int:
    """The shortest fast FFT length that covers n samples in no more blocks than the ideal length would."""
    ideal = by_platform(
        cpu=SHORT_BLOCK if reach <= SHORT_REACH else 16 * reach, accelerator=2**16 + 8 * reach
    )
    blocks = math.ceil(n / (ideal - 2 * reach))
    needed = math.ceil(n / blocks) + 2 * reach
    unit = 2 ** max(needed.bit_length() - 3, 2)
    return math.ceil(needed / unit) * unit


@functools.partial(jax.jit, static_argnums=(2, 3))
def _convolve(x: jax.Array, plan: list[_Spectra], mode: str, axis: int) -> jax.Array:
    x = time_last(x, axis)
    counts = [len(spectra.values) for spectra in plan]
    real = plan[0].values.shape[1] < plan[0].size
    y = jnp.zeros_like(x, x.dtype if real else plan[0].values.dtype, shape=(sum(counts), *x.shape))
    for k, spectra in enumerate(plan):
        y = _overlap_save(y, sum(counts[:k]), x, spectra, mode)
    return jnp.moveaxis(y, -1, axis + 1)


def _overlap_save(y: jax.Array, first: int, x: jax.Array, spectra: _Spectra, mode: str) -> jax.Array:
    """Write the filtered x into y from row `first` on."""
    batch, n = x.shape[:-1], x.shape[-1]
    filters, reach, size = len(spectra.values), spectra.reach, spectra.size
    forward, inverse = (jnp.fft.fft, jnp.fft.ifft) if jnp.iscomplexobj(y) else (jnp.fft.rfft, jnp.fft.irfft)
    hop = min(size - 2 * reach, n)
    extended = extend(x, reach, size - hop - reach, mode)
    gains = jnp.expand_dims(spectra.values, range(1, x.ndim))
    # A step filters one block by a group of filters, so that only the result has to leave the cache.
    group = min(
        filters, math.ceil(by_platform(cpu=LANES, accelerator=2**25 / size) / max(math.prod(batch), 1))
    )

    # Dynamic slices are clamped: the last block moves back until it fits.
    def filter_block(b: jax.Array, y: jax.Array) -> jax.Array:
        spectrum = forward(lax.dynamic_slice_in_dim(extended, b * hop, size, -1))[None]

        def filter_group(g: jax.Array, y: jax.Array) -> jax.Array:
            row = jnp.minimum(g * group, filters - group)
            circular = inverse(spectrum * lax.dynamic_slice_in_dim(gains, row, group))
            corner: list[ArrayLike] = [first + row, *[0] * len(batch), b * hop]
            return lax.dynamic_update_slice(y, circular[..., 2 * reach : 2 * reach + hop], corner)

        return lax.fori_loop(0, math.ceil(filters / group), filter_group, y)

    return lax.fori_loop(0, math.ceil(n / hop), filter_block, y)
