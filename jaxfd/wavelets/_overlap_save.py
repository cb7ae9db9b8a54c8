"""Run a signal through many FIR filters, block by block in the frequency domain."""

import functools
import math
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfd.device import by_platform
from jaxfd.wavelets._signal import extend, time_last, working_dtype


class FilterBank(Protocol):
    def __hash__(self) -> int: ...

    def taps(self) -> np.ndarray:
        """(filters, 2·reach + 1): the impulse responses at the lags −reach … reach."""


def convolve(x: jax.Array | np.ndarray, bank: FilterBank, mode: str, axis: int) -> jax.Array:
    """`y[k, t] = Σ_lag taps[k, lag] x[t − lag]` along `axis`: (filters, *x.shape)."""
    spectra, reach, size = _plan(bank, x.shape[axis], working_dtype(x.dtype))
    return _overlap_save(x, spectra, reach, size, mode, axis % x.ndim)


@functools.lru_cache(maxsize=8)
def _plan(bank: FilterBank, n: int, dtype: np.dtype) -> tuple[jax.Array, int, int]:
    """The filters' spectra (half of each where all is real), their reach and the length of a block."""
    taps = bank.taps()
    reach = taps.shape[1] // 2
    size = _block_size(n, reach)
    real = dtype.kind == taps.dtype.kind == "f"
    spectra = np.fft.rfft(taps, size) if real else np.fft.fft(taps, size)
    # The cache outlives any trace that fills it, so it must hold a real array.
    with jax.ensure_compile_time_eval():
        return jax.device_put(spectra.astype(np.promote_types(dtype, "complex64"))), reach, size


def _block_size(n: int, reach: int) -> int:
    """The shortest fast FFT length that covers n samples in no more blocks than the ideal length would."""
    # A CPU's FFT takes twice as long per point once a block is longer than 2,048.
    wanted = max(by_platform(cpu=1024, accelerator=2**16), (8 if reach <= 256 else 12) * reach)
    blocks = math.ceil(n / (2 ** math.ceil(math.log2(wanted)) - 2 * reach))
    needed = math.ceil(n / blocks) + 2 * reach
    unit = 2 ** max(needed.bit_length() - 3, 2)
    return math.ceil(needed / unit) * unit


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _overlap_save(x: jax.Array, spectra: jax.Array, reach: int, size: int, mode: str, axis: int) -> jax.Array:
    x = time_last(x, axis)
    batch, n, filters = x.shape[:-1], x.shape[-1], len(spectra)
    real = spectra.shape[1] < size
    hop = min(size - 2 * reach, n)
    extended = extend(x, reach, size - hop - reach, mode)
    # A step filters one block by a group of filters, so that only the result has to leave the cache.
    points = by_platform(cpu=2**17, accelerator=2**25)
    groups = math.ceil(filters / max(points // max(math.prod(batch) * size, 1), 1))
    group = math.ceil(filters / groups)
    spectra = jnp.expand_dims(spectra, range(1, x.ndim))

    # Dynamic slices are clamped: the last block and the last group move back until they fit.
    def filter_block(b: jax.Array, y: jax.Array) -> jax.Array:
        block = lax.dynamic_slice_in_dim(extended, b * hop, size, -1)
        spectrum = (jnp.fft.rfft(block) if real else jnp.fft.fft(block))[None]

        def filter_group(g: jax.Array, y: jax.Array) -> jax.Array:
            product = spectrum * lax.dynamic_slice_in_dim(spectra, g * group, group)
            circular = jnp.fft.irfft(product) if real else jnp.fft.ifft(product)
            corner = (g * group, *[0] * len(batch), b * hop)
            return lax.dynamic_update_slice(y, circular[..., 2 * reach : 2 * reach + hop], corner)

        return lax.fori_loop(0, groups, filter_group, y)

    y = jnp.zeros_like(x, x.dtype if real else spectra.dtype, shape=(filters, *x.shape))
    return jnp.moveaxis(lax.fori_loop(0, math.ceil(n / hop), filter_block, y), -1, axis + 1)
