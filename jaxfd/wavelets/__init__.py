"""Wavelet transforms and denoising."""

from jaxfd.wavelets._discrete import dwt, idwt, wavedec, waverec
from jaxfd.wavelets._morlet import MorletBank, icwt, morlet_cwt
from jaxfd.wavelets._threshold import threshold

__all__ = ["MorletBank", "dwt", "icwt", "idwt", "morlet_cwt", "threshold", "wavedec", "waverec"]
