import jax
import numpy as np
import pytest

from jaxfd.stages import Predict


@pytest.mark.parametrize(
    ("lags", "channels", "rows"), [(0, 2, 9), (3, 1, 50), (10, 3, 50), (32, 7, 90), (4, 40, 20), (32, 7, 1)]
)
def test_the_filter_is_its_sum_and_a_missing_value_spoils_only_its_own_lags(lags, channels, rows):
    rng = np.random.default_rng(lags)
    taps, bias = rng.normal(size=(lags + 1, channels, channels)), rng.normal(size=channels)
    x = rng.normal(size=(channels, lags + rows))
    if rows > 1:
        x[0, lags + 3] = np.nan
    expected = sum(taps[k] @ x[:, lags - k :][:, :rows] for k in range(lags + 1)) + bias[:, None]
    np.testing.assert_allclose(jax.jit(Predict.apply)(Predict(taps, bias), x), expected, atol=1e-4)
