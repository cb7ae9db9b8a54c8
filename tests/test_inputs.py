import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest

import jaxfd
from jaxfd import inputs, report
from jaxfd.recording import as_recording
from tests.signals import fitted, machine

X = machine(300)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: jaxfd.adapt(None, X), "expected a model"),
        (lambda model: jaxfd.score("model.npz", jnp.asarray(X)), "expected a model"),
        (lambda model: jaxfd.learn_faults({"a": X}, model), "expected a model"),
        (lambda model: jaxfd.score(model, jnp.asarray(X + 0j)), "real numbers"),
        (lambda model: jaxfd.fit(X, X), "several runs as one list"),
        (lambda model: jaxfd.fit(X, far="1%"), "far is a share"),
        (lambda model: jaxfd.fit(["a.csv", "b.csv"]), "open it with jaxfd.read"),
        (lambda model: jaxfd.detect(model, [X, X[:50]]), "one at a time"),
        (lambda model: jaxfd.detect(model, {"a": X}), "got dict"),
        (lambda model: jaxfd.detect(model, X, k=1.5, n=2.5), "whole rows"),
        (lambda model: jax.jit(jaxfd.detect)(model, X), "use jaxfd.score"),
        (lambda model: jaxfd.read(["a.csv"]), "path of one file"),
        (lambda model: jaxfd.read("a.csv", channels=[1, 2]), "columns go by name"),
        (lambda model: report.Digest(model, library=model), "expected a library"),
    ],
)
def test_a_wrong_argument_is_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(fitted("linear"))


def test_a_list_holds_runs_of_one_channel_or_rows():
    def shapes(given):
        return [run.values.shape for run in inputs.healthy_runs(given)]

    assert shapes([X[:, 0], X[:100, 0]]) == [(300, 1), (100, 1)]
    assert shapes(list(X)) == shapes(X.tolist()) == [X.shape]


def test_an_arrow_table_is_matched_by_name():
    table = pa.table({"b": X[:, 1], "a": X[:, 0]})
    np.testing.assert_array_equal(as_recording(table, ("a", "b")).values, X[:, :2])


def test_a_stream_takes_one_row_as_a_list_or_a_jax_vector():
    stream = jaxfd.Stream(fitted("linear"))
    assert [len(stream.push(row).score) for row in (X[0].tolist(), jnp.asarray(X[1]))] == [1, 1]
