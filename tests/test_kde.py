import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax.sharding import Mesh, PartitionSpec
from scipy import optimize, special, stats

from jaxfd import kde
from jaxfd.reference import kde as reference

# The short sample is sorted. The long one goes through the histograms and more than one block.
SHORT, LONG = 250, 40_001
HUGE = 9 * 30_000  # With a bandwidth given, the search starts from a guess, made from every ninth value.
EPS = np.finfo("float32").eps
KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "chi-squared": lambda rng, n: rng.chisquare(1, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "pareto": lambda rng, n: rng.pareto(0.3, n),
    "outlier": lambda rng, n: np.append(rng.normal(size=n - 2), [1e30, -1e30]),
    "missing": lambda rng, n: np.append(rng.normal(size=n - 30), [np.nan, np.inf, -np.inf] * 10),
    "coarse": lambda rng, n: rng.normal(size=n).round(),
    "mostly tied": lambda rng, n: np.append(rng.normal(0, 0.3, n - 1).round(), 1e30),
    "offset": lambda rng, n: 1300 + 0.05 * rng.normal(size=n),
    "tiny": lambda rng, n: 1e-25 * rng.normal(size=n),
    "two modes": lambda rng, n: rng.normal(size=n) + 50 * (rng.random(n) < 0.03),
}


def draw(kind, n, seed=0):
    return KINDS[kind](np.random.default_rng(seed), n).astype("float32")


def assert_is_the_quantile(limit, sample, q, h):
    """To rounding, in position or in probability. Only the second means anything where the CDF is flat."""
    slack = 1e-4 * h + 2 * EPS * abs(limit)
    side, tail = (-1, 1 - q) if q > 0.5 else (1, q)
    below, above = reference.cdf(side * sample, [side * limit - slack, side * limit + slack], h)
    assert below <= tail * (1 + 1e-5)
    assert above >= tail * (1 - 1e-5)


@pytest.mark.parametrize("n", [SHORT, LONG])
@pytest.mark.parametrize("kind", KINDS)
def test_quantile_and_bandwidth_match_the_reference(kind, n):
    sample = draw(kind, n)
    h = reference.silverman(sample)
    assert float(kde.silverman(sample)) == pytest.approx(h, rel=1e-5, abs=0)
    for q in [1e-9, 0.02, 0.5, 0.98, 0.999, 1 - 1e-9]:
        assert_is_the_quantile(float(kde.quantile(sample, q)), sample, q, h)


def every_ninth(sample, value):
    return np.where(np.arange(len(sample)) % 9, sample, np.float32(value))


@pytest.mark.parametrize(
    ("kind", "arrange"),
    [
        ("chi-squared", np.copy),
        ("missing", np.copy),
        ("mostly tied", np.copy),
        ("cauchy", np.sort),
        ("normal", lambda sample: every_ninth(sample, 1.7)),
        ("normal", lambda sample: every_ninth(sample, 1e30)),
        ("normal", lambda sample: every_ninth(sample, np.nan)),
    ],
)
def test_a_good_or_bad_guess_leads_to_the_quantile(kind, arrange):
    sample = arrange(draw(kind, HUGE))
    for q, h in [(1e-9, 0.1), (0.02, 0.1), (0.5, 1.0), (0.98, 0.06), (0.98, 1e-4)]:
        assert_is_the_quantile(float(kde.quantile(sample, q, h)), sample, q, h)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(arrays("int32", SHORT, elements=st.integers(-(2**20), 2**20)), st.floats(1e-6, 1 - 1e-6))
def test_quantile_inverts_the_cdf_of_any_sample(counts, q):
    sample = counts.astype("float32")
    limit, h = float(kde.quantile(sample, q)), float(kde.silverman(sample))
    assert_is_the_quantile(limit, sample, q, h)


def test_density_and_cdf_match_scipy():
    x = np.linspace(-6, 9, 400)
    for kind in ["normal", "chi-squared", "coarse"]:
        sample = draw(kind, SHORT)
        peer = stats.gaussian_kde(sample.astype(float), reference.silverman(sample) / sample.std(ddof=1))
        below = [peer.integrate_box_1d(-np.inf, point) for point in x]
        for module in (kde, reference):
            np.testing.assert_allclose(module.density(sample, x), peer(x), rtol=1e-3, atol=1e-20)
            np.testing.assert_allclose(module.cdf(sample, x), below, rtol=1e-3, atol=1e-12)


