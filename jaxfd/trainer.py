"""Let a caller of `fit` decide where a method's networks train, without the method knowing. Imports no Flax."""

import contextvars
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Request(NamedTuple):
    """The arguments of a call to `flows.train`."""

    objective: Any
    schedule: Any
    key: Any
    rows: Any
    used: Any
    validation: Any
    progress: Callable[[int, int], None] | None


Trainer = Callable[[Request], Any]
current: contextvars.ContextVar[Trainer | None] = contextvars.ContextVar("trainer", default=None)


def using(trainer: Trainer, job: Callable[[], T]) -> T:
    """`job()`, in which `trainer` answers every call to `flows.train`."""
    context = contextvars.copy_context()
    context.run(current.set, trainer)
    return context.run(job)
