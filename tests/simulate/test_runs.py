import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxfd import simulate
from jaxfd.simulate import CHANNELS, RATE, Condition, Drive, Fault


@pytest.fixture(scope="module")
def healthy():
    return simulate.run(0.6)


def test_a_run_is_a_recording(healthy):
    assert healthy.values.shape == (6000, 7)
    assert (healthy.channels, healthy.rate) == (CHANNELS, 10_000)
    assert_allclose(healthy.time, np.arange(6000) / 10_000)
    assert not healthy.labels.any()


def test_the_seed_fixes_a_run_of_any_length(healthy):
    assert_array_equal(simulate.run(0.3217).values, healthy.values[:3217])
    assert_array_equal(simulate.run(1e-4).values, healthy.values[:1])
    assert np.abs(simulate.run(0.6, seed=1).values - healthy.values).max() > 10


@pytest.mark.parametrize("kind", simulate.FAULTS)
def test_a_fault_first_shows_on_its_first_labelled_row(kind, healthy):
    faulty = simulate.run(0.6, faults=kind)
    assert_array_equal(np.flatnonzero(faulty.labels), np.arange(3000, 3050 if kind[0] == "F" else 6000))
    assert np.any(faulty.values != healthy.values, axis=1).argmax() == 3000
    assert_array_equal(simulate.run(0.6, faults=Fault(kind, size=0)).values, healthy.values)


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_sensor_fault_enters_on_its_channel_and_the_controller_spreads_it(channel, healthy):
    change = simulate.run(0.6, faults=Fault("F3", 0.1, size=-30, channel=channel)).values - healthy.values
    own = np.array(CHANNELS) == channel
    assert_allclose(change[1000], -30.0 * own, atol=1e-3)
    assert np.abs(change[1001:1050, ~own]).max() > 0.02


@pytest.mark.parametrize("leg", range(3))
def test_wrong_gate_pulses_drive_their_phase_through_the_leakage(leg, healthy):
    change = simulate.run(0.6, faults=Fault("F4", 0.1, size=0.5, channel="abc"[leg])).values - healthy.values
    step = 0.5 * 1300 / Drive().transient_inductance / RATE
    assert_allclose(np.abs(change[1000, :3]), np.where(np.arange(3) == leg, 2, 1) / 3 * step, rtol=0.02)


def test_sizes_are_peaks_and_overlapping_faults_add():
    pulse, drift = Fault("F1", 0.1, size=7), Fault("f2", 0.1, size=3)
    one, other, both = (simulate.inputs(0.3, faults=f).sensor_offset for f in (pulse, drift, [pulse, drift]))
    assert one.max() == pytest.approx(7, rel=1e-3)
    assert_allclose(other[[1499, 1999, -1], 0], [1.5, 3, 3])
    assert_allclose(both, one + other)


def test_the_bearing_fault_adds_sidebands_at_the_outer_race_frequency():
    change = simulate.run(1, faults=Fault("f1", onset=0)).values - simulate.run(1).values
    spectrum = np.abs(np.fft.fft(change[:, :3] @ np.exp(2j * np.pi / 3 * np.arange(3))))
    shaft = 196 * Drive().shaft_per_kmh / (2 * np.pi)
    strongest = np.fft.fftfreq(RATE, 1 / RATE)[spectrum.argmax()]
    assert abs(strongest - 2 * shaft) == pytest.approx(3.57 * shaft, abs=2)


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(st.integers(0, 5999), st.integers(1, 3000), st.none() | st.integers(0, 3000))
def test_labels_mark_exactly_the_rows_with_an_input(onset, length, gap):
    every = None if gap is None else length + gap
    fault = Fault("F2", onset / RATE, length / RATE, every=every and every / RATE)
    expected = np.zeros(6000, bool)
    for start in range(onset, 6000, every or 6000):
        expected[start : start + length] = True
    assert_array_equal(simulate.run(0.6, faults=fault).labels, expected)
    assert_array_equal(simulate.inputs(0.6, faults=fault).sensor_noise[:, 0] > 0, expected)


def test_named_faults_are_spread_over_the_run():
    assert_array_equal(simulate.labels(0.4, ["F1", "F4", "f2"]).argmax(axis=0), [1000, 2000, 3000])
    assert simulate.labels(0.4, []).shape == (4000, 0)


