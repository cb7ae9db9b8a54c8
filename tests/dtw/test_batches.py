import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfd import dtw
from jaxfd.reference import dtw as reference


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize(
    ("xs", "ys", "options"),
    [
        (noise(2, 130), noise(131, 140), {}),
        (noise(5, 30, 2), noise(3, 21, 2), {"radius": 2, "cost": "squared", "normalize": "root"}),
        (noise(2, 90, 2), noise(30, 81, 2), {"radius": 31}),
        # More pairs side by side than a chunk has values.
        (noise(1, 8), noise(130, 8), {}),
        (noise(1, 60, 2), noise(1000, 60, 2), {"radius": 5}),
        (noise(300, 4), noise(1, 6), {"normalize": "length"}),
    ],
)
def test_pairwise_matches_the_reference(xs, ys, options):
    np.testing.assert_allclose(
        dtw.pairwise(xs, ys, **options), reference.pairwise(xs, ys, **options), rtol=1e-5
    )


@pytest.mark.parametrize("count", [4, 5])
def test_one_set_against_itself_and_a_nan_stays_with_its_series(count):
    xs = noise(count, 20)
    expected = reference.pairwise(xs, xs)
    xs[1, 7] = expected[1] = expected[:, 1] = np.nan
    np.testing.assert_allclose(dtw.pairwise(xs), expected, rtol=1e-5)


@pytest.mark.parametrize("others", [None, 3])
def test_cores_share_the_rows_and_keep_float64(others, monkeypatch):
    monkeypatch.setattr("jaxfd.dtw._api.cores", lambda: 2)
    monkeypatch.setattr("jaxfd.dtw._api._THREADED_CELLS", 1)
    xs, ys = noise(5, 12), others and noise(others, 11)
    with jax.enable_x64():
        got = dtw.pairwise(xs, ys)
    np.testing.assert_allclose(got, reference.pairwise(xs, xs if ys is None else ys), rtol=1e-13)


def test_pairwise_memory_follows_the_input():
    xs = jax.ShapeDtypeStruct((500, 1000), "float32")
    compiled = jax.jit(dtw.pairwise).lower(xs, xs).compile()
    assert (
        compiled.memory_analysis().temp_size_in_bytes
        < (50 if jax.default_backend() == "cpu" else 2000) * xs.size
    )


def test_nested_vmap():
    xs, ys = noise(3, 20), noise(4, 17)
    got = jax.jit(jax.vmap(jax.vmap(dtw.distance, (None, 0)), (0, None)))(xs, ys)
    np.testing.assert_allclose(got, reference.pairwise(xs, ys), rtol=1e-5)


def test_the_gradient_of_pairwise_sums_over_the_paths():
    xs, ys = noise(2, 9), noise(3, 7)
    expected = np.zeros_like(xs)
    for a, slope in zip(xs, expected, strict=True):
        for b in ys:
            i, j = reference.path(a, b, cost="squared").T
            np.add.at(slope, i, 2 * (a[i] - b[j]))
    got = jax.jit(jax.grad(lambda xs: dtw.pairwise(xs, ys, cost="squared").sum()))(xs)
    np.testing.assert_allclose(got, expected, atol=1e-5)


def everything(xs, ys):
    def one(a):
        return dtw.path(a, ys[0]).cost, jax.value_and_grad(dtw.soft_distance)(a, ys[0])[0]

    return dtw.pairwise(xs, ys), *jax.vmap(one)(xs)


def assert_everything(got, xs, ys):
    distances = reference.pairwise(xs, ys)
    expected = distances, distances[:, 0], [reference.soft_distance(a, ys[0]) for a in xs]
    for result, wanted in zip(got, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4)


def test_sharded_over_devices():
    xs, ys = noise(2 * jax.device_count(), 20), noise(9, 17)
    mesh, split = Mesh(np.array(jax.devices()), ("batch",)), PartitionSpec("batch")
    sharded = jax.shard_map(everything, mesh=mesh, in_specs=(split, PartitionSpec()), out_specs=split)
    assert_everything(jax.jit(sharded)(xs, ys), xs, ys)


def test_input_that_is_already_sharded():
    xs, ys = noise(2 * jax.device_count(), 10), noise(2, 10)
    split = NamedSharding(Mesh(np.array(jax.devices()), ("batch",)), PartitionSpec("batch"))
    np.testing.assert_allclose(
        dtw.pairwise(jax.device_put(xs, split), ys), reference.pairwise(xs, ys), rtol=1e-5
    )


@pytest.mark.slow
def test_the_accelerator_formulation(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    xs, ys = noise(3, 19), noise(10, 18)
    assert_everything(jax.jit(everything)(xs, ys), xs, ys)
