import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxfd
from jaxfd import blocks, detectability
from jaxfd.reference import detector as reference
from tests.signals import adapted, fitted, machine


def rate(model, x):
    score = reference.score(model, x)
    return np.mean(score[~np.isnan(score)] > 1)


def test_incipient_faults_of_the_drive(data_dir):
    healthy, *faulty = (
        np.loadtxt(data_dir / "drive" / f"steady_{name}.csv", delimiter=",", skiprows=1, usecols=range(1, 5))
        for name in ("healthy", "gain", "bearing", "inverter")
    )
    detected = {}
    for method in ("deep-pca", "fnr"):
        model = jaxfd.fit(healthy[:20_000], method)
        detected[method] = np.mean([reference.score(model, x)[5000:] > 1 for x in faulty])
        assert rate(model, healthy[20_000:]) <= 0.02
    assert detected["fnr"] >= max(0.85, 2 * detected["deep-pca"])


def test_enhancement_finds_a_tone_that_the_plain_signal_hides():
    x = machine(8000, seed=3)
    x[:, :3] += 0.4 * np.sin(0.7 * np.arange(len(x))[:, None] + 2 * np.pi / 3 * np.arange(3))
    assert rate(fitted("fnr"), x) > 0.9
    assert rate(fitted("deep-pca"), x) < 0.1


def test_adapting_extends_the_trend():
    before, after = (
        np.array(chain.stages[1].trend) for chain in detectability.conditions(adapted("fnr").pipeline)
    )
    assert (after >= before).all()
    assert after.max() == pytest.approx(1.6 * before.max(), rel=0.05)
    between = machine(8000, seed=3, load=1.3)
    assert rate(fitted("fnr"), between) > 0.9
    again = jaxfd.adapt(adapted("fnr"), machine(2000, seed=4, load=2))
    assert max(rate(again, machine(8000, 3, load)) for load in (1, 1.3, 2)) < 0.02


@pytest.mark.parametrize(
    ("rows", "denoise"),
    [(100, False), (400, False), (1500, False), pytest.param(1500, True, marks=pytest.mark.slow)],
)
def test_the_edge_follows_the_length(rows, denoise):
    model = jaxfd.fit(machine(rows), "fnr", denoise=denoise)
    assert model.delay <= max(24, rows / 8)
    assert rate(model, machine(8000, seed=3)) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(("period", "octaves"), [(10, 4), (100, 7), (300, 8)])
def test_the_bank_reaches_past_the_fundamental(period, octaves):
    x = np.sin(2 * np.pi * np.arange(25_000) / period) + 0.1 * np.random.default_rng(0).normal(size=25_000)
    assert jaxfd.fit(x, "fnr").notes["octaves"] == octaves


def test_runs_shorter_than_the_filters():
    with pytest.raises(ValueError, match="loses 48 rows of each unbroken run"):
        jaxfd.fit(np.split(machine(400), 10), "fnr")
    with pytest.raises(ValueError, match="give longer runs"):
        jaxfd.adapt(fitted("fnr"), machine(300))


@pytest.mark.slow
def test_working_memory_does_not_grow_with_the_recording():
    pipeline = fitted("fnr").pipeline
    shapes = (jax.ShapeDtypeStruct((count, 1024, 4), "float32") for count in (100, 1000))
    short, long = (
        blocks.compiled_sweep(False).lower(pipeline, x, 0).compile().memory_analysis() for x in shapes
    )
    assert long.temp_size_in_bytes <= 1.05 * short.temp_size_in_bytes


@pytest.mark.slow
def test_the_example_runs(tmp_path):
    command = [sys.executable, "-m", "examples.second_paper", "--quick", "-o", tmp_path]
    assert "| f3 |" in subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert len(list(tmp_path.glob("*.png"))) == 5


def test_the_trend_is_the_mean_magnitude_plus_so_many_deviations():
    x = machine(1500)
    model = jaxfd.fit(x, "fnr", octaves=3, sigmas=2)
    scale, enhance = model.pipeline.stages[:2]
    scaled = (x - np.asarray(model.centre)) / np.asarray(scale.spread)
    expected = [w.mean(axis=2) + 2 * w.std(axis=2) for w in enhance.magnitudes(scaled.T)]
    np.testing.assert_allclose(enhance.trend, expected, rtol=1e-3)