def test_float64_matches_scipy():
    sample = np.random.default_rng(0).uniform(size=5001)  # Its σ is below IQR / 1.349, as SciPy's rule takes.
    peer = stats.gaussian_kde(sample, "silverman")
    expected = optimize.brentq(lambda x: peer.integrate_box_1d(-np.inf, x) - 0.98, 0, 2, xtol=1e-15)
    with jax.enable_x64():
        assert float(kde.quantile(sample, 0.98)) == pytest.approx(expected, rel=1e-12)
    assert reference.quantile(sample, 0.98) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_float64_sample_is_exact_to_rounding(kind):
    sample = KINDS[kind](np.random.default_rng(0), LONG)
    h = reference.silverman(sample)
    for q in [1e-9, 0.02, 0.5, 0.98]:
        with jax.enable_x64():
            limit = float(kde.quantile(sample, q))
        slack = 1e-13 * h + 1e-15 * abs(limit)
        below, above = reference.cdf(sample, [limit - slack, limit + slack], h)
        assert below <= q * (1 + 1e-13)
        assert above >= q * (1 - 1e-13)


def test_a_limit_in_a_gap_stays_by_the_values_below_it():
    sample = np.append(draw("normal", SHORT - 5), np.full(5, 1e30, "float32"))
    assert 2 < kde.quantile(sample, 0.98) < 7
    assert 2 < reference.quantile(sample, 0.98) < 7
    assert 3 < kde.quantile(every_ninth(draw("normal", HUGE), 50), 8 / 9, 0.5) < 9


@pytest.mark.parametrize("value", [0.0, 1300.0, -1e30])
def test_a_constant_sample_is_finite(value):
    sample = np.full(SHORT, value, "float32")
    assert value < float(kde.quantile(sample, 0.98)) == pytest.approx(value)
    assert np.isfinite(kde.density(sample, np.full(400, value))).all()


@pytest.mark.parametrize("n", [SHORT, LONG])
def test_a_sample_of_nothing_but_nan_gives_nan(n):
    assert np.isnan(kde.quantile(np.full(n, np.nan, "float32"), 0.98))


def test_one_value_gives_the_normal_quantile():
    assert kde.quantile([3], 0.98, bandwidth=2) == pytest.approx(3 + 2 * special.ndtri(0.98))


def test_levels_broadcast_against_a_sharded_batch():
    count, q = 2 * jax.device_count(), np.array([[0.1], [0.98]])
    samples = np.stack([draw("cauchy", 5001, seed) for seed in range(count)], axis=1)
    mesh, split = Mesh(np.array(jax.devices()), ("batch",)), PartitionSpec(None, "batch")
    limits = jax.shard_map(lambda x: kde.quantile(x, q, axis=0), mesh=mesh, in_specs=split, out_specs=split)
    expected = [[reference.quantile(sample, level) for sample in samples.T] for level in q[:, 0]]
    np.testing.assert_allclose(jax.jit(limits)(samples), expected, rtol=1e-4)


def test_gradients_match_finite_differences():
    gradient = jax.jit(jax.grad(kde.quantile, (0, 1)))
    for kind in ["chi-squared", "missing", "outlier"]:
        sample = draw(kind, 70).astype(float)
        by_sample, by_level = gradient(sample, 0.9)
        for step, level in np.random.default_rng(0).normal(size=(3, 2, 70)) * 1e-6:
            ahead, behind = (reference.quantile(sample + s * step, 0.9 + s * level[0]) for s in (1, -1))
            assert by_sample @ step + by_level * level[0] == pytest.approx((ahead - behind) / 2, rel=1e-3)
    assert np.isfinite(gradient(np.zeros(70), 0.9)[0]).all()


def test_the_density_is_the_slope_of_the_cdf():
    sample = draw("missing", SHORT)
    slope = jax.jit(jax.grad(lambda x: kde.cdf(sample, x, 0.3)))(0.5)
    assert slope == pytest.approx(reference.density(sample, 0.5, 0.3), rel=1e-5)


def test_memory_does_not_grow_with_points_times_values():
    sample, x = (jax.ShapeDtypeStruct((n,), "float32") for n in (10**6, 10**4))
    compiled = jax.jit(lambda sample, x: kde.density(sample, x, 0.1)).lower(sample, x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < (
        2**25 if jax.default_backend() == "cpu" else 2**30
    )


def test_the_accelerator_formulation(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    sample = draw("missing", 5000)
    assert kde.quantile(sample, 0.98) == pytest.approx(reference.quantile(sample, 0.98), rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kde.quantile([], 0.5), "values along axis"),
        (lambda: kde.silverman(1.0), "values along axis"),
        (lambda: kde.silverman(np.ones(3), axis=1), "values along axis"),
        (lambda: kde.silverman(np.ones(3, complex)), "real sample"),
        (lambda: kde.quantile(np.ones(3), 98), "probability"),
        (lambda: kde.quantile(np.ones(3), 1.0), "probability"),
        (lambda: kde.quantile(np.ones(3), np.nan), "probability"),
        (lambda: kde.cdf(np.ones(3), 0.0, bandwidth=0), "positive"),
        (lambda: kde.cdf(np.ones(3), 0.0, bandwidth="scott"), "positive"),
        (lambda: kde.cdf(np.ones((3, 9)), np.ones(5)), "broadcast"),
        (lambda: kde.cdf(jnp.ones(10**6), jnp.ones(10**6)), "fewer points"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call)
