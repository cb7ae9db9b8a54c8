import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxfd import pca


def correlated(rows, channels):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(channels, channels)))[0]
    return (rng.normal(size=(rows, channels)) * np.geomspace(5, 1, channels) @ rotation + 1300).astype(
        "float32"
    )


def as_printed(x, order):
    """Eqs 25–31, with a PCA of each node's own data: its T² and its SPE."""
    nodes, found = [(x - x.mean(axis=0), x.shape[1])], []
    for _ in range(order + 1):
        parents, nodes, found = nodes, [], []
        for data, rank in parents:
            variances, axes = (a[..., ::-1][..., : (rank + 1) // 2] for a in np.linalg.eigh(np.cov(data.T)))
            leading = data @ axes @ axes.T
            nodes += [(leading, len(variances)), (data - leading, rank // 2)]
            found += [((data @ axes) ** 2 / variances).sum(axis=1), ((data - leading) ** 2).sum(axis=1)]
    return np.column_stack([values for values, (_, rank) in zip(found, nodes, strict=True) if rank])


@pytest.mark.parametrize(
    ("rows", "channels", "order"),
    [(4500, 7, 2), (4500, 40, 1), pytest.param(200, 20, 3, marks=pytest.mark.slow)],
)
def test_one_decomposition_equals_the_recursion(rows, channels, order):
    x = correlated(rows, channels)
    components = pca.fit(x)
    np.testing.assert_allclose(components.variances, np.linalg.eigvalsh(np.cov(x.T))[::-1], rtol=1e-4)
    found = pca.statistics(components, x, pca.split(components.variances, order))
    np.testing.assert_allclose(found, as_printed(x.astype(float), order), rtol=2e-3, atol=5e-3)


@pytest.mark.parametrize(
    ("rows", "channels", "dtype", "cores"),
    [(100_003, 21, "float32", 2), pytest.param(40_001, 33, "float64", 1, marks=pytest.mark.slow)],
)
def test_a_long_recording_has_its_moments_and_statistics(rows, channels, dtype, cores, monkeypatch):
    """Several runs of outer products with rows left over, and blocks of statistics that overlap."""
    monkeypatch.setattr("jaxfd.pca._covariance.cores", lambda: cores)
    monkeypatch.setattr("jaxfd.pca._components.cores", lambda: cores)
    monkeypatch.setattr("jaxfd.pca._covariance.RUN", 4)
    x = correlated(rows, channels).astype(dtype)
    with jax.enable_x64(dtype == "float64"):
        components = pca.fit(x)
        found = pca.statistics(components, x, (channels, 0))
    mean, variances, axes = map(np.asarray, components)
    rounding = 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(mean, x.mean(axis=0, dtype=float), rtol=rounding)
    np.testing.assert_allclose(axes.T * variances @ axes, np.cov(x.T), atol=rounding * variances[0])
    np.testing.assert_allclose(found[:, 0], ((x - mean) @ axes.T) ** 2 @ (1 / variances), rtol=rounding)


def test_mean_training_t2():
    x = correlated(20, 3)
    assert np.mean(pca.statistics(pca.fit(x), x, (3, 0))) == pytest.approx(2.85, rel=1e-3)


@pytest.mark.parametrize("variances", [(4, 1, 1), (4, 1, 0)])
def test_repeated_and_vanishing_eigenvalues(variances):
    x = np.tile(np.vstack([np.eye(3), -np.eye(3), np.zeros((4, 3))]) * np.sqrt(variances), (2, 1))
    total = jax.value_and_grad(lambda *args: pca.statistics(*args, (2, 1)).sum(), (0, 1))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(total(pca.fit(x), x)))


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=40),
    st.integers(0, 5),
    st.none() | st.floats(0.01, 0.99),
)
def test_a_tree_shares_out_every_axis_once(variances, order, contribution):
    variances = np.sort(variances)[::-1]
    sizes = pca.split(variances, order, contribution)
    weights = pca.weights(variances, sizes)
    assert (len(sizes), len(set(pca.names(sizes)))) == (2 ** (order + 1), len(weights))
    assert (np.count_nonzero(weights, axis=0) == 1).all()
    assert np.add(*np.reshape(pca.split(variances, order + 1, contribution), (-1, 2)).T).tolist() == list(
        sizes
    )


def test_names_and_the_contribution_rate():
    assert pca.split([6, 3, 0.6, 0.4], 0, 0.85) == (2, 2)
    assert pca.names((2, 2)) == ("T2", "SPE")
    assert pca.names(pca.split(np.ones(3), 1)) == ("T2 1,1", "SPE 1,1", "T2 1,2")


def test_mistakes():
    x = correlated(20, 3)
    with pytest.raises(ValueError, match="at least 2 rows"):
        pca.fit(x[0])
    with pytest.raises(ValueError, match=r"expected \(time, 3\)"):
        pca.statistics(pca.fit(x), x.T, (2, 1))
    with pytest.raises(ValueError, match="all 3 axes"):
        pca.statistics(pca.fit(x), x, (2, 2))
