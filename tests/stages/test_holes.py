import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfd.calibration import calibrate
from jaxfd.reference import cfan as reference
from jaxfd.stages.holes import reach

LIMITS = jax.device_put(calibrate(np.random.default_rng(0).chisquare(2, (5000, 2)), 0.01))
ROWS, BLOCK = 4500, 300
whole, step = jax.jit(LIMITS.__call__), jax.jit(LIMITS.step)


def holed(seed):
    """Raised statistics, so that the longest window that counts sets the score."""
    rng = np.random.default_rng(seed)
    x = 1.5 * rng.chisquare(2, (ROWS, 2)).astype(np.float32)
    for start in rng.integers(ROWS, size=[5, 40, 120][seed % 3]):
        x[start : start + rng.choice([1, 2, 33, 100, 400], p=[0.3, 0.2, 0.35, 0.13, 0.02])] = np.nan
    return x


@pytest.mark.parametrize("seed", range(9))
def test_any_holes_in_any_blocks_give_the_reference(seed):
    x, rng = holed(seed), np.random.default_rng(seed)
    expected = reference.limits(LIMITS, x.astype(float))
    np.testing.assert_allclose(whole(x), expected, atol=1e-4)
    carry, at = LIMITS.init(jnp.asarray(x)), 0
    while at < ROWS:
        count = min(rng.choice([1, 1, 7, BLOCK]), ROWS - at)
        padded = np.vstack([x[at : at + count], np.full((BLOCK - count, 2), 99, np.float32)])
        carry, scores = step(carry, padded[:1]) if count == 1 else step(carry, padded, count)
        np.testing.assert_allclose(scores[:count], expected[at : at + count], atol=1e-4)
        at += count


@pytest.mark.parametrize("seed", range(3))
def test_no_score_depends_on_rows_out_of_reach(seed):
    x = holed(seed)
    cut = np.where(np.arange(ROWS)[:, None] < 500, np.nan, x)
    later = slice(500 + reach(LIMITS.memory), None)
    np.testing.assert_allclose(whole(cut)[later], whole(x)[later], atol=1e-5)


@pytest.mark.parametrize(("hole", "bridged"), [(384, True), (385, False)])
def test_only_a_long_hole_restarts_the_windows(hole, bridged):
    x = np.full((ROWS, 2), 3, np.float32)
    x[1000 : 1000 + hole] = np.nan
    scores = np.asarray(whole(x))[:, 0]
    assert scores[0] < 1 < scores[999]
    assert scores[1000 + hole] == pytest.approx(scores[999 if bridged else 0])
