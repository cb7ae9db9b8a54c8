"""The closed loop as a scan: one step switches, integrates, measures and controls for one row."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfd.device import varying
from jaxfd.simulate import line_control, motor_control, pwm
from jaxfd.simulate.drive import CHANNELS, PERIOD, RATE, Drive
from jaxfd.simulate.line_control import LineControl
from jaxfd.simulate.motor_control import MotorControl
from jaxfd.simulate.plant import Plant, currents, derivative, runge_kutta, signals, torque
from jaxfd.simulate.vectors import length, rotation

Array = np.ndarray | jax.Array

DEFECT_ORDER = 3.57  # rollers that pass a spot on the bearing's outer race in one turn of the shaft


class Inputs(NamedTuple):
    """What acts on the drive, row by row. All but the first two are zero in a healthy drive."""

    speed: Array  # (time,) the reference, km/h
    load: Array  # (time,) N·m against the motor
    sensor_offset: Array  # (time, 7) A or V
    sensor_gain: Array  # (time, 7) relative error
    sensor_noise: Array  # (time, 7) RMS of further noise, A or V
    misfire: Array  # (time, 3) the share of the row that an inverter leg spends on a wrong level
    leg_offset: Array  # (time, 3) V, an error in the width of a leg's pulses
    air_gap: Array  # (time, 1) relative swing of the magnetizing inductance at the bearing's frequency


class Trace(NamedTuple):
    """A run's sensor readings, and the truth behind them."""

    values: jax.Array  # (time, 7) as measured
    exact: jax.Array  # (time, 7) as perfect sensors would read
    speed: jax.Array  # (time,) km/h
    torque: jax.Array  # (time,) N·m
    flux: jax.Array  # (time,) of the rotor, V·s


class State(NamedTuple):
    plant: Plant
    motor: MotorControl
    line: LineControl
    applied: jax.Array  # (5,) the legs' modulation in the coming period
    pending: jax.Array  # (5,) and in the one after: the controller takes a period to compute
    # (3,) phases of the inverter's carrier, the rectifier's and the line, in cycles times the rate.
    # In that unit a whole-number frequency adds up without round-off, however long the run.
    clocks: jax.Array
    defect_angle: jax.Array


@jax.jit
def start(drive: Drive, speed: jax.Array, load: jax.Array, noise: jax.Array) -> State:
    """The steady state without its ripple. The first row of `noise` places the flux, line and bearing."""
    draws = (1 + lax.erf(noise[0, :3].astype(speed.dtype) / math.sqrt(2))) / 2
    speed = speed * drive.shaft_per_kmh
    angle, line_phase, defect_angle = math.tau * draws[0], jnp.floor(draws[1] * RATE), math.tau * draws[2]
    flux = motor_control.flux_reference(drive, speed)
    current = motor_control.steady_current(drive, flux, load)
    stator_flux = drive.transient_inductance * current + drive.rotor_coupling * flux
    half, zero, legs = drive.dc_voltage / 2, jnp.zeros_like(speed), jnp.zeros_like(speed, shape=5)
    # The controllers first act one period on.
    line = drive.line_peak * rotation(math.tau * PERIOD * (line_phase + drive.line_frequency))
    ahead = angle + PERIOD * drive.pole_pairs * speed
    return State(
        Plant(stator_flux * rotation(angle), flux * rotation(angle), speed, zero + half, zero + half, zero),
        MotorControl(flux, ahead, load, drive.stator_resistance * current),
        LineControl(line, jnp.zeros_like(line), zero),
        applied=legs,
        pending=legs,
        clocks=jnp.stack([zero, zero, line_phase]),
        defect_angle=defect_angle,
    )


def advance(
    drive: Drive, state: State, inputs: Inputs, noise: jax.Array, substeps: int
) -> tuple[State, Trace]:
    """Simulate the rows of `inputs`. `noise` is (time, 7) and standard normal."""
    healthy = jnp.stack([drive.current_noise if name[0] == "i" else drive.voltage_noise for name in CHANNELS])
    error = inputs.sensor_offset + jnp.sqrt(healthy[None] ** 2 + inputs.sensor_noise**2) * noise
    state = varying(state, (drive, state, inputs, noise))
    return lax.scan(partial(_row, drive, substeps), state, inputs._replace(sensor_offset=error))


def _row(drive: Drive, substeps: int, state: State, row: Inputs) -> tuple[State, Trace]:
    """The period that ends at a row, so that a fault's first row is the first that can show it."""
    frequencies = jnp.stack([drive.inverter_carrier, drive.rectifier_carrier, drive.line_frequency])
    defect_angle = state.defect_angle + PERIOD * DEFECT_ORDER * state.plant.speed
    magnetizing = drive.magnetizing_inductance * (1 + row.air_gap[0] * jnp.sin(defect_angle))
    modulation = state.applied + jnp.pad(row.leg_offset, (0, 2)) * (2 / drive.dc_voltage)

    def substep(index: jax.Array, plant: Plant) -> Plant:
        span = frequencies * (PERIOD / substeps)
        phase = state.clocks * PERIOD + index * span
        switching = pwm.compare(modulation, _per_leg(phase), _per_leg(span))
        switching = pwm.misfire(switching, modulation, jnp.pad(jnp.minimum(row.misfire, 1), (0, 2)))
        line_voltage = drive.line_peak * jnp.cos(math.tau * (phase[2] + span[2] / 2))
        return runge_kutta(
            lambda plant: derivative(drive, plant, switching, line_voltage, row.load, magnetizing),
            plant,
            PERIOD / substeps,
        )

    plant = lax.fori_loop(0, substeps, substep, state.plant)
    clocks = state.clocks + frequencies
    clocks = clocks - RATE * jnp.floor(clocks * PERIOD)

    stator_current, _ = currents(drive, plant, magnetizing)
    exact = signals(plant, stator_current, drive.line_peak * jnp.cos(math.tau * PERIOD * clocks[2]))
    measured = exact * (1 + row.sensor_gain) + row.sensor_offset

    target = jnp.multiply(row.speed, drive.shaft_per_kmh)
    motor, inverter, power = motor_control.step(drive, state.motor, measured, plant.speed, target)
    line, rectifier = line_control.step(drive, state.line, measured, power)
    pending = jnp.concatenate([inverter, rectifier]) * (2 / (measured[3] + measured[4]))

    defect_angle = defect_angle - math.tau * jnp.floor(defect_angle / math.tau)
    speed = plant.speed / drive.shaft_per_kmh
    return (
        State(plant, motor, line, state.pending, pending, clocks, defect_angle),
        Trace(measured, exact, speed, torque(drive, plant, stator_current), length(plant.rotor_flux)),
    )


def _per_leg(clocks: jax.Array) -> jax.Array:
    return jnp.where(np.arange(5) < 3, clocks[0], clocks[1])
