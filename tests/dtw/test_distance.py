import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxfd import dtw
from jaxfd.reference import dtw as reference

PROPERTY = settings(max_examples=25, deadline=None, derandomize=True, database=None)
# Small whole numbers sum exactly, and tie often.
A, B = (arrays("float32", n, elements=st.integers(-3, 3)) for n in (13, 47))


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 6), ({"cost": "squared"}, 12), ({"normalize": "length"}, 2), ({"normalize": "root"}, 6**0.5 / 3)],
)
def test_conventions(options, expected):
    assert dtw.distance([0, 0, 0], [2, 2, 2], **options) == pytest.approx(expected)
    assert reference.distance([0, 0, 0], [2, 2, 2], **options) == pytest.approx(expected)


@pytest.mark.parametrize("radius", [0, 1, 15])
def test_a_band_always_holds_the_diagonal(radius):
    assert dtw.distance(np.zeros(500), np.ones(500), radius=radius) == 500


@PROPERTY
@given(A, B)
def test_a_band_is_symmetric_and_agrees_with_the_path(a, b):
    path = dtw.path(a, b, radius=3)
    assert dtw.distance(a, b, radius=3) == dtw.distance(b, a, radius=3) == path.cost
    assert path.cost == reference.distance(a, b, radius=3) >= reference.distance(a, b)
    for x, y in [(a, b), (b, a)]:
        assert dtw.distance(x, y, radius=3, normalize="length") == pytest.approx(path.cost / path.length)
    np.testing.assert_array_equal(path.indices[: path.length], reference.path(a, b, radius=3))
    assert (path.indices[path.length :] == -1).all()


@PROPERTY
@given(A, st.lists(st.integers(0, 12), min_size=34, max_size=34))
def test_holding_values_for_longer_costs_nothing(a, held):
    assert dtw.distance(a, a[np.sort([*range(13), *held])]) == 0


@pytest.mark.parametrize(
    ("n", "m", "channels", "radius"), [(1, 1, 1, None), (129, 128, 2, None), (301, 410, 11, 90)]
)
def test_matches_dtaidistance(n, m, channels, radius):
    peer = pytest.importorskip("dtaidistance.dtw_ndim")
    for seed in range(3):
        a, b = noise(n, channels, seed=seed), noise(m, channels, seed=seed + 3)
        expected = peer.distance_fast(a, b, window=radius and radius + 1, use_pruning=False) ** 2
        assert dtw.distance(a, b, cost="squared", radius=radius) == pytest.approx(expected, rel=1e-5)
        assert reference.distance(a, b, cost="squared", radius=radius) == pytest.approx(expected, rel=1e-12)


