"""One recording or one training run over many devices, on one host or on several."""

from jaxfd.sharding._hosts import join
from jaxfd.sharding._time import detect, score
from jaxfd.sharding._training import DataParallel, fit

__all__ = ["DataParallel", "detect", "fit", "join", "score"]
