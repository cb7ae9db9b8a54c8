"""The discrete wavelet transform and its inverse, with PyWavelets' arguments and results."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import pywt
from jax.typing import ArrayLike

from jaxfd.wavelets._mallat import Filters, decompose, reconstruct
from jaxfd.wavelets._signal import as_signal, check_mode

Wavelet: TypeAlias = str | pywt.Wavelet


def dwt(
    data: ArrayLike, wavelet: Wavelet, mode: str = "symmetric", axis: int = -1
) -> tuple[jax.Array, jax.Array]:
    """One level of the transform: the approximation and the detail, each about half as long along `axis`."""
    check_mode(mode)
    approximation, detail = decompose(as_signal(data, axis), filters_of(wavelet), mode, 1, axis)
    return approximation, detail


def idwt(
    cA: ArrayLike | None, cD: ArrayLike | None, wavelet: Wavelet, mode: str = "symmetric", axis: int = -1
) -> jax.Array:
    """Invert `dwt`. Either the approximation `cA` or the detail `cD` may be None, which stands for zeros."""
    if cA is not None and cD is not None:
        shapes = as_signal(cA, axis).shape, as_signal(cD, axis).shape
        if shapes[0] != shapes[1]:
            raise ValueError(f"Expected cA and cD of one shape, as dwt returns them; got {shapes}.")
    return waverec([cA, cD], wavelet, mode, axis)


def wavedec(
    data: ArrayLike, wavelet: Wavelet, mode: str = "symmetric", level: int | None = None, axis: int = -1
) -> list[jax.Array]:
    """Decompose into `[cA_level, cD_level, ..., cD_1]`; by default as deep as the length allows."""
    check_mode(mode)
    x, filters = as_signal(data, axis), filters_of(wavelet)
    n = x.shape[axis]
    depth = (
        pywt.dwt_max_level(n, len(filters.dec_lo))
        if level is None
        else check_level(level, n, filters, least=0)
    )
    return decompose(x, filters, mode, depth, axis)


def waverec(
    coeffs: Sequence[ArrayLike | None], wavelet: Wavelet, mode: str = "symmetric", axis: int = -1
) -> jax.Array:
    """Invert `wavedec`. A signal of odd length comes back one sample longer. A None stands for zeros."""
    check_mode(mode)
    if not isinstance(coeffs, list | tuple) or all(band is None for band in coeffs[:2]):
        raise ValueError("Expected a list [cA_n, cD_n, ..., cD_1] with an array among its first two entries.")
    bands: list[Any] = [None if band is None else as_signal(band, axis) for band in coeffs]
    if bands[0] is None:
        bands[0] = jnp.zeros_like(bands[1])
    return reconstruct(bands, filters_of(wavelet), mode == "periodization", axis)


def check_level(level: int, n: int, filters: Filters, least: int) -> int:
    deepest = pywt.dwt_max_level(n, len(filters.dec_lo))
    if level not in range(least, 33):
        raise ValueError(
            f"Expected a level from {least} to 32, got {level}. This length suits up to {deepest}."
        )
    if level > deepest:
        warnings.warn(f"Level {level} is past {deepest}: every coefficient feels the ends.", stacklevel=3)
    return int(level)


def filters_of(wavelet: Wavelet) -> Filters:
    if isinstance(wavelet, pywt.Wavelet):
        return Filters(*map(tuple, wavelet.filter_bank))
    if not isinstance(wavelet, str):
        raise ValueError(f"Expected a discrete wavelet's name or a pywt.Wavelet, got {wavelet!r}.")
    return _named_filters(wavelet)


@functools.cache
def _named_filters(name: str) -> Filters:
    return filters_of(pywt.Wavelet(name))
