"""Dynamic time warping: distances, warping paths and soft-DTW."""

from jaxfd.dtw._api import distance, pairwise, path, soft_distance
from jaxfd.dtw._path import Path

__all__ = ["Path", "distance", "pairwise", "path", "soft_distance"]
