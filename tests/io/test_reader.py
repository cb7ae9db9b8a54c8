import gzip
import io
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from jaxfd.io import text
from jaxfd.io.reader import read, read_pieces

X = np.random.default_rng(0).normal(size=(600, 2)).round(4)
EPOCH = 1799020800  # 2027-01-04


@pytest.fixture
def save(tmp_path):
    def save(columns, name="run.csv"):
        rows = [",".join(map(str, row)) for row in zip(*columns.values(), strict=False)]
        content = "\n".join([",".join(columns), *rows, ""]).encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return tmp_path / name

    return save


def test_only_sensors_are_inputs(save):
    count = np.arange(600)
    others = {
        "No": count + 1,
        "1-Time": count / 8,
        "ticks": 5 * count,
        "52-fault": count // 500,
        "note": ["x"] * 600,
    }
    sensors = {"T": X[:, 0], "16-I_fault": X[:, 1], "n": [1500] * 600, "late": [""] * 300 + list(X[300:, 0])}
    path = save(others | sensors | {"17-FAULT ": count // 300, "Label": count // 590})
    run = read(path)
    assert (run.channels, run.rate, run.labels.sum()) == (tuple(sensors), 8, 10)
    assert list(run.ignored) == [*others, "17-FAULT", "Label"]
    np.testing.assert_array_equal(run.values[299:301, 3], [np.nan, X[300, 0]])
    run = read(path, ["ticks", " t"], label="52-FAULT", healthy=1, time="no")
    np.testing.assert_array_equal(run.values, np.c_[5 * count, X[:, 0]])
    assert (run.labels.sum(), run.rate, run.ignored["n"]) == (500, 1, "not selected")


def test_labels_in_words(save):
    path = save({"a": X[:, 0], "label": ["Normal", "short", "", "Bad"]})
    assert read(path).labels.tolist() == [False, True, False, True]
    assert read(path, healthy="SHORT").labels.tolist() == [True, False, False, True]


def test_columns_without_names_go_by_number_or_position(tmp_path):
    np.savetxt(path := tmp_path / "run.txt", np.c_[np.arange(600) / 960, X], fmt="%.4f")
    assert read(path).rate == pytest.approx(960, rel=1e-3)
    np.testing.assert_array_equal(read(path, ["3"]).values, X[:, 1:])
    assert read(path, ["a", "b"]).channels == ("a", "b")
    with pytest.raises(ValueError, match="expected 3 channels"):
        read(path, ["a", "b", "c"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "stamps", "start"),
    [
        ("t [ms]", ["0", "500"], 0),
        ("time_us", ["0", "500000"], 0),
        ("timestamp", [f"{EPOCH}000", f"{EPOCH}500"], EPOCH),
        ("at", ["2027-01-04 00:00:00", "2027-01-04T00:00:00.5"], EPOCH),
        ("at", ["2027-01-04T01:00:00+01:00", "2027-01-04T00:00:00.5Z"], EPOCH),
        ("at", ["2027/01/03 20:30:00 -03:30", "2027/01/04 00:00:00.5"], EPOCH),
        ("at", ["04.01.2027 00:00:00", '"04.01.2027 00:00:00,500"'], EPOCH),
        ("at", ["1/3/2027 11:59:59.5 PM", "1/4/2027 12:00:00 AM"], EPOCH - 0.5),
        ("at", ["04-Jan-2027 00:00:00", "04-Jan-2027 00:00:00.5"], EPOCH),
        ("timestamp", [46391, 46391 + 0.5 / 86400], 46391 * 86400),
        ("at", ["01:00:00", "01:00:00.5"], 3600),
        ("at", ["1 days 00:00:00", "1 days 00:00:00.5"], 86400),
        ("at", ["02:59.5", "03:00.0"], 179.5),
        ("Time,Date", ["23:59:59.5,2027-01-03", "00:00:00,2027-01-04"], EPOCH - 0.5),
    ],
)
def test_times_become_seconds(save, name, stamps, start):
    run = read(save({name: stamps, "a": X[:, 0]}))
    np.testing.assert_allclose(run.time, [start, start + 0.5], rtol=0, atol=1e-6)
    assert run.channels == ("a",)


def test_dates_that_could_be_either_way_round_are_not_guessed_silently(save):
    path = save({"time": ["01/04/2027 00:00", "01/04/2027 00:01"], "a": X[:, 0]})
    with pytest.warns(UserWarning, match="set day_first"):
        read(path)
    assert read(path, day_first=False).time[0] == EPOCH


@pytest.mark.parametrize("name", ["run.csv", "run.csv.gz", "-"])
@pytest.mark.parametrize("block", [16, 1000])
def test_pieces_add_up_to_the_whole(save, monkeypatch, name, block):
    time = np.arange(600) + 50 * (np.arange(600) >= 400)
    b = [*X[:500, 1], "1..2", *X[501:, 1]]
    path = save({"time": time / 100, "a": X[:, 0], "b": b, "label": time > 600}, name)
    monkeypatch.setattr(text, "BLOCK", block)

    def source():
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(path.read_bytes())))
        return "-" if name == "-" else path

    with pytest.warns(UserWarning, match="line 502, column 'b'"):
        pieces, run = list(read_pieces(source())), read(source())
    np.testing.assert_array_equal(run.values, np.where(np.arange(1200).reshape(600, 2) == 1001, np.nan, X))
    for part in ("values", "time", "labels"):
        np.testing.assert_array_equal(np.concatenate([getattr(p, part) for p in pieces]), getattr(run, part))
    starts = np.cumsum([0, *map(len, pieces)])
    assert len(pieces) > 5
    assert (
        [s + row for s, p in zip(starts, pieces, strict=False) for row in p.gaps()]
        == list(run.gaps())
        == [400]
    )
    assert run.rate == pytest.approx(100)


def test_a_pipe_yields_each_row_as_it_arrives(monkeypatch):
    out, into = os.pipe()
    os.set_blocking(out, False)  # A reader that waited for more would fail here, not hang.
    with open(out) as stdin, open(into, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pieces = read_pieces("-", ["b", "a"])
        for sent, row in [(b"time,a,b\n0,1,2\n1,3", [2, 1]), (b".5,4\n", [4, 3.5])]:
            pipe.write(sent)
            assert next(pieces).values.tolist() == [row]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": ["c"]}, "run.csv: no column named 'c'; found a, note"),
        ({"channels": ["a", "A"]}, "twice"),
        ({"channels": []}, "no channels"),
        ({"time": "note"}, "holds text, not times"),
        ({"healthy": 1}, "needs a label column"),
        ({"encoding": "morse"}, "unknown encoding"),
        ({"decimal": ";"}, "decimal is"),
        ({"group": "x"}, "no groups"),
        ({"transpose": True}, "has names"),
    ],
)
def test_a_wrong_option_names_the_cause(save, options, message):
    with pytest.raises(ValueError, match=message):
        read(save({"a": X[:, 0], "note": ["x"] * 5}), **options)


def test_missing_and_truncated_files(save, tmp_path):
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "absent.mat")
    path = save({"a": X[:, 0]}, "run.gz")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="ended before"):
        read(path)
