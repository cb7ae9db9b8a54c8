import dataclasses
import re
import runpy
import subprocess
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxfd
from jaxfd import Recording, location
from jaxfd.stages import Stage, chain
from jaxfd.stream import Stream
from tests.signals import METHODS, adapted, machine

NAMES, RATE = ("a", "b", "c"), 100.0
OFFSET = np.array([1e8, 0, 1300])


class Late(Stage):
    """Looks five rows ahead."""

    memory = 5
    delay = 5

    def apply(self, x):
        return x[:, :-5] + 0.01 * jnp.nan_to_num(x[:, 5:])


def healthy(rows, seed):
    return OFFSET + np.random.default_rng(seed).normal(size=(rows, 3))


@pytest.fixture(scope="module")
def model():
    return jaxfd.fit(Recording(healthy(600, 0), NAMES, rate=RATE), "linear", lags=1)


@pytest.fixture(scope="module")
def late(model):
    return dataclasses.replace(model, pipeline=chain(model.pipeline, Late()))


@pytest.fixture(scope="module")
def run():
    """Short and long faults, missing and wild values, gaps, rows without a stamp, and a fault at the end."""
    rows = 1500 + location.SPAN
    x, time, labels = healthy(rows, 1), np.arange(rows) / RATE, np.zeros(rows, bool)
    for start, stop, channel in [(2, 4, 0), (90, 130, 1), (300, 302, 2), (700, rows - 300, 0), (-9, None, 2)]:
        x[start:stop, channel] += 12
        labels[start:stop] = True
    x[[200, 201, 720], 1], x[400, 2] = np.nan, 1e300
    for gap in (110, 250, 252, 506, rows - 2):
        time[gap:] += 3
    time[503:506] = np.nan
    return Recording(x, NAMES, time, labels=labels)


def blocks_of(x, sizes):
    start = 0
    while start < len(x):
        for size in sizes:
            yield x[start : start + size]
            start += size


def streamed(stream, blocks):
    return [*map(stream.push, blocks), stream.flush()]


def joined(updates, name):
    return np.concatenate([getattr(update, name) for update in updates])


def assert_same(updates, expected):
    np.testing.assert_allclose(joined(updates, "score"), expected.score, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(joined(updates, "alarm"), expected.alarm)
    np.testing.assert_array_equal(joined(updates, "valid"), expected.valid)
    assert [u.start for u in updates[1:]] == np.cumsum([len(u.score) for u in updates[:-1]]).tolist()
    events = [event for update in updates for event in update.events]
    assert events == [dataclasses.replace(e, peak=pytest.approx(e.peak, rel=1e-4)) for e in expected.events]
    assert [e.start for update in updates for e in update.begun] == [e.start for e in events]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.sampled_from([0, 1, 2, 7, 127, 128, 129, 1025, 9000]), max_size=4),
    rule=st.sampled_from([(1, 1), (2, 3), (5, 40)]),
    merge=st.sampled_from([0, 1, 16, 10**9]),
    looks_ahead=st.booleans(),
)
def test_any_blocks_give_what_detect_gives(model, late, run, sizes, rule, merge, looks_ahead):
    detector, options = late if looks_ahead else model, {"k": rule[0], "n": rule[1], "merge": merge}
    updates = streamed(Stream(detector, **options), blocks_of(run, [*sizes, 23]))
    assert_same(updates, jaxfd.detect(detector, run, **options))
    np.testing.assert_array_equal(joined(updates, "time"), run.time)
    np.testing.assert_array_equal(joined(updates, "labels"), run.labels)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_one_row_at_a_time(late, run, dtype):
    x = (
        run.values[:900]
        if dtype is np.float64
        else np.nan_to_num(run.values[:900]).clip(max=1e9).astype(dtype)
    )
    assert_same(streamed(Stream(late, k=2, n=4), x), jaxfd.detect(late, x, k=2, n=4))


def test_a_block_longer_than_the_buffer(model):
    x = healthy(200_000, 2)
    scores = Stream(model).push(x).score
    np.testing.assert_allclose(scores, jaxfd.detect(model, x).score, rtol=1e-4, atol=1e-5)


def test_frames_are_matched_by_name_and_a_gap_within_a_short_one_is_a_gap(model, run):
    frame = pd.DataFrame(run.values[:320], columns=NAMES).assign(time=run.time[:320])[["c", "time", "b", "a"]]
    assert_same(streamed(Stream(model), blocks_of(frame, [109, 2, 1, 60])), jaxfd.detect(model, frame))


def test_a_rate_without_stamps_gives_times(model, run):
    run = Recording(run.values[:320], NAMES, rate=RATE)
    assert_same(streamed(Stream(model), blocks_of(run, [100])), jaxfd.detect(model, run))


def test_rows_are_final_after_the_stated_delay(late):
    stream = Stream(late)
    assert [len(stream.push(row).score) for row in healthy(7, 3)[:, None]] == [0] * 5 + [1] * 2
    assert len(stream.flush().score) == 5


def test_an_event_shows_as_it_begins_and_is_reported_when_nothing_can_extend_it(model):
    x = np.tile(OFFSET, (40, 1))
    x[20, 1] = 5
    stream, seen = Stream(model, merge=3), []
    for row in x[:, None]:
        update = stream.push(row)
        seen.append((len(update.begun), stream.ongoing is not None, len(update.events)))
    (event,) = jaxfd.detect(model, x).events
    during = [(1, True, 0)] + [(0, True, 0)] * (event.stop - 21 + 3) + [(0, False, 1)]
    assert seen == [(0, False, 0)] * 20 + during + [(0, False, 0)] * (20 - len(during))


