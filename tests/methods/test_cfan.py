import jax
import numpy as np
import pytest

import jaxfd
from benchmarks import cases, quality
from jaxfd import Recording
from jaxfd.methods import cfan
from jaxfd.stages import Flow
from tests.signals import adapted, fit, fitted, machine


def has_flow(model):
    return any(isinstance(stage, Flow) for stage in model.pipeline.stages)


def test_couplings_are_kept_only_where_they_help():
    assert has_flow(fitted("cfan"))
    assert not has_flow(fit(np.random.default_rng(0).normal(size=(3000, 4)), "cfan"))


def test_a_second_fit_of_another_length_compiles_nothing(caplog):
    fitted("cfan")
    with jax.log_compiles():
        assert has_flow(fit(machine(7001, seed=3), "cfan"))
    assert "Compiling" not in caplog.text


def test_the_seed_decides_the_model():
    same, other = (fit(machine(6000), "cfan", seed=seed).notes["validation"] for seed in (0, 1))
    np.testing.assert_array_equal(same, fitted("cfan").notes["validation"])
    assert not np.array_equal(same, other)


@pytest.mark.parametrize("method", ["cfan", "linear"])
def test_adapting_covers_the_new_condition_and_still_detects(method):
    x = machine(4000, seed=2, load=1.6)
    assert jaxfd.detect(fitted(method), x).alarm.mean() > 0.5
    x[2000:2020, 0] += 3
    for model in (adapted(method), jaxfd.adapt(adapted(method), machine(300, seed=3, load=0.5))):
        alarm = jaxfd.detect(model, x).alarm
        assert alarm[:2000].mean() < 0.03
        assert alarm[2000:2020].mean() > 0.9


def test_a_model_holds_no_rows():
    sizes = [
        sum(leaf.size for leaf in jax.tree.leaves(fit(machine(n), "linear", lags=8)))
        for n in (20_000, 40_000)
    ]
    assert sizes[0] == sizes[1] < 3000


def test_rows_labelled_faulty_are_not_learnt():
    x, labels = machine(3000), np.arange(3000) // 100 == 7
    x[labels, 3] += 30
    assert jaxfd.detect(fit(Recording(x, labels=labels), "linear"), x).alarm[labels].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cflan"}, "unknown method 'cflan': choose from cfan, linear"),
        ({"far": 1}, "0.01 for 1%"),
        ({"lag": 3}, "no option 'lag': it takes lags"),
        ({"lags": -1}, "lags must be a whole number"),
        ({"hidden": (10**6,)}, "from 1 to 2048"),
        ({"hidden": 32}, "layer sizes"),
        ({"rate": "fast"}, "rate must be a number"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jaxfd.fit(machine(100), **options)


@pytest.mark.slow
def test_a_diverged_fit_gives_no_model():
    with pytest.raises(FloatingPointError, match="diverged"):
        fit(machine(3000), "cfan", rate=1e6)


@pytest.mark.slow
def test_the_flow_finds_bursts_that_the_linear_start_misses():
    flow, linear = (quality.measure(cases.CASES["varying noise"], method) for method in ("cfan", "linear"))
    assert flow["fdr"]["bursts"] >= linear["fdr"]["bursts"] + 0.2
    assert flow["far"] <= 0.015


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize("name", [name for name, case in cases.CASES.items() if case.goal])
def test_the_defaults_reach_the_goal(name):
    result = quality.measure(cases.CASES[name], "cfan")
    assert result["met"], result


def test_the_context_is_whitened():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 3)) @ [[1, 10, 0], [0, 5, 0.1], [0, 0, 0.1]] + 7
    mean, whiten = cfan._whitening(features.T)
    context = (features - mean) @ whiten.T
    np.testing.assert_allclose(context.T @ context / len(context), np.eye(3), atol=0.02)


def test_the_gain_is_in_nats_per_row_and_channel():
    notes = fitted("cfan").notes
    curve = np.asarray(notes["validation"])
    assert 4 * notes["flow gain"] == pytest.approx(curve[0] - np.nanmin(curve), rel=1e-4)


def test_no_limit_lies_under_the_least_rise():
    # With this many channels, the longest window alone could see a rise of 3%.
    model = jaxfd.fit(np.random.default_rng(0).normal(size=(20_000, 16)), "linear", lags=0)
    assert model.pipeline.stages[-1].limits[:, 0].min() == pytest.approx(1.07, abs=0.005)


def test_scattered_missing_rows_in_fitting_keep_the_long_windows():
    x = machine(20_000)
    x[np.random.default_rng(0).random(len(x)) < 0.003, 1] = np.nan
    model = fit(x, "linear")
    assert model.pipeline.stages[-1].windows[-1] == 2048
    assert jaxfd.detect(model, machine(20_000, seed=1)).alarm.mean() < 0.02
