"""Whole runs: from a condition and faults to the loop's inputs, and from those to a recording."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.fusion import mark_small
from jaxfd.recording import Recording
from jaxfd.simulate import loop
from jaxfd.simulate.conditions import CONDITIONS, TOP_SPEED, Condition
from jaxfd.simulate.drive import CHANNELS, LONGEST, PHASES, RATE, Drive
from jaxfd.simulate.faults import Fault, Injection, inject
from jaxfd.simulate.loop import Inputs, State, Trace

Faults = str | Fault | Sequence[str | Fault]

BLOCK = 2500  # rows in one call of the compiled loop. One block before row 0 lets the drive settle.
SETTLED = 0.5  # km/h from the reference
RUNAWAY = 1.2 * TOP_SPEED
CRH2 = Drive()


def run(
    seconds: float,
    condition: str | Condition = "steady",
    faults: Faults = (),
    seed: int = 0,
    drive: Drive = CRH2,
) -> Recording:
    """Simulate the drive's seven sensors at 10 kHz. `labels` is true on the rows where a fault acts.

    The drive has settled at row 0. The seed sets the noise and the phases of the motor and the line, so a
    faulty run equals the healthy one of its seed until the onset. One compiled program serves every call.
    """
    rows, condition = _count_rows(seconds), _named(condition)
    injections = _injections(faults, rows)
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise ValueError(f"expected a whole number from 0 to 2**32 - 1 as the seed, got {seed!r}")

    # One run is a chain of scalar steps, which a CPU takes far faster than an accelerator does.
    with jax.default_device("cpu" if "cpu" in (jax.config.values["jax_platforms"] or "cpu") else None):
        values, faulty = _record(rows, condition, injections, np.uint32(seed), drive.checked())
    return Recording(values, channels=CHANNELS, time=np.arange(rows) / RATE, rate=float(RATE), labels=faulty)


def labels(seconds: float, faults: Faults) -> np.ndarray:
    """(time, fault): the rows on which each fault of such a run acts."""
    rows = _count_rows(seconds)
    return _labels(np.arange(rows), _injections(faults, rows))


def inputs(seconds: float, condition: str | Condition = "steady", faults: Faults = ()) -> Inputs:
    """A condition and faults as the arrays that `trace` takes. The faults' sizes may be traced."""
    rows = _count_rows(seconds)
    return _inputs(np.arange(rows), _named(condition), _injections(faults, rows))


@jax.jit
def trace(inputs: Inputs, seed: int | jax.Array = 0, drive: Drive = CRH2, substeps: int = 1) -> Trace:
    """The pure function behind `run`, with the truth beside the readings. It checks nothing.

    It vmaps over `inputs`, `seed` and `drive`. The circuit is integrated in `substeps` steps for each row.
    """
    settling = _inputs(np.arange(BLOCK), CONDITIONS["steady"], [])
    settling = settling._replace(speed=jnp.full(BLOCK, inputs.speed[0]), load=jnp.full(BLOCK, inputs.load[0]))
    inputs = jax.tree.map(lambda *parts: jnp.concatenate(parts, dtype=float), settling, inputs)
    rows = len(inputs.speed)
    noise = jax.vmap(partial(_noise, seed))(jnp.arange(-(-rows // BLOCK))).reshape(-1, len(CHANNELS))
    state = loop.start(drive, inputs.speed[0], inputs.load[0], noise)
    _, result = loop.advance(drive, state, inputs, noise[:rows], substeps)
    return jax.tree.map(lambda signal: signal[BLOCK:], result)


def _record(
    rows: int, condition: Condition, injections: list[Injection], seed: np.uint32, drive: Drive
) -> tuple[np.ndarray, np.ndarray]:
    """The readings and their labels, a block at a time."""
    values, faulty = np.empty((rows, len(CHANNELS)), np.float32), np.empty(rows, bool)
    for index, first in enumerate(range(-BLOCK, rows, BLOCK)):
        span = np.arange(first, first + BLOCK)
        current = [injection for injection in injections if injection.may_act(first, first + BLOCK)]
        block, noise = _inputs(span, condition, current), _noise(seed, index)
        if index == 0:
            state = loop.start(drive, block.speed[0], block.load[0], noise)
        state, *outputs = _advance(drive, state, block, noise)
        measured, speed = (np.asarray(output)[: rows - first] for output in outputs)
        if index == 0 and not abs(speed[-1] - block.speed[0]) < SETTLED:
            raise ValueError(
                f"the drive cannot hold {block.speed[0]:g} km/h against {block.load[0]:g} N·m at the start: "
                "use a smaller load or speed, or parameters nearer the defaults"
            )
        if not (np.isfinite(measured).all() and np.abs(speed).max() < RUNAWAY):
            raise ValueError(
                f"the drive ran out of control before {(first + len(speed)) / RATE:g} s: "
                "use a smaller load or fault"
            )
        if index > 0:
            values[first : first + BLOCK] = measured
            faulty[first : first + BLOCK] = _labels(span[: rows - first], current).any(axis=1)
    return values, faulty


@jax.jit
def _advance(
    drive: Drive, state: State, block: Inputs, noise: jax.Array
) -> tuple[State, jax.Array, jax.Array]:
    state, result = jax.jit(partial(loop.advance, substeps=1))(drive, state, block, noise)
    return state, mark_small(result.values), result.speed


@jax.jit
def _noise(seed: int | jax.Array, index: jax.Array) -> jax.Array:
    key = jax.random.fold_in(jax.random.key(seed), index)
    return jax.random.normal(key, (BLOCK, len(CHANNELS)), jnp.float32)


def _inputs(rows: np.ndarray, condition: Condition, injections: list[Injection]) -> Inputs:
    speed, load = (profile.astype(np.float32) for profile in condition.at(rows / RATE))
    sensors, legs, motor = (np.zeros((len(rows), n), np.float32) for n in (len(CHANNELS), len(PHASES), 1))
    fields = Inputs(speed, load, sensors, sensors, sensors, legs, legs, motor)._asdict()
    for injection in injections:
        entry = injection.kind.entry
        fields[entry] = (fields[entry] + injection.size * injection.unit_input(rows)).astype(np.float32)
    return Inputs(**fields)


def _labels(rows: np.ndarray, injections: list[Injection]) -> np.ndarray:
    acting = [injection.age(rows) >= 0 for injection in injections]
    return np.array(acting, bool).reshape(len(injections), len(rows)).T


def _count_rows(seconds: float) -> int:
    if not 1 / RATE <= seconds <= LONGEST:
        raise ValueError(f"expected a run of {1 / RATE:g} to {LONGEST:g} seconds, got {seconds!r}")
    return round(seconds * RATE)


def _named(condition: str | Condition) -> Condition:
    if isinstance(condition, Condition):
        return condition
    if not isinstance(condition, str) or condition not in CONDITIONS:
        raise ValueError(f"expected a Condition or one of {', '.join(CONDITIONS)}, got {condition!r}")
    return CONDITIONS[condition]


def _injections(faults: Faults, rows: int) -> list[Injection]:
    listed = [faults] if isinstance(faults, str | Fault) else list(faults)
    return [
        inject(fault if isinstance(fault, Fault) else Fault(fault), k * rows // (len(listed) + 1), rows)
        for k, fault in enumerate(listed, start=1)
    ]
