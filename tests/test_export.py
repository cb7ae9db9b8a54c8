import runpy
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxfd
from jaxfd import export
from tests.signals import METHODS, fitted, machine

X = machine(1100, seed=3).astype(np.float32)
X[700:720, 0] += 4
X[900, 1] = np.nan

WITHOUT_JAXFD = """
import pathlib, sys
import jax, numpy as np

score, init, step = (jax.export.deserialize(pathlib.Path(n).read_bytes()) for n in ("score", "init", "step"))
x, carry, scores = np.load("x.npy"), init.call(), []
for start in range(0, len(x), 55):
    carry, block = step.call(carry, np.resize(x[start : start + 55], (64, 4)), 55)
    scores.append(np.asarray(block)[:55])
np.save("scores.npy", [score.call(x), np.concatenate(scores)])
assert "jaxfd" not in sys.modules
"""


def assert_scores(scores, model, x):
    np.testing.assert_allclose(scores, jaxfd.detect(model, x).score, rtol=2e-3, atol=2e-3)


def test_programs_run_in_a_process_without_jaxfd(tmp_path):
    model, everywhere = fitted("linear"), ["cpu", "cuda", "tpu"]
    for name, rows in {"score": [], "init": [], "step": [64]}.items():
        (tmp_path / name).write_bytes(getattr(export, name)(model, *rows, platforms=everywhere).serialize())
    np.save(tmp_path / "x.npy", X)
    subprocess.run([sys.executable, "-c", WITHOUT_JAXFD], cwd=tmp_path, check=True)
    for scores in np.load(tmp_path / "scores.npy"):
        assert_scores(scores, model, X)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_survives_serialising(method):
    program = jax.export.deserialize(export.score(fitted(method)).serialize())
    assert_scores(program.call(X), fitted(method), X)


@pytest.mark.parametrize("rows", [1, 1024])
def test_one_program_takes_any_length(rows):
    assert_scores(export.score(fitted("pca")).call(X[:rows]), fitted("pca"), X[:rows])


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="one model"):
        export.score("model.npz")
    with pytest.raises(ValueError, match="whole number from 1"):
        export.step(fitted("pca"), 0)
    with pytest.raises(ValueError, match=r"a list, such as \['cuda'\]"):
        export.init(fitted("pca"), platforms="cuda")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "line"), [("export", "as jaxfd: True"), ("gradient", "gain 1.050 found")]
)
def test_examples(example, line, capsys):
    runpy.run_module(f"examples.{example}", run_name="__main__")
    assert line in capsys.readouterr().out
