import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxfd
from jaxfd import cli
from jaxfd.cli import cache
from jaxfd.io import sample
from tests.signals import machine


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, load in (("a.csv", 1), ("b.csv", 1.6)):
        table = np.column_stack([np.arange(900) / 1e4, machine(900, load=load), np.zeros(900)])
        np.savetxt(name, table, delimiter=",", header="time,[bold]ia,ib,ic,u\x1b,label", comments="")


def test_fit_and_adapt_print_the_columns_used(capsys):
    assert cli.run(["fit", "a.csv", "-o", "m.npz", "--rows", "100:800", "--option", "lags=4"]) == 0
    printed = capsys.readouterr().out
    assert "[bold]ia, ib, ic, u\\x1b" in printed
    assert "time (time), label (label)" in printed
    assert cli.run(["adapt", "m.npz", "b.csv", "-o", "n.npz", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["summary"]["healthy rows"], summary["rate"]) == ("700 + 900", 1e4)
    assert jaxfd.load("n.npz").notes["lags"] == 4


def test_a_long_file_is_sampled_and_read_again(capsys, monkeypatch):
    monkeypatch.setattr(sample, "sample", functools.partial(sample.sample, most=2560))
    assert cli.run(["fit", "a.csv", "-o", "m.npz", "--method", "pca"]) == 0
    assert "keeping 460 of its 900 rows" in capsys.readouterr().err
    summed, whole = jaxfd.load("m.npz"), jaxfd.fit(jaxfd.read("a.csv"), "pca")
    means = [model.centre + model.spread * model.pipeline.stages[1].mean for model in (summed, whole)]
    np.testing.assert_allclose(*means, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv -o m.npz", "absent.csv: No such file"),
        ("fit a.csv", "--output"),
        ("fit a.csv -o a.csv", "will not write a.csv"),
        ("fit a.csv -o nowhere/m.npz", "does not exist"),
        ("fit a.csv -o m.npz --rows 15", "START:STOP"),
        ("fit a.csv -o m.npz --rows 0:3", "at least 32 complete rows"),
        ("fit a.csv -o m.npz --rows 5000:", "none of the 900 rows"),
        ("fit a.csv -o m.npz --channels ib,iz", "no column named 'iz'"),
        ("fit a.csv -o m.npz --far 5", "0.01 for 1%"),
        ("fit a.csv -o m.npz --method best", "unknown method"),
        ("fit a.csv -o m.npz --option lags", "NAME=VALUE"),
        ("adapt a.csv b.csv -o m.npz", "not a jaxfd"),
        ("fly", "No such command"),
    ],
)
def test_a_mistake_is_one_line(arguments, message, capsys):
    assert cli.run(arguments.split()) in (1, 2)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(os.listdir()) == ["a.csv", "b.csv"]


def test_help_does_not_import_jax():
    program = "import sys; from jaxfd import cli; cli.run(['--help']); assert 'jax' not in sys.modules"
    assert "detect" in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.mark.parametrize(("mode", "used"), [(0o700, True), (0o777, False)])
def test_only_a_private_folder_caches_programs(mode, used, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    (tmp_path / "jaxfd").mkdir()
    (tmp_path / "jaxfd").chmod(mode)
    cache.enable()
    assert ("JAX_COMPILATION_CACHE_DIR" in os.environ) == used


@pytest.mark.slow
def test_the_short_in_a_measured_converter_is_found(data_dir, capsys):
    path = str(data_dir / "converter" / "original" / "phase-to-phase-short.csv")
    channels = "19-Ia_gen,21-Ib_gen,23-Ic_gen,12-G_V_LinkDC_pos,11-G_V_LinkDC_neg,45-Va_grid,20-Ia_grid"
    assert cli.run(["fit", path, "--rows", "0:1500", "-o", "m.npz", "--channels", channels]) == 0
    capsys.readouterr()
    assert cli.run(["detect", "m.npz", path, "--json"]) == 0
    short = max(json.loads(capsys.readouterr().out)["events"], key=lambda event: event["peak"])
    assert 2209 <= short["start"] <= 2215
    assert short["stop"] > 2665


def test_a_forgotten_output_name_loses_no_recording(capsys):
    before = Path("a.csv").read_bytes()
    assert cli.run(["fit", "-o", "a.csv", "b.csv"]) == 1
    assert "looks like a recording" in capsys.readouterr().err
    assert Path("a.csv").read_bytes() == before


def test_a_closed_pipe_is_not_a_mistake(monkeypatch):
    read, write = os.pipe()
    os.close(read)
    with open(write, "w") as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        patch.setattr(sys, "stderr", sys.stderr)  # Typer replaces it.
        assert cli.run(["fit", "a.csv", "-o", "m.npz", "--method", "linear", "--json"]) == 141
