"""Name a fault by comparing it with examples (section 3.2 of the Deep PCA paper)."""

from jaxfd.isolation._api import Isolation, isolate, learn_faults
from jaxfd.isolation._divergence import divergence
from jaxfd.isolation._library import Library, Pair

__all__ = ["Isolation", "Library", "Pair", "divergence", "isolate", "learn_faults"]
