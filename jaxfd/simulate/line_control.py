"""Control of the rectifier: the DC voltage, a line current in phase with the line, and the midpoint."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.simulate.drive import PERIOD, Drive
from jaxfd.simulate.motor_control import DELAY
from jaxfd.simulate.vectors import rotation

TRACKING = 200.0  # 1/s: how fast the estimates of the line voltage and the link's ripple adapt
BALANCING = 0.04  # volts added to both legs, per volt between the link's halves and ampere of line current


class LineControl(NamedTuple):
    line: jax.Array  # the line voltage as a turning phasor
    ripple: jax.Array  # the link's ripple at twice the line frequency, likewise
    current_integral: jax.Array


def step(
    drive: Drive, state: LineControl, measured: jax.Array, power: jax.Array
) -> tuple[LineControl, jax.Array]:
    """One control period: the new state and the two legs' voltages. `power` is the motor's demand."""
    upper, lower, line_voltage, line_current = measured[3], measured[4], measured[5], measured[6]
    frequency = math.tau * drive.line_frequency

    # The ripple is taken out of the error, or it would put a third harmonic in the line current.
    error = drive.dc_voltage - upper - lower - state.ripple.real
    bandwidth = math.tau * drive.dc_bandwidth
    proportional = 2 * bandwidth * drive.dc_capacitance * drive.dc_voltage / drive.line_peak * error
    amplitude = 2 * power / drive.line_peak + proportional + state.current_integral

    conductance = amplitude / drive.line_peak
    impedance = lax.complex(drive.line_resistance, frequency * drive.line_inductance)
    forward = (state.line * rotation(DELAY * PERIOD * frequency) * (1 - impedance * conductance)).real
    gain = math.tau * drive.current_bandwidth * drive.line_inductance
    bridge = forward - gain * (conductance * state.line.real - line_current)
    common = BALANCING * (lower - upper) * jnp.clip(amplitude, -50, 50)

    turn = rotation(PERIOD * frequency)
    state = LineControl(
        line=turn * (state.line + PERIOD * TRACKING * (line_voltage - state.line.real)),
        ripple=turn * turn * (state.ripple + PERIOD * TRACKING * error),
        current_integral=state.current_integral + PERIOD * bandwidth / 2 * proportional,
    )
    return state, jnp.stack([common + bridge / 2, common - bridge / 2])
