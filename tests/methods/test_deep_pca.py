import numpy as np
import pytest
from scipy import signal

import jaxfd
from jaxfd import detectability, rows
from jaxfd.reference import detector as reference
from tests.signals import fitted, machine


def rate(model, x):
    return np.mean(reference.score(model, x) > 1)


def test_published_missed_detection_rates(data_dir):
    """Russell, Chiang and Braatz (2000), Table 4: each limit is the tenth highest value on `d00_te`."""
    folder = data_dir / "tennessee-eastman"
    model = jaxfd.fit(np.loadtxt(folder / "d00.dat.gz").T, "pca", components=11)
    healthy, *faulty = (
        detectability.statistics(model, np.loadtxt(folder / f"d{k:02}_te.dat.gz")).values for k in range(22)
    )
    missed = [(values[160:] <= np.sort(healthy, axis=0)[-10]).mean(axis=0) for values in faulty]
    published = np.loadtxt(folder / "published-pca.csv", delimiter=",", skiprows=1)[:, 1:]
    np.testing.assert_allclose(missed, published, atol=0.03)


@pytest.mark.parametrize("loads", [(1, 2), (2, 1)])
@pytest.mark.parametrize("adapting", [False, True])
def test_limits_cover_every_load_up_to_the_heaviest(loads, adapting):
    first, second = (machine(6000, seed, load) for seed, load in enumerate(loads))
    model = jaxfd.fit(first if adapting else [first, second], "deep-pca")
    model = jaxfd.adapt(model, second) if adapting else model
    assert max(rate(model, machine(20_000, 5, load)) for load in (1, 1.5, 2)) < 0.015
    assert rate(model, machine(4000, 6, load=2) + np.eye(4)[0]) > 0.9


def test_the_rate_holds_on_a_slow_signal():
    rng = np.random.default_rng(0)
    runs = signal.lfilter([0.2], [1, -0.98], rng.normal(size=(10, 3500, 4)), axis=1)[:, 500:]
    assert np.mean([rate(jaxfd.fit(x[:600], "deep-pca"), x[600:]) for x in runs]) < 0.02


def test_long_runs_give_a_bounded_sample_but_all_their_moments(monkeypatch):
    monkeypatch.setattr(rows, "SAMPLE_ROWS", 4000)
    x = machine(50_000)
    model = jaxfd.fit(x, "deep-pca", far=0.1)
    scale, stage, _ = model.pipeline.stages
    np.testing.assert_allclose(np.cov(np.asarray(stage.whiten / scale.spread) @ x.T), np.eye(4), atol=1e-4)
    assert 0.03 < rate(model, machine(20_000, seed=1)) < 0.15


def test_options_shape_the_tree():
    assert fitted("pca").pipeline.stages[1].names == ("T2", "SPE")
    assert fitted("pca").memory == 0
    model = jaxfd.fit(machine(500), "deep-pca", order=0, contribution=0.2, window=10)
    assert model.pipeline.stages[1].names == ("T2", "SPE")
    assert np.count_nonzero(model.pipeline.stages[1].weights, axis=1).tolist() == [1, 3]
    assert model.memory == 7


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        ("pca", "components", 5),
        ("pca", "contribution", 85),
        ("deep-pca", "contribution", "half"),
        ("deep-pca", "order", 11),
        ("deep-pca", "window", 0),
        ("fnr", "octaves", 1),
        ("fnr", "sigmas", -1),
        ("fnr", "denoise", "yes"),
    ],
)
def test_bad_options_are_named(method, option, value):
    with pytest.raises(ValueError, match=option):
        jaxfd.fit(machine(500), method, **{option: value})
