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


@pytest.mark.parametrize(("lost", "filled"), [(1, 1), (200, 1), (210, 512), (-5, 512)])
def test_only_a_long_gap_is_filled_with_many_rows(lost, filled):
    time = np.arange(300.0) + lost * (np.arange(300) >= 100)
    assert inputs.fillers(jaxfd.Recording(X, time=time)).tolist() == [100] * filled


def test_frequent_jumps_restart_the_windows_with_few_rows():
    model, lengths = fitted("pca"), np.random.default_rng(0).choice([1, 2, 20, 63, 64, 65, 200], 60)
    x = machine(lengths.sum(), seed=2, load=1.3)
    run = jaxfd.Recording(
        x, time=np.concatenate([np.arange(n) - k for k, n in enumerate(lengths)]), max_step=1.6
    )
    apart = [jaxfd.detect(model, part).score for part in np.split(x, lengths.cumsum()[:-1])]
    np.testing.assert_allclose(jaxfd.detect(model, run).score, np.concatenate(apart), atol=1e-4)
    streamed = map(jaxfd.Stream(model).push, (run[a : a + 7] for a in range(0, len(x), 7)))
    np.testing.assert_allclose(np.concatenate([u.score for u in streamed]), np.concatenate(apart), atol=1e-4)
    assert len(inputs.fillers(jaxfd.Recording(X, time=-np.arange(300.0)))) < 10 * len(X)
