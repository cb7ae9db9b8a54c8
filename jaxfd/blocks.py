"""Run a stage over a whole recording, a block at a time, so that working memory does not grow with it."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd import tall, wide
from jaxfd.device import by_platform, cores
from jaxfd.pieces import aligned, on_all_cores
from jaxfd.stages.base import Carry, Count, Stage, parts
from jaxfd.stages.holes import reach

PIECE = 2**15  # Fewer rows are not worth a thread.


def block_rows(channels: int, delay: int = 0) -> int:
    """A block that stays in a CPU's cache, or fills an accelerator, and is long beside a stage's look-ahead."""
    rows = by_platform(cpu=1024, accelerator=2 ** min(18, 23 - math.ceil(math.log2(channels))))
    return max(rows, 1 << (3 * delay).bit_length())


def sweep(stage: Stage, x: jax.Array) -> jax.Array:
    """The stage's output for each row of `x`, with its delay taken out. Pure and differentiable."""
    (rows, channels), delay = x.shape, stage.delay
    size = block_rows(channels, delay)
    if not jax.export.is_symbolic_dim(rows):
        size = min(size, max(rows + delay, 1))
    count = (jax.core.max_dim(rows + delay, 1) + size - 1) // size
    padded = jax.lax.pad(x, jnp.array(jnp.nan, x.dtype), [(0, count * size - rows, 0), (0, 0, 0)])
    blocks = padded.reshape(count, size, channels)
    outputs = jax.lax.scan(stage.step, stage.init(blocks[0]), blocks)[1]
    return jax.lax.dynamic_slice_in_dim(outputs.reshape(count * size, *outputs.shape[2:]), delay, rows)


def sweep_host(stage: Stage, x: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """`sweep(stage, x − centre)` from and to NumPy. Recordings of many lengths share one program.

    A block is too small to share among a CPU's cores, so each core takes a piece of a long recording, and first reads
    the rows before it that the stage remembers. Pieces start on whole blocks, which leaves every output as it was.
    """
    size = block_rows(x.shape[1], stage.delay)
    before = -(-reach(stage.memory) // size) * size
    pieces = min(by_platform(cpu=cores(), accelerator=1), len(x) // max(PIECE, before))
    short = len(x) + stage.delay <= capacity(0)
    if pieces < 2 or not _forgets(stage):
        return _sweep_piece(stage, x, centre, short)
    own = -(-(len(x) - before) // (pieces * size)) * size

    def outputs(start: int) -> np.ndarray:
        piece = _sweep_piece(stage, x[start : start + before + own + stage.delay], centre, short)
        return piece[before if start else 0 : before + own]

    return np.concatenate(on_all_cores(outputs, range(0, len(x) - before, own)))


def _forgets(stage: Stage) -> bool:
    """Whether `memory` is known to bound the stage's state. A user's own `step` may carry anything."""
    return all(type(part).step.__module__.startswith("jaxfd.stages.") for part in parts(stage))


def _sweep_piece(stage: Stage, x: np.ndarray, centre: np.ndarray, short: bool) -> np.ndarray:
    rows = len(x) + stage.delay
    buffer = aligned((capacity(0 if short else max(rows, capacity(0) + 1)), x.shape[1]))
    subtract(x, centre, buffer[: len(x)])
    size = min(block_rows(x.shape[1], stage.delay), len(buffer))
    blocks = -(-rows // size)
    buffer[len(x) : blocks * size] = np.nan
    program = compiled_sweep(short)
    with jax.core.eval_context():  # The caller may be tracing, with these rows as constants.
        outputs = np.asarray(program(stage, buffer.reshape(-1, size, x.shape[1]), blocks))
    return outputs.reshape(len(buffer), -1)[stage.delay : rows]


def output_width(stage: Stage, channels: int) -> int:
    """Found by tracing, which also shows that the stage's parts fit. A short `sweep_host` reuses the trace."""
    size = min(block_rows(channels, stage.delay), capacity(0))
    blocks = jax.ShapeDtypeStruct((capacity(0) // size, size, channels), jnp.float32)
    return math.prod(compiled_sweep(True).eval_shape(stage, blocks, 0).shape[2:])


def capacity(rows: int) -> int:
    """The rows to allocate. A CPU never touches the spare ones; an accelerator has to be sent them."""
    size, growth = by_platform(cpu=(2**16, 8), accelerator=(2**12, 4))
    while size < rows:
        size *= growth if size < 2**22 else 2
    return size


def subtract(x: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Centre in the precision of `x`, and only then round to the float32 of `out`."""
    try:
        with np.errstate(over="raise"):
            tall.apply(np.subtract, x, centre, out)
    except FloatingPointError:
        # A value past float32 is wild, which alarms, and not infinite, which is missing.
        subtract(np.where(np.isfinite(x), np.clip(x, -1e38, 1e38), np.nan), centre, out)


def sweep_prefix(stage: Stage, blocks: jax.Array, count: int) -> jax.Array:
    """The outputs for the first `count` of `blocks`, (block, time, channel), and zeros for the rest."""
    return advance(stage, stage.init(blocks[0]), blocks, count)[1]


@functools.cache
def compiled_sweep(short: bool) -> Any:
    """`sweep_prefix`, jitted. A `short` recording waits far longer for the compiler than for its scores."""
    # These older emitters take half the time, and some of their kernels run a third slower. JAX 0.11 drops them.
    quick = {"xla_cpu_use_fusion_emitters": False} if short and jax.__version_info__ < (0, 11) else {}
    return jax.jit(sweep_prefix, compiler_options=wide.OPTIONS | wide.UNSPLIT | quick)


def advance(
    stage: Stage, carry: Carry, blocks: jax.Array, count: Count, rows: Count = None
) -> tuple[Carry, jax.Array]:
    """`scan(stage.step, carry, blocks)`, stopped after a traced `count` of blocks, and so not differentiable.

    With `rows`, only that many rows in all are real, and the others leave no trace in the carry.
    """

    def real(i: jax.Array | int) -> Count:
        return None if rows is None else jnp.minimum(rows - i * blocks.shape[1], blocks.shape[1])

    def turn(i: jax.Array, state: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
        carry, output = step(stage, state[0], blocks[i], real(i))
        return carry, jax.lax.dynamic_update_index_in_dim(state[1], output, i, 0)

    step = jax.jit(type(stage).step)  # Traced once, for both the shape and the loop.
    output = step.eval_shape(stage, carry, blocks[0], real(0))[1]
    return jax.lax.fori_loop(0, count, turn, (carry, jnp.zeros((len(blocks), *output.shape), output.dtype)))
