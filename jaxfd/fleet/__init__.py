"""Many machines, or many seeds, at once, with the results of a loop over them."""

from jaxfd.fleet._api import Fleet, adapt, detect, fit, score

__all__ = ["Fleet", "adapt", "detect", "fit", "score"]