def test_a_profile_joins_steps_holds_and_repeats():
    profile = [(0.25, 0), (0.5, 100), (0.5, 300)]
    time = np.array([-1, 0.375, 0.5, 0.75, 1.375])
    assert_allclose(Condition(load=profile).at(time)[1], [0, 50, 300, 300, 300])
    assert_allclose(Condition(load=profile, period=1).at(time)[1], [0, 50, 300, 300, 50])


def test_one_compiled_program_serves_every_run(healthy, caplog):
    with jax.log_compiles():
        faults = ["F1", Fault("F4", size=np.float64(0.1), every=0.1), "f1"]
        simulate.run(0.77, "braking", faults, seed=2**32 - 1, drive=Drive(inertia=3, current_noise=0))
        simulate.run(0.1, Condition(100, 50))
        assert not caplog.records
        jax.jit(lambda x: x)(0)
        assert caplog.records


def test_trace_vmaps_over_seeds_parameters_and_sizes_and_equals_run():
    def one(seed, resistance, size):
        fault, drive = Fault("F1", 0.1, size=size), Drive(rotor_resistance=resistance)
        return simulate.trace(simulate.inputs(0.3, "dynamic", fault), seed, drive).values

    members = np.array([3, 4]), np.array([0.146, 0.2]), np.array([5.0, 40.0])
    for values, seed, resistance, size in zip(jax.jit(jax.vmap(one))(*members), *members, strict=True):
        run = simulate.run(
            0.3, "dynamic", Fault("F1", 0.1, size=size), seed, Drive(rotor_resistance=resistance)
        )
        assert_allclose(values, run.values, atol=0.2)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_trace_lowers_for_accelerators(platform):
    exported = jax.export.export(simulate.trace, platforms=[platform])(simulate.inputs(0.1))
    assert exported.out_avals[0].shape == (1000, 7)


@pytest.mark.slow
def test_a_long_run_stays_at_its_operating_point():
    values = simulate.run(300).values.astype(float)
    first, last = values[: 2 * RATE], values[-2 * RATE :]
    assert_allclose(last.std(axis=0), first.std(axis=0), rtol=0.02)
    assert_allclose(last[:, 3:].mean(axis=0), first[:, 3:].mean(axis=0), atol=1)
    assert np.std(last[:, 5] - first[:, 5]) < 3  # the line has kept its phase: only noise differs


@pytest.mark.slow
def test_float64_gives_the_same_run(healthy):
    with jax.enable_x64():
        assert_allclose(simulate.run(0.6).values, healthy.values, atol=0.2)
        assert_allclose(simulate.trace(simulate.inputs(0.6)).values, healthy.values, atol=0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate.run(0), "seconds"),
        (lambda: simulate.run(np.nan), "seconds"),
        (lambda: simulate.run(1e6), "3600"),
        (lambda: simulate.run(1, "fast"), "steady, ramp"),
        (lambda: simulate.run(1, faults="F9"), "F1, F2"),
        (lambda: simulate.run(1, faults=Fault("F1", onset=1)), "start before 1 s"),
        (lambda: simulate.run(1, seed=-1), "seed"),
        (lambda: simulate.run(1, drive=Drive(inertia=0)), "inertia"),
        (lambda: simulate.run(1, Condition(load=1500)), "cannot hold"),
        (lambda: simulate.run(1, Condition(load=[(0, 0), (0.1, -5000)])), "out of control"),
        (lambda: Fault("F4", channel="i_sa"), "a, b, c"),
        (lambda: Fault("F4", size=2), "from 0 to 1"),
        (lambda: Fault("F1", size=np.nan), "size"),
        (lambda: Fault("F1", length=0), "length"),
        (lambda: Fault("F1", every=0.001), "repeats"),
        (lambda: Fault("f1", every=0.1), "repeats"),
        (lambda: Condition(speed=400), "250"),
        (lambda: Condition(speed=[100, 200]), "pairs"),
        (lambda: Condition(load=[(1, 0), (0, 1)]), "order"),
        (lambda: Condition(load=np.inf), "finite"),
        (lambda: Condition(load="heavy"), "pairs"),
        (lambda: Condition(period=0), "period"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
