import dataclasses

import numpy as np
import pytest

import jaxfd
from jaxfd.isolation import isolate, learn_faults
from jaxfd.isolation._rows import fault_rows
from jaxfd.methods.base import BUILT_IN
from jaxfd.reference import isolation as reference

KINDS = ["high", "low", "noise", "hum"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [0.8, 1.4, 2.5])
def test_an_unseen_size_is_named(library, run, kind, size):
    result = isolate(library, run(100, kind, size))
    assert result.nearest == result.fault == next(iter(result.distances)) == kind
    assert list(result.distances.values()) == sorted(result.distances.values())


@pytest.mark.parametrize("kind", ["whine", None])
def test_an_unlearned_fault_and_a_healthy_run_are_unknown(library, run, kind):
    result = isolate(library, run(101, kind))
    assert result.fault is None
    assert result.score > 1
    assert result.nearest in KINDS


def test_a_healthy_run_does_not_get_the_name_of_a_fault_too_weak_to_detect(model, run):
    sizes = {"hum": (0.01, 0.08, 0.16), "noise": (1, 2), "high": (1, 2)}
    faults = {
        kind: [run(10 * i + j, kind, size, labelled=True) for j, size in enumerate(sizes[kind])]
        for i, kind in enumerate(sizes)
    }
    library = learn_faults(model, faults)
    healthy = [isolate(library, run(seed)) for seed in range(130, 140)]
    assert sum(result.score <= 1 for result in healthy) > 5
    assert {(result.nearest, result.fault, result.faulty) for result in healthy} == {("hum", None, False)}

    weak = run(140, "hum", 0.08, slice(None))
    assert not fault_rows(model, library.whiten, weak).evident
    assert isolate(library, weak).fault == "hum"
    assert isolate(library, run(141, "whine")).faulty


@pytest.mark.parametrize("features", ["all", "statistics", "sigmoid"])
def test_distances_match_the_reference(model, examples, run, features):
    library, x = learn_faults(model, examples, features=features), run(102, "hum", rows=12_000, labelled=True)
    found = isolate(library, x).distances
    expected = reference.distances(library, x.values, x.labels).reshape(4, 2).min(axis=1)
    np.testing.assert_allclose([found[kind] for kind in KINDS], expected, rtol=5e-3)


def test_a_short_event_matches_the_reference(library, run):
    x, rows = run(102, "hum").values, slice(1000, 1200)
    expected = reference.distances(library, x, rows).min()
    assert isolate(library, x, rows=rows).distances["hum"] == pytest.approx(expected, rel=5e-3)


def test_unlabelled_examples_may_be_faulty_in_part(model, run):
    faults = {k: [run(s, k, s, slice(1200, 1500)) for s in (1, 2)] for k in KINDS}
    library = learn_faults(model, faults)
    assert ((library.templates.rows > 250) & (library.templates.rows < 700)).all()
    assert [isolate(library, run(103, k, 1.5, slice(300, 700))).fault for k in KINDS] == KINDS


@pytest.mark.parametrize("kind", ["noise", "hum"])
def test_an_event_is_named_without_its_echo(library, run, kind):
    x = run(104, kind, 1.5, slice(900, 940))
    event = max(jaxfd.detect(library.model, x).events, key=lambda event: event.peak)
    result = isolate(library, x, rows=slice(event.start, event.stop + 200))
    assert result.fault == kind
    assert 40 <= result.rows < 100


def test_a_wild_row_does_not_hide_a_weak_lasting_fault(library, run):
    x = run(105, "noise", 0.15)
    x.values[900, 0] += 30
    assert isolate(library, x, rows=slice(500, 2000)).rows == 1500


def test_rows_use_their_context_and_nothing_else(library, run):
    x = run(106, "hum").values
    result = isolate(library, x, rows=slice(1000, 1030))
    x[:900] = x[1030:] = 1e3
    assert isolate(library, x, rows=slice(-1000, 1030)) == result
    assert result.rows == 30
    assert isolate(library, x, rows=slice(1000, 1001)).rows == 1


def test_missing_rows_and_gaps_are_left_out(library, run):
    x = run(107, "low", labelled=True)
    x.values[1000, 1] = np.nan
    result = isolate(library, dataclasses.replace(x, time=np.arange(2000.0) + 50 * (np.arange(2000) >= 1500)))
    assert result.fault == "low"
    assert result.rows == 1500 - 1 - 2 * max(library.whiten.memory, int(library.model.notes["lags"]))


