"""Compile for the whole width of a CPU's vectors. By default XLA leaves half of an AVX-512 register idle."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxfd.device import by_platform

VECTOR_BYTES = 64
OPTIONS = {"xla_cpu_prefer_vector_width": 8 * VECTOR_BYTES}
# XLA shares a kernel among cores by its size alone. In a loop over cached blocks, the hand-over outweighs the kernel.
UNSPLIT = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def wide_jit(
    function: Callable[..., Any], options: dict[str, Any] | None = None, **settings: Any
) -> Callable[..., Any]:
    """`jax.jit`, with wide vectors where it is the outermost transformation: only that one may give XLA options."""
    plain = jax.jit(function, **settings)
    wide = jax.jit(function, compiler_options=OPTIONS | (options or {}), **settings)

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return by_platform(cpu=wide if untraced() else plain, accelerator=plain)(*args, **keywords)

    return call


def untraced() -> bool:
    """Whether the caller runs outside every transformation."""
    current, outermost = _trace_states()
    return bool(current() == outermost)


@functools.cache
def _trace_states() -> tuple[Callable[[], Any], Any]:
    from jax.extend.core import get_opaque_trace_state  # Slow to import, and `detect` does without it.

    with jax.core.eval_context():
        return get_opaque_trace_state, get_opaque_trace_state()
