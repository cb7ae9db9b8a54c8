"""The power circuit: transformer, rectifier, split DC link, inverter, motor and shaft."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxfd.simulate.drive import Drive, Scalar
from jaxfd.simulate.pwm import Switching
from jaxfd.simulate.vectors import to_phases, to_vector


class Plant(NamedTuple):
    """The circuit's state. Fluxes are space vectors in the stator's frame."""

    stator_flux: jax.Array
    rotor_flux: jax.Array
    speed: jax.Array  # of the shaft, rad/s
    upper_voltage: jax.Array
    lower_voltage: jax.Array
    line_current: jax.Array


def currents(drive: Drive, plant: Plant, magnetizing: Scalar) -> tuple[jax.Array, jax.Array]:
    """Stator and rotor currents of the T circuit, whose magnetizing inductance may vary."""
    stator, rotor = 1 / drive.stator_leakage, 1 / drive.rotor_leakage
    parallel = 1 / (stator + rotor + 1 / magnetizing)
    gap_flux = parallel * (stator * plant.stator_flux + rotor * plant.rotor_flux)
    return stator * (plant.stator_flux - gap_flux), rotor * (plant.rotor_flux - gap_flux)


def torque(drive: Drive, plant: Plant, stator_current: jax.Array) -> jax.Array:
    return 1.5 * drive.pole_pairs * (plant.stator_flux.conj() * stator_current).imag


def derivative(
    drive: Drive,
    plant: Plant,
    switching: Switching,
    line_voltage: jax.Array,
    load: ArrayLike,
    magnetizing: Scalar,
) -> Plant:
    """The state's rate of change. Legs 0 to 2 are the inverter's, 3 and 4 the rectifier's."""
    stator_current, rotor_current = currents(drive, plant, magnetizing)

    def connect(shares: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """How one rail meets the motor and the line, and the current that the legs draw from it."""
        motor, line = to_vector(shares), shares[3] - shares[4]
        return motor, line, 1.5 * (motor.conj() * stator_current).real - line * plant.line_current

    motor_upper, line_upper, from_upper = connect(switching.upper)
    motor_lower, line_lower, from_lower = connect(switching.lower)
    stator_voltage = motor_upper * plant.upper_voltage - motor_lower * plant.lower_voltage
    bridge_voltage = line_upper * plant.upper_voltage - line_lower * plant.lower_voltage
    line_drop = line_voltage - bridge_voltage - drive.line_resistance * plant.line_current
    rotor_emf = 1j * drive.pole_pairs * plant.speed * plant.rotor_flux
    return Plant(
        stator_flux=stator_voltage - drive.stator_resistance * stator_current,
        rotor_flux=rotor_emf - drive.rotor_resistance * rotor_current,
        speed=(torque(drive, plant, stator_current) - load) / drive.inertia,
        upper_voltage=(-from_upper - plant.upper_voltage / drive.dc_resistance) / drive.dc_capacitance,
        lower_voltage=(from_lower - plant.lower_voltage / drive.dc_resistance) / drive.dc_capacitance,
        line_current=line_drop / drive.line_inductance,
    )


def runge_kutta(slope: Callable[[Plant], Plant], plant: Plant, step: Scalar) -> Plant:
    """One classical fourth-order step. The slip is a small difference, which a lower order would bias."""

    def along(direction: Plant, time: Scalar) -> Plant:
        return jax.tree.map(lambda x, dx: x + time * dx, plant, direction)

    k1 = slope(plant)
    k2 = slope(along(k1, step / 2))
    k3 = slope(along(k2, step / 2))
    k4 = slope(along(k3, step))
    return along(jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4), step / 6)


def signals(plant: Plant, stator_current: jax.Array, line_voltage: jax.Array) -> jax.Array:
    """What perfect sensors would read, in the order of `CHANNELS`."""
    link_and_line = jnp.stack([plant.upper_voltage, plant.lower_voltage, line_voltage, plant.line_current])
    return jnp.concatenate([to_phases(stator_current), link_and_line])