def test_float64_absolute_cost_matches_dtaidistance():
    peer = pytest.importorskip("dtaidistance.dtw")
    a, b = noise(2100), noise(2300)
    with jax.enable_x64():
        got = float(dtw.distance(a, b))
    assert got == pytest.approx(
        peer.distance_fast(a, b, inner_dist="euclidean", use_pruning=False), rel=1e-12
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_any_shape_matches_the_reference(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.choice([1, 2, 3, 15, 16, 127, 128, 129, 255, 256, 300], 2)
    channels = rng.choice([1, 1, 3, 10])
    options = {
        "radius": rng.choice([None, 0, 1, 7, 126, 127]),
        "cost": str(rng.choice(["absolute", "squared"])),
    }
    xs, ys = (rng.integers(-3, 4, (rng.integers(1, 5), length, channels)) for length in (n, m))
    normalize = rng.choice([None, "length", "root"])
    with jax.enable_x64(bool(seed % 2)):
        distances = dtw.pairwise(xs, ys, normalize=normalize, **options)
        indices, length, _ = jax.device_get(dtw.path(xs[0], ys[0], **options))
        soft = float(dtw.soft_distance(xs[0], ys[0], 0.5, **options))
    np.testing.assert_allclose(
        distances, reference.pairwise(xs, ys, normalize=normalize, **options), rtol=1e-6
    )
    np.testing.assert_array_equal(indices[:length], reference.path(xs[0], ys[0], **options))
    assert soft == pytest.approx(reference.soft_distance(xs[0], ys[0], 0.5, **options), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [slice(0, 1), slice(4, 9), slice(None)])
def test_a_missing_value_gives_nan_and_no_path(bad, rows):
    a, b = noise(13).astype("float32"), noise(47).astype("float32")
    a[rows] = bad
    path = dtw.path(a, b, radius=3)
    assert np.isnan([dtw.distance(a, b, radius=3), dtw.distance(b, a, radius=3), path.cost]).all()
    assert path.length == 0
    assert (path.indices == -1).all()


def test_a_cost_that_overflows_still_has_a_path():
    path = dtw.path(np.full(13, 1e38, "float32"), np.full(47, -1e38, "float32"), radius=3)
    assert path.cost == np.inf
    np.testing.assert_array_equal(np.asarray(path.indices)[[0, int(path.length) - 1]], [[0, 0], [12, 46]])


def test_the_gradient_follows_the_path():
    a, b = noise(13), noise(47)
    i, j = reference.path(a, b, cost="squared").T
    slope = 2 * (a[i] - b[j]) / len(i)
    got = jax.jit(jax.grad(lambda a, b: dtw.distance(a, b, cost="squared", normalize="length"), (0, 1)))(a, b)
    chex.assert_trees_all_close(got, (np.bincount(i, slope), np.bincount(j, -slope)), atol=1e-6)


def test_equal_series_have_no_gradient():
    a = noise(5)
    assert not jax.jit(jax.grad(lambda x: dtw.distance(x, a, normalize="root")))(a).any()


def test_inside_jit_on_constants_and_one_array_twice():
    a, b = noise(13), noise(47)
    got = jax.jit(lambda x: (dtw.distance(a, b), dtw.distance(x, x), dtw.path(x[:1], x[:1]).length))(a)
    np.testing.assert_allclose(got, [reference.distance(a, b), 0, 1], rtol=1e-6)


def test_memory_is_linear():
    series = jax.ShapeDtypeStruct((100_000,), "float32")
    compiled = jax.jit(lambda a, b: dtw.distance(a, b, normalize="length")).lower(series, series).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * series.size


@pytest.mark.parametrize(
    ("function", "shapes", "options", "message"),
    [
        (dtw.distance, [(0,), (5,)], {}, "non-empty"),
        (dtw.path, [(5,), (0,)], {}, "non-empty"),
        (dtw.distance, [(), (5,)], {}, r"\(time\) or"),
        (dtw.pairwise, [(5,), (5,)], {}, r"\(series, time\) or"),
        (dtw.distance, [(7, 50), (7, 60)], {}, "transpose"),
        (dtw.distance, [(5,), (5,)], {"cost": "euclidean"}, "cost must be"),
        (dtw.distance, [(5,), (5,)], {"radius": -1}, "radius must be"),
        (dtw.distance, [(5,), (5,)], {"radius": 0.1}, "radius must be"),
        (dtw.distance, [(5,), (5,)], {"normalize": True}, "normalize must be"),
        (dtw.soft_distance, [(5,), (5,)], {"gamma": 0}, "gamma must be"),
        (dtw.distance, [(2**27,), (5,)], {}, "may hold"),
        (dtw.distance, [(10**7,), (10**7,)], {}, "may compare"),
        (dtw.pairwise, [(10**4, 1000), (10**4, 1000)], {}, "may compare"),
        (dtw.pairwise, [(10**5, 2), (10**5, 2)], {}, "may return"),
        (dtw.path, [(30_000,), (30_000,)], {}, "may keep"),
        (jax.grad(dtw.soft_distance), [(9_000,), (9_000,)], {}, "may keep"),
    ],
)
def test_bad_input_is_refused(function, shapes, options, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(lambda: function(*map(jnp.zeros, shapes), **options))


def test_complex_series_are_refused():
    with pytest.raises(ValueError, match="real series"):
        dtw.distance(np.ones(3, complex), np.ones(3))
