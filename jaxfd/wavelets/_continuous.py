"""The continuous wavelet transform of PyWavelets, as one FIR filter per scale."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pywt
from jax.typing import ArrayLike
from numpy.typing import ArrayLike as HostArray

from jaxfd.wavelets._overlap_save import convolve
from jaxfd.wavelets._signal import as_signal

PRECISION = 12
MAX_TAPS = 2**22


def cwt(
    data: ArrayLike, scales: HostArray, wavelet: str | pywt.ContinuousWavelet, *, axis: int = -1
) -> jax.Array:
    """The coefficients of `pywt.cwt`, (scales, *data.shape); complex if the wavelet or the data is.

    The filters are built on the host, in double precision whatever the data's, so `scales` cannot be traced.
    The signal is zero beyond its ends. For a transform with an inverse, see `morlet_cwt`.
    """
    x = as_signal(data, axis)
    if isinstance(scales, jax.core.Tracer):
        raise ValueError("Expected scales that are known at compile time. Close over a NumPy array of them.")
    widths = np.atleast_1d(np.asarray(scales, float))
    if widths.ndim != 1 or not widths.size or not (widths > 0).all():
        raise ValueError(f"Expected one positive scale or a list of them, got {scales}.")
    integral = _named_integral(wavelet) if isinstance(wavelet, str) else _integral(wavelet)
    if widths.max() * integral.span > MAX_TAPS:
        raise ValueError(
            f"Expected scales up to {MAX_TAPS / integral.span:.0f} for this wavelet, got {widths.max():g}. "
            "Decimate the signal first."
        )
    return convolve(x, _ScaledWavelets(integral, widths.tobytes(), x.shape[axis]), "zero", axis)


class _Integral(NamedTuple):
    """∫ψ* on an even grid. The values are held as bytes, which hash."""

    values: bytes
    dtype: np.dtype
    step: float
    span: float


class _ScaledWavelets(NamedTuple):
    integral: _Integral
    scales: bytes
    n: int

    def taps(self) -> list[np.ndarray]:
        return [self._filter(scale) for scale in np.frombuffer(self.scales)]

    def _filter(self, scale: float) -> np.ndarray:
        """Resample the integral, reverse it and difference it. Lag 0 is in the middle."""
        values, dtype, step, span = self.integral
        integral = np.frombuffer(values, dtype)
        index = (np.arange(scale * span + 1) / (scale * step)).astype(int)
        kernel = integral[index[index < len(integral)]][::-1]
        if len(kernel) < 2:
            raise ValueError(f"Expected scales of at least {1 / span:.3g} for this wavelet, got {scale:g}.")
        h = -np.sqrt(scale) * np.diff(np.pad(kernel, (1 + len(kernel) % 2, 1)))
        # Lags longer than the signal meet only zeros.
        idle = max(len(h) // 2 - (self.n - 1), 0)
        return h[idle : len(h) - idle].copy()


def _integral(wavelet: pywt.ContinuousWavelet) -> _Integral:
    if not isinstance(wavelet, pywt.ContinuousWavelet):
        name = getattr(wavelet, "name", wavelet)
        raise ValueError(f"Expected a continuous wavelet such as 'morl', got {name!r}. See also wavedec.")
    values, grid = pywt.integrate_wavelet(wavelet, PRECISION)
    values = np.conj(values).astype(np.promote_types(values.dtype, float))
    return _Integral(values.tobytes(), values.dtype, float(grid[1] - grid[0]), float(grid[-1] - grid[0]))


@functools.lru_cache(maxsize=64)
def _named_integral(name: str) -> _Integral:
    return _integral(pywt.DiscreteContinuousWavelet(name))
