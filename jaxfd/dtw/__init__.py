"""Dynamic time warping: distances, warping paths and soft-DTW."""

from jaxfd.dtw._distance import distance

__all__ = ["distance"]
