import json
import re

import numpy as np
import pytest

import jaxfd
from jaxfd import cli
from jaxfd.simulate import Fault


@pytest.mark.parametrize("name", ["run.csv", "run.parquet"])
def test_a_simulated_file_reads_back_as_the_run(tmp_path, name):
    faults = ["--fault", "F1", "--fault", "f2,onset=0.15,size=30,channel=u_cd1"]
    options = ["--seconds", "0.2", "--condition", "ramp", "--seed", "3"]
    assert cli.run(["simulate", "-o", str(tmp_path / name), *faults, *options]) == 0
    run = jaxfd.simulate.run(0.2, "ramp", ["F1", Fault("f2", 0.15, size=30, channel="u_cd1")], 3)
    read = jaxfd.read(tmp_path / name)
    assert (read.channels, read.rate) == (run.channels, pytest.approx(run.rate))
    np.testing.assert_array_equal(read.values.astype(np.float32), run.values)
    np.testing.assert_array_equal(read.labels, run.labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate -o run.csv --fault F9", "expected a fault among"),
        ("simulate -o run.csv --fault F1,big", "such as F1,size=6"),
        ("simulate -o run.csv --fault F1,height=2", "such as F1,size=6"),
        ("simulate -o run.csv --condition icy", "one of steady"),
        ("simulate -o run.mat", ".csv or .parquet"),
        ("demo -o .", "will not replace report.html"),
        ("demo -o report.html", "not a folder"),
        ("demo --seed -1", "seed"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    assert cli.run(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.slow
def test_the_demo_finds_and_names_every_fault_and_its_files_repeat_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.run(["demo"]) == 0
    printed = capsys.readouterr().out
    rows = [re.split(" {2,}", line) for line in printed.splitlines() if re.match(r"[Ff]\d ", line)]
    assert [row[0][:2] for row in rows] == ["F1", "F2", "F3", "F4", "f1", "f2", "f3"]
    assert all(float(row[2].rstrip("%")) > 75 and row[5][:2] == row[0][:2] for row in rows)
    before, after = map(float, re.search(r"([\d.]+)% before adapt, ([\d.]+)% after", printed).groups())
    assert after < 2 < before

    monkeypatch.chdir("jaxfd-demo")
    files = ["transient-model.npz", "transient.csv", "--library", "transient-faults.npz"]
    assert cli.run(["detect", *files, "--json"]) == 0
    events = json.loads(capsys.readouterr().out)["events"]
    assert {"F1", "F2", "F3", "F4"} <= {event["fault"] for event in events}