def test_wild_values_give_finite_distances(library, run):
    x = run(108, "high").values
    x[1000] = 1e30
    result = isolate(library, x)
    assert np.isfinite(list(result.distances.values())).all()
    assert result.fault is None


def test_isolatability_tells_twins_from_distinct_faults(model, run):
    kinds = {"high": "high", "twin": "high", "hum": "hum", "noise": "noise"}
    faults = {
        name: [run(10 * i + s, k, labelled=True) for s in (1, 2)] for i, (name, k) in enumerate(kinds.items())
    }
    twins, *others = learn_faults(model, faults).isolatability()
    assert (twins.first, twins.second, twins.isolatable) == ("high", "twin", False)
    assert twins.distance < 2
    assert [pair.isolatable for pair in others] == [True] * 5


def test_a_mislabelled_example_does_not_take_another_faults_queries(model, run):
    faults = {
        k: [run(10 * i + s, k, labelled=True) for s in range(4)] for i, k in enumerate(("hum", "noise"))
    }
    faults["noise"][0] = run(30, "hum", labelled=True)
    library = learn_faults(model, faults)
    assert library.doubts[4] == 2
    assert {isolate(library, run(120 + s, "hum", labelled=True)).nearest for s in range(8)} == {"hum"}


@pytest.mark.slow
def test_one_example_of_one_fault(model, run):
    library = learn_faults(model, {"hum": run(1, "hum", labelled=True)})
    assert library.isolatability() == []
    assert [isolate(library, run(109, k, labelled=True)).fault for k in ("hum", "whine")] == ["hum", None]
    assert repr(library) == "Library(linear: hum × 1)"


def test_constant_and_dependent_channels(run):
    def awkward(x):
        return np.column_stack([x.values[:, 0], -x.values[:, 0], np.full(len(x), 1300.0)])

    def stuck(seed, level):
        return awkward(run(seed)) + np.where(np.arange(2000)[:, None] > 500, level, 0)

    model = jaxfd.fit(awkward(run(0, rows=6000)), "linear")
    levels = {"a": [1, 0, 0], "b": [0, 1, 0], "drop": [0, 0, -400], "rise": [0, 0, 400]}
    library = learn_faults(model, {k: [stuck(1, v), stuck(2, 2 * np.array(v))] for k, v in levels.items()})
    assert [isolate(library, stuck(3, 1.5 * np.array(v))).fault for v in levels.values()] == list(levels)


@pytest.mark.parametrize(
    "method", [m if m == "pca" else pytest.param(m, marks=pytest.mark.slow) for m in BUILT_IN]
)
def test_every_method_adapted(method, examples, run):
    model = jaxfd.adapt(jaxfd.fit(0.5 * run(0, rows=6000).values, method), run(1, rows=6000).values)
    library = learn_faults(model, examples)
    assert [isolate(library, run(110, kind, 1.5)).fault for kind in KINDS] == KINDS
    assert isolate(library, run(110, "whine", 1.5)).fault is None
    x = run(111, "hum", labelled=True)
    expected = reference.distances(library, x.values, x.labels).min()
    assert isolate(library, x).distances["hum"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({}, "at least one name"),
        ([np.zeros((99, 3))], "expected faults as"),
        ({1: np.zeros((99, 3))}, "must be a string"),
        ({"x": []}, "at least one example of 'x'"),
        ({"x": np.zeros((99, 2))}, "examples of 'x': expected 3 channels"),
        ({"x": [np.zeros((99, 3)), np.zeros((5, 3))]}, "example 2 of 'x' has . faulty rows"),
        ({"x": np.zeros((0, 3))}, "has 0 faulty rows"),
        ({"x": [np.zeros((99, 3))] * 513}, "at most 128 channels, 512 examples"),
    ],
)
def test_bad_examples_are_refused(model, faults, message):
    with pytest.raises(ValueError, match=message):
        learn_faults(model, faults)


def test_other_mistakes_are_refused(model, library, examples, run):
    with pytest.raises(ValueError, match="features must be one of"):
        learn_faults(model, examples, features="most")
    with pytest.raises(ValueError, match="expected a model"):
        learn_faults(library, examples)
    with pytest.raises(ValueError, match="expected a library"):
        isolate(model, run(0))
    with pytest.raises(ValueError, match="0 faulty rows that can be judged"):
        isolate(library, np.full((99, 3), np.nan))
    for rows in (slice(3000, 3100), slice(0, 99, 2), (0, 99), slice(0.5, 99)):
        with pytest.raises(ValueError, match="rows must be a slice"):
            isolate(library, run(0), rows=rows)
