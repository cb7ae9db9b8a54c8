import jax
import numpy as np
import pytest
import pywt

from jaxfd.wavelets._signal import extend


@pytest.mark.parametrize("n", [2, 5])
def test_extension_by_many_times_the_length(n):
    x = np.random.default_rng(n).normal(size=n)
    modes = [mode for mode in pywt.Modes.modes if mode != "periodization"]
    extended = jax.jit(lambda x: [extend(x, 17, 23, mode) for mode in modes])(x)
    for mode, got in zip(modes, extended, strict=True):
        np.testing.assert_allclose(got, pywt.pad(x, (17, 23), mode), atol=1e-4, err_msg=mode)
