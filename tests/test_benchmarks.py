"""The harness judges rightly. Nothing here depends on how long anything takes."""

import json
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import compare, pages, speed
from benchmarks.harness import Job, measure

X = np.arange(4.0, dtype=np.float32)


def absent():
    raise ImportError("no such peer")


@pytest.mark.parametrize(
    ("ours", "wrong"), [(lambda x: 2 * x, False), (lambda x: 2.1 * x, True), (lambda x: x / x, True)]
)
def test_a_wrong_result_is_marked_and_a_missing_peer_is_named(ours, wrong):
    peers = {"here": lambda: lambda: 2 * X, "elsewhere": absent}
    row = {"name": "double"} | measure(Job(ours, (X,), peers, reference=lambda: 2.0 * X), 0.002)
    assert speed.wrong(row) == wrong
    assert row["peers"]["here"]["error"] == 0
    assert "not run: elsewhere" in speed.cells(row)[speed.COLUMNS.index("fastest peer")]


def test_a_comparison_tells_change_from_noise(tmp_path):
    about = {"cores": 1, "cpu": "c", "platform": "cpu", "versions": {"jax": "1"}, "python": "3", "date": "d"}
    for name, times in (("old", [1, 1, 1]), ("new", [0.5, 1.02, 3])):
        rows = [
            {"name": f"r{i}", "ours": {"median": t, "spread": 0.01}, "ratio": None}
            for i, t in enumerate(times)
        ]
        (tmp_path / name).write_text(json.dumps({"machine": about, "rows": rows}))
    lines = compare.table(tmp_path / "old", tmp_path / "new").splitlines()[-3:]
    assert [line.split("|")[4].strip() for line in lines] == ["2.00x faster", "noise", "3.00x SLOWER"]


@pytest.mark.parametrize("name", ["speed.md", "quality.md"])
def test_the_pages_show_the_committed_results(name):
    page = (pages.ROOT / "docs" / name).read_text("utf-8")
    assert pages.MARKED.search(page)
    assert pages.filled(page) == page


@pytest.mark.slow
def test_the_command_writes_figures_a_plot_and_a_trace(tmp_path):
    outputs = ["--json", tmp_path / "a.json", "--plot", tmp_path / "a.png", "--trace", tmp_path / "trace"]
    command = [sys.executable, "-m", "benchmarks", "detector/linear score 1,000 ", "--quick", *outputs]
    subprocess.run(command, cwd=pages.ROOT, check=True)
    (row,) = json.loads((tmp_path / "a.json").read_text("utf-8"))["rows"]
    assert row["ours"]["error"] < 1e-3
    assert (tmp_path / "a.png").stat().st_size
    assert list((tmp_path / "trace").rglob("perfetto_trace.json.gz"))