def test_a_flush_begins_a_new_recording(late, run):
    stream, x = Stream(late), run.values[:100]
    first, second = streamed(stream, [x]), streamed(stream, [x])
    np.testing.assert_array_equal(joined(first, "score"), joined(second, "score"))
    assert [e.start + 100 for u in first for e in u.events] == [e.start for u in second for e in u.events]
    assert len(stream.flush().score) == 0


def test_a_caller_may_reuse_its_block(model, run):
    def reused():
        block = np.empty((20, 3))
        for block[:] in run.values[:400].reshape(-1, 20, 3):
            yield block

    assert_same(streamed(Stream(model), reused()), jaxfd.detect(model, run.values[:400]))


@pytest.mark.parametrize("cut", [0, 3, 112, 253, 505, 710, 800 + location.SPAN])
def test_a_saved_stream_resumes(late, run, cut, tmp_path):
    stream = Stream(late, k=2, n=5)
    updates = [stream.push(run[:cut])]
    stream.save(tmp_path / "stream.npz")
    resumed = Stream.load(tmp_path / "stream.npz")
    assert (resumed.rows, resumed.ongoing) == (cut, stream.ongoing)
    assert_same(updates + streamed(resumed, [run[cut:]]), jaxfd.detect(late, run, k=2, n=5))


def test_a_saved_stream_resumes_in_another_process(model, run, tmp_path):
    stream = Stream(model)
    stream.push(run.values[:100])
    stream.save(tmp_path / "stream.npz")
    np.save(tmp_path / "rest.npy", run.values[100:200])
    code = (
        "import numpy as np; from jaxfd.stream import Stream\n"
        "update = Stream.load('stream.npz').push(np.load('rest.npy'))\n"
        "print(update.score.tolist(), update.events)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    update = stream.push(run.values[100:200])
    assert update.events
    assert output.strip() == f"{update.score.tolist()} {update.events}"


def test_a_file_that_is_no_stream_is_refused(model, tmp_path):
    path = tmp_path / "file.npz"
    jaxfd.save(model, path)
    with pytest.raises(ValueError, match="holds a model, not a stream"):
        Stream.load(path)
    Stream(model).save(path)
    arrays = dict(np.load(path))
    for i in range(len(jax.tree.leaves(model)), len(arrays) - 1):
        np.savez(path, **arrays | {f"array_{i}": np.zeros((2, 2, 2), np.float32)})
        with pytest.raises(ValueError, match="damaged"):
            Stream.load(path)


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (np.zeros(4), "expected 3 channels"),
        (np.zeros((5, 2)), "expected 3 channels"),
        (np.zeros((1, 3), complex), "real numbers"),
        (Recording(np.zeros((1, 3)), ("a", "b", "d")), "no column named 'c'"),
        (Recording(np.zeros((1, 3)), rate=50.0), "sampling rate of 100 Hz, got 50"),
        (Recording(np.zeros((300, 3)), time=np.arange(300.0)), "sampling rate of 100 Hz, got 1"),
    ],
)
def test_a_refused_block_changes_nothing(model, run, block, message):
    stream = Stream(model)
    updates = [stream.push(run[:50])]
    with pytest.raises(ValueError, match=message):
        stream.push(block)
    assert_same(updates + streamed(stream, [run[50:150]]), jaxfd.detect(model, run[:150]))


def test_only_one_model_makes_a_stream(model):
    with pytest.raises(ValueError, match="got str"):
        Stream("model.npz")
    with pytest.raises(ValueError, match="a stack"):
        Stream(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), model))


def test_block_sizes_and_other_weights_do_not_compile(model, caplog):
    x = healthy(3000, 4)
    streamed(Stream(model), [x[:1], x[:2], x[:200], x])
    other = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf) * 2), model)
    with jax.log_compiles():
        streamed(Stream(other), [x[:size] for size in (*range(140), 1000, 1099, 2048)])
        assert not caplog.records
        jax.jit(lambda a: a)(1)
        assert caplog.records


def test_memory_is_flat_and_scores_do_not_drift_during_an_endless_event(model):
    stream, x = Stream(model), healthy(4096, 5) + 9
    scores = [stream.push(x).score for _ in range(3)][-1]
    tracemalloc.start()
    held = []
    for _ in range(100):
        last = stream.push(x).score
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[50:]) < max(held[:50]) + 50_000
    np.testing.assert_array_equal(last, scores)
    assert (stream.ongoing.start, stream.ongoing.stop) == (1, stream.rows)


@pytest.mark.slow
def test_the_example_finds_its_fault(capsys):
    runpy.run_module("examples.stream", run_name="__main__")
    assert re.search(r"0\.30\d+ s  begins\n.* ends", capsys.readouterr().out)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method(method):
    x, time = machine(9000, seed=4), np.arange(9000.0)
    x[5000:5600, 0] += 4
    time[100:] += 50
    run, model = Recording(x, time=time), adapted(method)
    updates = streamed(Stream(model), blocks_of(run, [1, 7, 1, 256, 1, 2000]))
    expected = jaxfd.detect(model, run)
    np.testing.assert_allclose(joined(updates, "score"), expected.score, rtol=2e-3, atol=2e-3)
    assert [(e.start, e.stop, e.channels) for update in updates for e in update.events] == [
        (e.start, e.stop, e.channels) for e in expected.events
    ]


def test_a_flow_scores_a_row_as_it_does_a_block():
    x, model = machine(60, seed=4), adapted("cfan")
    scores = joined(streamed(Stream(model), x), "score")
    np.testing.assert_allclose(scores, jaxfd.detect(model, x).score, rtol=2e-3, atol=2e-3)
