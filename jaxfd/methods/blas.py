"""Keep BLAS on one thread while a model is fitted.

NumPy and SciPy each bring a pool of threads, which spin after every call. A fit turns from one to the other and to
XLA many times a millisecond, so the pools take the cores from each other.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

_ENTERING = threading.Lock()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Most pools belong to the process. One that another fit has limited is left for that fit to restore."""
    with contextlib.ExitStack() as limits:
        with _ENTERING:
            free = [pool.filepath for pool in _pools().lib_controllers if pool.num_threads != 1]
            limits.enter_context(_pools().select(filepath=free).limit(limits=1))
        yield


@functools.cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  Only loaded libraries are found, and scoring must not load this one.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
