"""The simulated drive against circuit theory."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxfd import simulate
from jaxfd.simulate import RATE, Condition, Drive, plant, pwm

DRIVE = Drive()
SECONDS = 1.0
TIME = np.arange(round(SECONDS * RATE)) / RATE
LINE = 2 * np.pi * DRIVE.line_frequency
POINTS = [(196, 420), (80, 700), (150, -500), (240, 300)]  # the last weakens the field
at_each_point = pytest.mark.parametrize(("speed", "load"), POINTS)


@functools.cache
def traced(condition):
    result = simulate.trace(simulate.inputs(SECONDS, condition))
    return simulate.Trace(*(np.asarray(signal, float) for signal in result))


@functools.cache
def steady(speed, load):
    return traced(Condition(speed, load))


def phasor(signal, frequency):
    """The complex amplitude at `frequency`, in rad/s, of a real signal."""
    return 2 * np.average(signal * np.exp(-1j * frequency * TIME), weights=np.hanning(len(TIME)))


def stator_frequency(run):
    vector = run.exact[:, :3] @ np.exp(2j * np.pi / 3 * np.arange(3))
    return np.polyfit(TIME, np.unwrap(np.angle(vector)), 1)[0]


@at_each_point
def test_the_line_supplies_the_shaft_and_the_losses(speed, load):
    run = steady(speed, load)
    upper, lower, line_voltage, line_current = run.exact[:, 3:].T
    rotor_current = run.torque / (1.5 * DRIVE.pole_pairs * run.flux)
    losses = np.mean(
        DRIVE.line_resistance * line_current**2
        + (upper**2 + lower**2) / DRIVE.dc_resistance
        + DRIVE.stator_resistance * (run.exact[:, :3] ** 2).sum(axis=1)
        + 1.5 * DRIVE.rotor_resistance * rotor_current**2
    )
    shaft = load * np.mean(run.speed) * DRIVE.shaft_per_kmh
    # Against the losses, which are a few per cent of the power.
    assert np.mean(line_voltage * line_current) - shaft == pytest.approx(losses, rel=0.02)


@at_each_point
def test_steady_current_and_torque_follow_the_equivalent_circuit(speed, load):
    run = steady(speed, load)
    frequency = stator_frequency(run)
    slip = frequency - DRIVE.pole_pairs * run.speed.mean() * DRIVE.shaft_per_kmh
    mutual, resistance = DRIVE.magnetizing_inductance, DRIVE.rotor_resistance
    rotor = resistance + 1j * slip * (mutual + DRIVE.rotor_leakage)
    current = abs(phasor(run.exact[:, 0], frequency))
    torque = 1.5 * DRIVE.pole_pairs * abs(current * slip * mutual / rotor) ** 2 * resistance / slip
    assert current == pytest.approx(run.flux.mean() * abs(rotor) / (mutual * resistance), rel=0.01)
    assert torque == pytest.approx(load, rel=0.01)
    assert run.torque.mean() == pytest.approx(load, rel=0.005)
    assert run.speed.mean() == pytest.approx(speed, abs=0.01)


def test_the_equivalent_circuits_solution_turns_at_the_supply_frequency():
    voltage, frequency, slip = 1000.0, 600.0, 0.02
    mutual = 1j * frequency * DRIVE.magnetizing_inductance
    stator = DRIVE.stator_resistance + 1j * frequency * DRIVE.stator_leakage
    rotor = DRIVE.rotor_resistance / slip + 1j * frequency * DRIVE.rotor_leakage
    currents = np.linalg.solve([[stator + mutual, mutual], [mutual, rotor + mutual]], [voltage, 0])
    fluxes = DRIVE.magnetizing_inductance * currents.sum() + currents * [
        DRIVE.stator_leakage,
        DRIVE.rotor_leakage,
    ]
    state = plant.Plant(*fluxes, (1 - slip) * frequency / DRIVE.pole_pairs, 1300.0, 1300.0, 0.0)
    legs = voltage / 1300 * np.array([1, -0.5, -0.5, 0, 0])
    switching = pwm.Switching(np.maximum(legs, 0), np.maximum(-legs, 0))
    slope = plant.derivative(DRIVE, state, switching, 0.0, 0.0, DRIVE.magnetizing_inductance)
    assert_allclose([slope.stator_flux, slope.rotor_flux], 1j * frequency * fluxes, rtol=1e-5)


def test_the_default_point_is_that_of_the_papers_table():
    run = steady(*POINTS[0])
    assert abs(phasor(run.exact[:, 0], stator_frequency(run))) == pytest.approx(103, rel=0.02)
    assert_allclose(run.exact[:, 3:5].mean(axis=0), 1300, atol=2)
    assert run.exact[:, 5].std() == pytest.approx(1500, rel=1e-4)
    assert_allclose(run.exact[:, :3].sum(axis=1), 0, atol=1e-3)
    assert_allclose((run.values - run.exact).std(axis=0), [1, 1, 1, 2, 2, 2, 1], rtol=0.03)


@at_each_point
def test_the_link_ripples_at_100_hz_with_the_bridges_pulsating_power(speed, load):
    run = steady(speed, load)
    link = run.exact[:, 3] + run.exact[:, 4]
    voltage = phasor(run.exact[:, 5], LINE)
    current, third = phasor(run.exact[:, 6], LINE), phasor(run.exact[:, 6], 3 * LINE)
    resistance, reactance = DRIVE.line_resistance, 1j * LINE * DRIVE.line_inductance
    bridge, bridge_third = voltage - (resistance + reactance) * current, -(resistance + 3 * reactance) * third
    pulsating = (bridge * current + bridge.conj() * third + bridge_third * current.conj()) / 2
    expected = pulsating / (2j * LINE * DRIVE.dc_capacitance / 2 * link.mean())
    assert np.abs(np.fft.rfft(link - link.mean())).argmax() == 100 * SECONDS
    assert phasor(link, 2 * LINE) == pytest.approx(expected, rel=0.02)
    assert np.sign(load) * np.cos(np.angle(current / voltage)) > 0.999


def test_the_solution_converges_as_the_step_halves():
    asked = simulate.inputs(SECONDS, "dynamic")
    # In float32, round-off in the flux's angle hides errors under 0.05 A.
    with jax.enable_x64():
        runs = np.array([simulate.trace(asked, substeps=n).exact for n in (1, 2, 4, 8, 64)])
    error = np.sqrt(np.mean((runs[:-1] - runs[-1]) ** 2, axis=1))[:, [0, 3, 6]]
    assert np.all(error[1:] < error[:-1] / 2)
    assert np.all(error[0] < 0.5 * DRIVE.current_noise)


@at_each_point
def test_the_drive_has_settled_at_row_0(speed, load):
    run = steady(speed, load)
    for signal, tolerance in [(run.speed, 0.02), (run.torque, 5), (run.flux, 0.01), (run.exact[:, 3], 2)]:
        assert signal[:400].mean() == pytest.approx(signal[-4000:].mean(), abs=tolerance)


@pytest.mark.parametrize("name", simulate.CONDITIONS)
def test_each_condition_is_followed(name):
    run, asked = traced(name), simulate.inputs(SECONDS, name)
    assert np.abs(run.speed - asked.speed).max() < 3
    assert np.abs(run.exact[:, 3:5] - 1300).max() < 25
    impulse = DRIVE.inertia * DRIVE.shaft_per_kmh * (run.speed[-1] - run.speed[0])
    assert np.sum(run.torque - asked.load) / RATE == pytest.approx(impulse, abs=2)


def test_braking_feeds_the_line():
    voltage, current = traced("braking").exact[2000:, 5:].T
    assert np.mean(voltage * current) < -1e5


def test_switching_shares_equal_a_finely_sampled_carrier():
    rng = np.random.default_rng(0)
    modulation, phase, span = rng.uniform([-1.2, 0, 0.05], [1.2, 1, 1.5], (100, 3)).T
    cycles = phase + span * (np.arange(10_000)[:, None] + 0.5) / 10_000
    carrier = 2 * np.abs(cycles - np.round(cycles))
    shares = pwm.compare(modulation, phase, span)
    assert_allclose(shares.upper, np.mean(modulation > carrier, axis=0), atol=3e-4)
    assert_allclose(shares.lower, np.mean(modulation < carrier - 1, axis=0), atol=3e-4)
    wrong = pwm.misfire(shares, modulation, 0.1)
    moved = (wrong.upper - wrong.lower) - (shares.upper - shares.lower)
    assert_allclose(moved, -0.1 * np.sign(modulation), atol=1e-5)
