"""One recipe per method. Subclass `Method` to add your own."""

from jaxfd.methods.base import Fitted, Method, Task

__all__ = ["Fitted", "Method", "Task"]
