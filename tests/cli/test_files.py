import tomllib
from pathlib import Path

import numpy as np
import pytest

import jaxfd
from jaxfd import cli
from tests.signals import fitted, machine

COMMANDS = {
    "new.npz": "fit run.npy --method linear -o",
    "scores.csv": "detect model.npz run.npy -o",
    "page.html": "detect model.npz run.npy --report",
    "drive.csv": "simulate --seconds 0.2 -o",
    "drive.parquet": "simulate --seconds 0.2 -o",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_what_it_wrote(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    jaxfd.save(fitted("linear"), "model.npz")
    np.save("run.npy", machine(600))
    np.savez("other.npz", x=machine(600))
    command = [*COMMANDS[name].split(), name]
    for content in (b"time,a\n0,1\n", Path("other.npz").read_bytes()):
        Path(name).write_bytes(content)
        assert cli.run(command) == 1
        assert "will not replace" in capsys.readouterr().err
        assert Path(name).read_bytes() == content
    Path(name).write_bytes(b"")
    assert cli.run(command) == cli.run(command) == 0


def test_the_version(capsys):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert cli.run(["--version"]) == 0
    assert capsys.readouterr().out == f"jaxfd {project.get('version', jaxfd.__version__)}\n"
