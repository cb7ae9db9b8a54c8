import dataclasses
import json

import numpy as np
import pytest

import jaxfd
from jaxfd import cli
from jaxfd.io import library_file
from jaxfd.isolation import isolate


def test_a_saved_library_gives_the_same_answers(library, run, tmp_path):
    jaxfd.save(library, tmp_path / "faults.npz")
    loaded = library_file.load(tmp_path / "faults.npz")
    assert isolate(loaded, run(200, "hum")) == isolate(library, run(200, "hum"))
    assert loaded.isolatability() == library.isolatability()


@pytest.mark.parametrize(
    "change",
    [
        {"kinds": np.arange(8)},
        {"names": ("a",)},
        {"features": "most"},
        {"scatter": np.zeros(2)},
        {"distances": np.full((8, 8), np.nan)},
    ],
)
def test_a_library_whose_parts_do_not_fit_is_refused(library, tmp_path, change):
    jaxfd.save(dataclasses.replace(library, **change), tmp_path / "faults.npz")
    with pytest.raises(ValueError, match="damaged"):
        library_file.load(tmp_path / "faults.npz")


def test_other_files_are_refused(library, tmp_path):
    path = tmp_path / "file.npz"
    jaxfd.save(library.model, path)
    with pytest.raises(ValueError, match="holds a model, not a library"):
        library_file.load(path)
    jaxfd.save(library, path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut short"):
        library_file.load(path)


@pytest.fixture
def command(capsys, model, examples, run, tmp_path, monkeypatch):
    """Runs a command line in a folder that holds a model, the examples, and two recordings to name."""
    monkeypatch.chdir(tmp_path)
    jaxfd.save(model, "model.npz")
    runs = {f"{name}{i}": x for name, found in examples.items() for i, x in enumerate(found)}
    for name, x in (
        runs | {"new": run(201, "hum", 1.5), "odd": run(202, "whine"), "quiet": run(203, "hum", 0)}
    ).items():
        np.savetxt(f"{name}.csv", x.values, "%.4f", ",", header="a,b,c", comments="")

    def call(line):
        status = cli.run(line.split())
        out, err = capsys.readouterr()
        return err if status else out

    return call


def test_the_commands(command):
    learn = "learn-faults model.npz high=high0.csv high=high1.csv low=low*.csv noise=noise?.csv hum=hum*.csv -o f.npz"
    assert ["high", "low"] in [
        line.split()[:2] for line in command(learn).splitlines() if line.endswith("yes")
    ]
    learnt = json.loads(command(learn + " --json"))
    assert [example["file"] for example in learnt["examples"][2:4]] == ["low0.csv", "low1.csv"]
    assert len(learnt["pairs"]) == 6

    lines = command("isolate f.npz new.csv odd.csv quiet.csv").splitlines()
    assert [line.split()[3] for line in lines[1:]] == ["hum", "unknown", "none"]
    assert json.loads(command("isolate f.npz new.csv --json"))["fault"] == "hum"
    files = json.loads(command("isolate f.npz new.csv odd.csv --events --rows 400: --json"))["files"]
    last = [file["events"][-1] for file in files]
    assert [(event["fault"], event["stop"]) for event in last] == [("hum", 2000), (None, 2000)]
    assert command("isolate f.npz new.csv --events").splitlines()[-1].split()[5] == "hum"
    quiet = json.loads(command("isolate f.npz quiet.csv --events --json"))
    assert (quiet["verdict"], quiet["events"]) == ("healthy", [])
    assert command("isolate f.npz quiet.csv --events") == ""


def test_the_commands_explain_mistakes(command):
    assert "NAME=FILE" in command("learn-faults model.npz hum0.csv -o f.npz")
    assert "none*.csv" in command("learn-faults model.npz hum=none*.csv -o f.npz")
    assert "will not write" in command("learn-faults model.npz hum=hum*.csv -o hum1.csv")
    assert "holds a model, not a library" in command("isolate model.npz new.csv")
