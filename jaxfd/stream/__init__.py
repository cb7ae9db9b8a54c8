"""Detect faults in rows as they arrive."""

from jaxfd.stream._events import Ended
from jaxfd.stream._stream import Stream, Update

__all__ = ["Ended", "Stream", "Update"]
