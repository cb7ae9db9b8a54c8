import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfd import pca, pieces, wavelets
from jaxfd.reference import wavelets as reference

X = np.random.default_rng(0).normal(size=(1001, 3)).astype("float32")


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(pieces, "LARGE", 4000)
    monkeypatch.setattr(pieces, "PIECE", 2000)


def differences(x, seen):
    def function(part):
        seen.append(part.shape)
        return jnp.diff(part, 2, axis=0)[None]

    return pieces.in_pieces(function, x, -2, X.nbytes, overlap=2)


def test_pieces_of_one_shape_make_the_whole():
    seen = []
    result = differences(X, seen)
    assert isinstance(result, jax.Array)
    assert seen == [(194, 3)] * 6
    np.testing.assert_array_equal(result, np.diff(X, 2, axis=0)[None])


def test_a_traced_or_placed_input_goes_whole():
    seen, device = [], jax.devices()[-1]
    assert differences(jax.device_put(X, device), seen).devices() == {device}
    jax.eval_shape(lambda x: differences(x, seen), X)
    assert seen == [X.shape] * 2


def test_a_constant_input_inside_a_trace():
    np.testing.assert_array_equal(jax.jit(lambda: differences(X, []))()[0], np.diff(X, 2, axis=0))


def test_every_piece_is_made_in_the_callers_precision():
    x = X.astype(float) / 3
    with jax.enable_x64():
        np.testing.assert_array_equal(differences(x, [])[0], np.diff(x, 2, axis=0))


def test_a_wavelet_transform_has_no_seams():
    expected = reference.cwt(X.astype(float), [1.5, 3], "cgau1", axis=0)
    np.testing.assert_allclose(wavelets.cwt(X, [1.5, 3], "cgau1", axis=0), expected, atol=5e-6)


def test_statistics_equal_those_of_one_call():
    components = pca.fit(X)
    whole = jax.jit(pca.statistics, static_argnums=2)(components, X, (2, 1))
    np.testing.assert_allclose(pca.statistics(components, X, (2, 1)), whole, rtol=1e-4, atol=1e-6)


def test_a_piece_may_have_pieces_of_its_own():
    sums = pieces.on_all_cores(lambda n: sum(pieces.on_all_cores(lambda k: k, range(n))), range(70))
    assert sums == [n * (n - 1) // 2 for n in range(70)]
