"""Make a large result a piece at a time, in NumPy's memory.

XLA maps a large result anew at each call, in pages of 4 kB, and the page faults can take longer than the work.
A small piece reuses the memory of the last one, and NumPy asks for huge pages.
"""

import functools
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from jaxfd.device import by_platform, cores

LARGE = 2**25  # In bytes. The C library keeps smaller blocks for reuse.
PIECE = 2**23
WORKER = "jaxfd-piece"


def in_pieces(
    function: Callable[[Any], jax.Array], x: Any, axis: int, nbytes: int, overlap: int = 0
) -> jax.Array:
    """`function(x)`, a result of about `nbytes` in which each sample depends on `overlap + 1` adjacent ones of x.

    `axis`, which is negative, holds the samples of both. The result has `overlap` fewer.
    """
    n = x.shape[axis] - overlap
    count = min(nbytes // PIECE, n // max(8 * overlap, 64))
    if by_platform(cpu=nbytes < LARGE, accelerator=True) or count < 2 or not at_hand(x):
        return function(x)
    source, size = np.asarray(x), 64 * math.ceil(n / count / 64)

    def span(start: int, length: int) -> tuple[Any, ...]:
        return ..., slice(start, start + length), *[slice(None)] * (-1 - axis)

    first = function(source[span(0, size + overlap)])
    if not at_hand(first):
        return function(x)
    result = aligned((*first.shape[:axis], n, *first.shape[axis:][1:]), first.dtype)
    result[span(0, size)] = first

    def fill(start: int) -> None:
        early = max(start + size - n, 0)  # The last piece moves back, so that all have one shape.
        piece = np.asarray(function(source[span(start - early, size + overlap)]))
        result[span(start, size - early)] = piece[span(early, size)]

    on_all_cores(fill, range(size, n, size))
    return jax.device_put(result)


def on_all_cores(function: Callable[[int], Any], pieces: range) -> list[Any]:
    """`function` of each piece, in threads: JAX runs the calls of one thread in turn."""
    x64, device = jax.enable_x64.value, jax.default_device.value

    def call(piece: int) -> Any:
        with jax.enable_x64(x64), jax.default_device(device):  # Each thread has settings of its own.
            return jax.block_until_ready(function(piece))

    # A worker would wait for itself, and Python closes every pool when the main thread ends.
    if threading.current_thread().name.startswith(WORKER) or not threading.main_thread().is_alive():
        return list(map(call, pieces))
    return list(_workers().map(call, pieces))


@functools.cache
def _workers() -> ThreadPoolExecutor:
    """Kept between calls: a new thread, with its fresh memory, costs half a millisecond."""
    return ThreadPoolExecutor(cores(), WORKER)


def at_hand(x: Any) -> bool:
    """Neither traced nor tied to devices."""
    return not isinstance(x, jax.core.Tracer) and not getattr(x, "committed", False)


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """JAX takes a host array without a copy only if it starts on a 64-byte boundary."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % 64)
