from unittest import mock

import jax
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import jaxfd
from jaxfd.flows.printed import PrintedCycleFlow
from jaxfd.flows.variational import LATENT, Variational
from jaxfd.methods import reconstruction
from jaxfd.methods.vae import Vae
from jaxfd.reference import detector as reference
from jaxfd.reference.cfan import couplings, perceptron
from tests.signals import adapted, fit, fitted, machine

both = pytest.mark.parametrize("method", ["cfan-paper", "vae"])


def drawn(objective):
    """Weights with no zeros among them, and rows of input and target."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(objective.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: 0.1 * rng.standard_normal(leaf.shape, np.float32), shapes)
    return params, rng.standard_normal((16, 2 * objective.features), np.float32)


def test_the_adversarial_losses_are_the_printed_equations():
    objective = PrintedCycleFlow(3)
    params, rows = drawn(objective)
    x, e = np.split(rows, 2, axis=1)
    forward = couplings(params["flow"]["params"]["networks"]["layers"], x, x[:, :0], expit)[0]
    reverse = np.asarray(
        jax.jit(objective.flow.apply, static_argnames="method")(params["flow"], e, method="inverse")[0]
    )

    def d(which, rows):
        layers = params["discriminators"]["params"]["layers"]
        return expit(perceptron([(kernel[which], bias[which]) for kernel, bias in layers], rows))

    losses = jax.jit(objective.loss)(params, rows, rows[:, :0])[1]
    eqs_32_34 = np.mean(np.log(1 - d(0, forward)) + np.log(1 - d(1, reverse)))
    eqs_33_35 = np.mean((d(0, e) - 1) ** 2 + d(0, forward) ** 2 + (d(1, x) - 1) ** 2 + d(1, reverse) ** 2)
    assert losses["adversarial"] == pytest.approx(eqs_32_34, rel=1e-5)
    assert losses["discriminators"] == pytest.approx(eqs_33_35, rel=1e-5)


def test_the_variational_loss_is_the_negative_evidence_bound():
    objective = Variational(3, beta=0.5)
    (encoder, decoder), rows = drawn(objective)
    noise = np.random.default_rng(1).standard_normal((len(rows), LATENT), np.float32)
    mean, log_variance = np.split(perceptron(encoder, rows[:, :3]), 2, axis=1)
    sigma = np.exp(log_variance / 2)
    error = np.sum((perceptron(decoder, mean + sigma * noise) - rows[:, 3:]) ** 2, axis=1)
    divergence = np.sum((sigma**2 + mean**2 - 1) / 2 - np.log(sigma), axis=1)
    total = jax.jit(objective.loss)((encoder, decoder), rows, noise)[0]
    assert total == pytest.approx(np.mean(error + 0.5 * divergence), rel=1e-5)


@both
def test_adapting_federates_a_second_network_with_the_first(method):
    old, new = adapted(method).pipeline.stages[1].stages
    first, second = new.stages[0].networks
    jax.tree.map(np.testing.assert_array_equal, (first,), fitted(method).pipeline.stages[1].networks)
    assert len(old.stages[0].networks) == 1
    assert not np.array_equal(jax.tree.leaves(first)[0], jax.tree.leaves(second)[0])
    for load in (1, 1.6):
        assert np.mean(reference.score(adapted(method), machine(6000, seed=9, load=load)) > 1) <= 0.015


def test_the_federated_vae_learns_what_the_first_leaves():
    model, x = adapted("vae"), machine(2000, seed=9, load=1.6)
    scaled = reference.run(model.pipeline.stages[0], x - np.asarray(model.centre))
    alone, federated = (reference.run(part.stages[0], scaled) for part in model.pipeline.stages[1].stages)
    assert np.mean(federated**2) < 0.5 * np.mean(alone**2)


@both
def test_the_rate_holds_on_fresh_autocorrelated_rows(method):
    x = lfilter([1], [1, -0.95], np.random.default_rng(0).normal(size=(33_000, 4)), axis=0)
    assert jaxfd.detect(fit(x[:3000], method, far=0.02), x[3000:]).alarm.mean() <= 0.03


@pytest.mark.slow
@both
def test_divergence_is_an_error(method):
    with pytest.raises(FloatingPointError, match="lower the learning rate from 10"):
        fit(machine(500), method, rate=10.0)


def test_training_that_goes_astray_warns():
    with pytest.warns(RuntimeWarning, match=r"from 2 to 40; the checkpoint with an error of 0\.5 is kept"):
        Vae()._check(np.array([2, 0.5, 40]), np.ones(100))


@pytest.mark.slow
@both
def test_one_channel_and_the_fewest_rows(method):
    x = machine(2032)[:, 3]
    result = jaxfd.detect(fit(x[:32], method), x[32:])
    assert result.valid.all()
    assert result.alarm.mean() < 0.1


@pytest.mark.parametrize("options", [{"steps": 0}, {"batch": 1.5}, {"rate": "fast"}, {"beta": np.nan}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        jaxfd.fit(machine(100), "vae", **options)


@pytest.mark.slow
def test_the_papers_experiments_run(tmp_path):
    from examples.first_paper.__main__ import main

    main(["--quick", "-o", str(tmp_path)])
    tables = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert tables.count("| `federated vae` |") == 14
    assert "nan" not in tables
    assert len(list(tmp_path.glob("*.png"))) == 5


def test_limits_come_from_the_held_out_third_alone():
    with mock.patch.object(reconstruction, "calibrate", wraps=reconstruction.calibrate) as calibrate:
        fit(machine(6000), "vae")
    assert np.isfinite(calibrate.call_args.args[0]).sum() == 2000
