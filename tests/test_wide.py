import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfd import wide

X = np.arange(3.0)


def test_it_works_alone_and_inside_other_transformations():
    wide._trace_states.cache_clear()
    power = wide.wide_jit(lambda x, n: x**n, static_argnums=1)
    # The first call comes inside a trace, and has no traced argument.
    np.testing.assert_array_equal(jax.jit(lambda: power(X, 2))(), X**2)
    np.testing.assert_array_equal(power(X, 2), X**2)
    np.testing.assert_array_equal(jax.vmap(jax.grad(power), (0, None))(X, 2), 2 * X)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the options are for a CPU")
def test_the_outermost_call_hands_its_options_to_xla(monkeypatch):
    monkeypatch.setattr(wide, "OPTIONS", {"xla_no_such_option": 1})
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_no_such_option"):
        wide.wide_jit(jnp.negative)(X)
