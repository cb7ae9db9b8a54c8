"""A bank of Morlet filters that sums to one, so that its transform has an exact inverse."""

import math
from dataclasses import dataclass

import jax
import numpy as np
from jax.typing import ArrayLike
from scipy.special import ndtr

from jaxfd.wavelets._overlap_save import convolve
from jaxfd.wavelets._signal import as_real_signal, as_signal, check_mode

OMEGA = 6.0  # The Morlet wavelet's centre frequency over its bandwidth.


@dataclass(frozen=True)
class MorletBank:
    """`octaves × voices` analytic bands from the Nyquist frequency down, then one real low-pass band.

    The filters are finite and have zero phase, and their real parts sum to a unit impulse. A bank is
    hashable, so it can be a static argument; its arrays are NumPy's, in double precision.
    """

    octaves: int = 8
    voices: int = 4

    def __post_init__(self) -> None:
        if self.octaves not in range(1, 15) or self.voices not in range(2, 17):
            raise ValueError(f"Expected 1 to 14 octaves of 2 to 16 voices, got {self}.")

    @property
    def bands(self) -> int:
        """The number of bands, the low-pass one included."""
        return self.octaves * self.voices + 1

    @property
    def periods(self) -> np.ndarray:
        """(bands − 1,): each analytic band's central period in samples, from 2 up."""
        return 2.0 * 2.0 ** (np.arange(self.bands - 1) / self.voices)

    @property
    def reach(self) -> int:
        """A coefficient depends on the samples this far before and after it, and on no others."""
        return 2 ** (self.octaves + 3)

    def taps(self) -> np.ndarray:
        """(bands, 2·reach + 1), complex: the impulse responses at the lags −reach … reach."""
        size = 4 * self.reach
        f, periods = np.fft.fftfreq(size), self.periods[:, None]
        # A band wraps round the Nyquist frequency: cut off there, its filter would ring for ever.
        gain = np.sum([np.exp(-0.5 * (OMEGA * (periods * alias - 1)) ** 2) for alias in (f, f + 1)], axis=0)
        # The low-pass band stands for the sum of all the voices that would follow the last.
        plateau = self.voices / math.log(2) * math.sqrt(2 * math.pi) / OMEGA
        low = plateau * ndtr(OMEGA * (1 - np.abs(f) * periods[-1] * 2 ** (0.5 / self.voices)))
        total = gain.sum(axis=0)
        total = total + total[-np.arange(size)] + low
        lags = np.arange(-self.reach, self.reach + 1)
        analytic, smooth = np.fft.ifft(2 * gain / total)[:, lags], np.fft.ifft(low / total).real[lags]
        # Cutting the tails lets a little of the signal's mean into each band: take it out again.
        analytic -= analytic.sum(axis=1, keepdims=True) * smooth / smooth.sum()
        return np.vstack([analytic, (lags == 0) - analytic.real.sum(axis=0)])

    def responses(self, size: int) -> np.ndarray:
        """(bands, size), real: the gains at `np.fft.fftfreq(size)`.

        `ifft(fft(block) * responses)` holds the block's coefficients, except within `reach` of its ends.
        The mean of the gains at `f` and `−f`, summed over the bands, is one.
        """
        if size <= 2 * self.reach:
            raise ValueError(f"Expected a size above twice the bank's reach of {self.reach}, got {size}.")
        padded = np.pad(self.taps(), [(0, 0), (0, size - 2 * self.reach - 1)])
        return np.fft.fft(np.roll(padded, -self.reach, axis=1)).real


def morlet_cwt(data: ArrayLike, bank: MorletBank, mode: str = "symmetric", axis: int = -1) -> jax.Array:
    """The complex coefficients of a real signal in each band: (bands, *data.shape), low-pass band last."""
    check_mode(mode)
    if not isinstance(bank, MorletBank):
        raise ValueError(f"Expected a MorletBank, got {bank!r}. For scales of your own, call cwt.")
    return convolve(as_real_signal(data, axis), bank, mode, axis)


def icwt(coefs: ArrayLike, bank: MorletBank) -> jax.Array:
    """Invert `morlet_cwt`, to round-off and up to the very ends: (bands, ...) -> (...)."""
    w = as_signal(coefs, 0)
    if not isinstance(bank, MorletBank) or len(w) != bank.bands:
        raise ValueError(
            f"Expected the result of morlet_cwt and the MorletBank that made it, got shape {w.shape} and "
            f"{bank!r}. The coefficients of cwt have no exact inverse."
        )
    return _sum_bands(w)


@jax.jit
def _sum_bands(w: jax.Array) -> jax.Array:
    return w.real.sum(axis=0)
