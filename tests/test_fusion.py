import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfd.fusion import jit_brief


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator always runs apart")
def test_a_brief_function_has_finished_when_its_call_returns():
    x = np.random.default_rng(0).normal(size=(300, 300)).astype(np.float32)
    square = jit_brief(lambda x: {"square": x @ x, "sum": jnp.sum(x)})
    ready = jax.device_put(x).block_until_ready()  # A call does not wait for a large input to be copied.
    results = [(result := square(ready))["square"].is_ready() for _ in range(20)]
    assert all(results)
    np.testing.assert_allclose(result["square"], x @ x, atol=1e-3)
    np.testing.assert_allclose(result["sum"], x.sum(), atol=1e-2)
