import jax
import numpy as np
import pytest
from scipy import stats

from jaxfd import flows
from jaxfd.reference.cfan import couplings, perceptron


def test_the_loss_is_the_likelihood_and_the_least_squares_terms():
    objective = flows.CycleFlow(flows.CouplingFlow(2, context=1, couplings=2, hidden=(4,)), (4,), weight=0.3)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(objective.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: 0.3 * rng.standard_normal(leaf.shape, np.float32), shapes)
    weights = params["flow"]["params"]["networks"]["layers"]
    x, context, drawn = np.split(rng.standard_normal((16, 5), np.float32), [2, 3], axis=1)
    (z, log_det), (noise, _) = (couplings(weights, rows, context) for rows in (x, drawn))

    def d(which, rows):
        layers = params["discriminators"]["params"]["layers"]
        return perceptron(
            [(kernel[which], bias[which]) for kernel, bias in layers], np.hstack([rows, context])
        )

    expected = {
        "likelihood": -np.mean(stats.norm.logpdf(z).sum(axis=1) + log_det),
        "adversarial": np.mean((d(0, z) - 1) ** 2 + (d(1, drawn) - 1) ** 2),
        "discriminators": np.mean(
            (d(0, noise) - 1) ** 2 + d(0, z) ** 2 + (d(1, x) - 1) ** 2 + d(1, drawn) ** 2
        ),
    }
    total, losses = jax.jit(objective.loss)(params, np.hstack([x, context]), noise)
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, rel=1e-4)
    assert total == pytest.approx(sum(expected.values()) - 0.7 * expected["adversarial"], rel=1e-4)
