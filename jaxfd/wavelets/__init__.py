"""Wavelet transforms and denoising."""

from jaxfd.wavelets._continuous import cwt
from jaxfd.wavelets._denoise import Thresholds, apply_thresholds, choose_thresholds, denoise, detail_distances
from jaxfd.wavelets._discrete import dwt, idwt, wavedec, waverec
from jaxfd.wavelets._morlet import MorletBank, icwt, morlet_cwt
from jaxfd.wavelets._threshold import threshold

__all__ = [
    "MorletBank",
    "Thresholds",
    "apply_thresholds",
    "choose_thresholds",
    "cwt",
    "denoise",
    "detail_distances",
    "dwt",
    "icwt",
    "idwt",
    "morlet_cwt",
    "threshold",
    "wavedec",
    "waverec",
]
