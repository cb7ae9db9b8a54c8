"""Speed control and rotor-flux-oriented current control of the motor."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.simulate.drive import PERIOD, Drive
from jaxfd.simulate.vectors import SQRT3, length, rotation, to_phases, to_vector

VOLTAGE_USE = 0.9  # the back EMF's largest share of the inverter's voltage; the field weakens above it
FLUX_FORCING = 4.0  # the flux follows its reference 1 + this many times faster than the rotor alone would
DELAY = 1.5  # control periods from a sample to the middle of the period that answers it


class MotorControl(NamedTuple):
    flux: jax.Array  # the estimate of the rotor's flux
    angle: jax.Array  # and of its direction
    torque_integral: jax.Array
    voltage_integral: jax.Array  # in the flux's frame


def flux_reference(drive: Drive, speed: jax.Array) -> jax.Array:
    stator_per_rotor = 1 + drive.stator_leakage / drive.magnetizing_inductance
    most_emf = VOLTAGE_USE * drive.dc_voltage / (SQRT3 * stator_per_rotor)
    return most_emf / jnp.maximum(drive.pole_pairs * jnp.abs(speed), most_emf / drive.rated_flux)


def torque_per_ampere(drive: Drive, flux: jax.Array) -> jax.Array:
    return 1.5 * drive.pole_pairs * drive.rotor_coupling * flux


def steady_current(drive: Drive, flux: jax.Array, torque: jax.Array) -> jax.Array:
    """The stator current, in the flux's frame, that holds this flux and torque."""
    return lax.complex(flux / drive.magnetizing_inductance, torque / torque_per_ampere(drive, flux))


def step(
    drive: Drive, state: MotorControl, measured: jax.Array, speed: jax.Array, target: jax.Array
) -> tuple[MotorControl, jax.Array, jax.Array]:
    """One control period: the new state, the three legs' voltages and the shaft power asked for."""
    current = to_vector(measured) * rotation(-state.angle)
    reference, torque, torque_integral = _control_speed(drive, state, speed, target)

    flux_slope = drive.rotor_resistance * (
        drive.rotor_coupling * current.real - state.flux / drive.rotor_inductance
    )
    slip = drive.rotor_resistance * drive.rotor_coupling * current.imag / state.flux
    frequency = drive.pole_pairs * speed + slip

    bandwidth = math.tau * drive.current_bandwidth
    gain = bandwidth * drive.transient_inductance
    error = reference - current
    emf = 1j * frequency * (drive.transient_inductance * reference + drive.rotor_coupling * state.flux)
    wanted = emf + gain * error + state.voltage_integral
    voltage = wanted * jnp.minimum(1, (measured[3] + measured[4]) / (SQRT3 * length(wanted)))
    voltage_slope = bandwidth / 10 * (gain * error + voltage - wanted)

    legs = to_phases(voltage * rotation(state.angle + DELAY * PERIOD * frequency))
    # Centring the three legs between the rails gives the pulses of space-vector modulation.
    centre = 0.5 * (
        jnp.maximum(legs[0], jnp.maximum(legs[1], legs[2]))
        + jnp.minimum(legs[0], jnp.minimum(legs[1], legs[2]))
    )
    angle = state.angle + PERIOD * frequency
    state = MotorControl(
        flux=state.flux + PERIOD * flux_slope,
        angle=angle - math.tau * jnp.floor(angle / math.tau + 0.5),
        torque_integral=torque_integral,
        voltage_integral=state.voltage_integral + PERIOD * voltage_slope,
    )
    return state, legs - centre, torque * speed


def _control_speed(
    drive: Drive, state: MotorControl, speed: jax.Array, target: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The current reference within the limit, its torque, and the speed loop's next integral."""
    bandwidth = math.tau * drive.speed_bandwidth
    proportional = 2 * bandwidth * drive.inertia * (target - speed)
    wanted = proportional + state.torque_integral
    flux = flux_reference(drive, speed)
    direct = (flux + FLUX_FORCING * (flux - state.flux)) / drive.magnetizing_inductance
    per_ampere = torque_per_ampere(drive, state.flux)
    most = per_ampere * jnp.sqrt(jnp.maximum(drive.current_limit**2 - direct**2, 1))
    torque = jnp.clip(wanted, -most, most)
    integral = state.torque_integral + PERIOD * bandwidth / 2 * (proportional + torque - wanted)
    return lax.complex(direct, torque / per_ampere), torque, integral
