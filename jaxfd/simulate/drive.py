"""The drive's parameters."""

import math
from typing import NamedTuple

import jax
import numpy as np

Scalar = float | jax.Array

CHANNELS = ("i_sa", "i_sb", "i_sc", "u_cd1", "u_cd2", "u_n", "i_n")
PHASES = ("a", "b", "c")
RATE = 10_000  # rows, and control periods, in a second
PERIOD = 1 / RATE
LONGEST = 3600.0  # seconds in a run


class Drive(NamedTuple):
    """A CRH2-type traction drive, in SI units. Any field may be traced, and none causes a recompilation."""

    # Table 1 of the Cycle-Flow paper.
    stator_resistance: Scalar = 0.114
    rotor_resistance: Scalar = 0.146
    magnetizing_inductance: Scalar = 32.747e-3
    pole_pairs: Scalar = 2.0
    line_voltage: Scalar = 1500.0  # RMS, at the transformer's secondary
    line_resistance: Scalar = 0.2
    line_inductance: Scalar = 2e-3
    dc_voltage: Scalar = 2600.0
    dc_capacitance: Scalar = 16e-3  # each half
    dc_resistance: Scalar = 6000.0  # across each half

    # Our assumptions.
    line_frequency: Scalar = 50.0
    stator_leakage: Scalar = 1.4e-3
    rotor_leakage: Scalar = 1.3e-3
    inertia: Scalar = 2.0
    gear_ratio: Scalar = 3.036
    wheel_diameter: Scalar = 0.82
    rated_flux: Scalar = 1.6  # the rotor's, peak
    current_limit: Scalar = 200.0  # the stator's, peak
    inverter_carrier: Scalar = 2000.0  # Hz
    rectifier_carrier: Scalar = 1250.0  # Hz
    current_bandwidth: Scalar = 200.0  # Hz
    speed_bandwidth: Scalar = 4.0  # Hz
    dc_bandwidth: Scalar = 5.0  # Hz
    current_noise: Scalar = 1.0  # standard deviation
    voltage_noise: Scalar = 2.0  # standard deviation

    def checked(self) -> "Drive":
        """The same drive in float32, or an error that names an impossible parameter."""
        for name, value in self._asdict().items():
            if np.ndim(value) or not (0 < value < math.inf or (value == 0 and name.endswith("noise"))):
                raise ValueError(f"expected a positive number as the drive's {name}, got {value!r}")
        return Drive._make(np.array(self, np.float32))

    @property
    def rotor_inductance(self) -> Scalar:
        return self.magnetizing_inductance + self.rotor_leakage

    @property
    def rotor_coupling(self) -> Scalar:
        """The share of the rotor's flux that links the stator."""
        return self.magnetizing_inductance / self.rotor_inductance

    @property
    def transient_inductance(self) -> Scalar:
        """σ·L_s: what a fast change of stator current meets."""
        return self.stator_leakage + self.rotor_coupling * self.rotor_leakage

    @property
    def line_peak(self) -> Scalar:
        return math.sqrt(2) * self.line_voltage

    @property
    def shaft_per_kmh(self) -> Scalar:
        """The shaft's speed in rad/s when the train runs at 1 km/h."""
        return 2 * self.gear_ratio / (3.6 * self.wheel_diameter)
