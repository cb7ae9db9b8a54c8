"""Files saved by a release open in every later one, and give the same results.

A new format gets a new folder; none is ever changed. `python -m tests.test_released FOLDER` writes one.
"""

import sys
from pathlib import Path

import numpy as np
import pytest

import jaxfd
from tests.signals import METHODS, machine

FOLDERS = sorted((Path(__file__).parent / "released").iterdir())
MODELS = [path for folder in FOLDERS for path in sorted(folder.glob("model-*.npz"))]
STREAMS = [path for folder in FOLDERS for path in sorted(folder.glob("stream*.npz"))]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_model_gives_its_scores(path):
    expected, model = np.load(path.with_name("expected.npz")), jaxfd.load(path)
    result = jaxfd.detect(model, expected["x"])
    np.testing.assert_allclose(result.score, expected[path.stem], rtol=5e-3, atol=5e-3)
    assert model.channels == ("ia", "ib", "ic", "u")
    assert all(event.channels for event in result.events)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_model_adapts_and_a_library_names(folder):
    assert {path.stem for path in folder.glob("model-*")} >= {f"model-{method}" for method in METHODS}
    expected = np.load(folder / "expected.npz")
    x = expected["x"]
    adapted = jaxfd.adapt(jaxfd.load(folder / "model-linear.npz"), machine(600, load=0.5))
    assert jaxfd.detect(adapted, machine(600, seed=1, load=0.5)).alarm.mean() < 0.05
    assert jaxfd.isolate(jaxfd.load(folder / "library.npz"), x, rows=slice(700, 900)).nearest == "offset"


@pytest.mark.parametrize("path", STREAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stream_resumes(path):
    expected, stream = np.load(path.with_name("expected.npz")), jaxfd.Stream.load(path)
    scores = expected[f"model-{stream.model.method}"]
    np.testing.assert_allclose(stream.push(expected["x"][750:]).score, scores[750:], rtol=5e-3, atol=5e-3)


def write(folder):
    def named(values):
        return jaxfd.Recording(values, ("ia", "ib", "ic", "u"), rate=1e4)

    x = machine(1200, seed=2).astype(np.float32)
    x[700:900, 0] += 2
    x[740] = np.nan
    options = {"cfan": {"hidden": (8, 8), "steps": 400}, "fnr": {"denoise": True}, "vae": {"steps": 200}}
    options["cfan-paper"] = {"steps": 100}
    expected = {"x": x}
    for method in METHODS:
        model = jaxfd.fit(named(machine(6000)), method, **options.get(method, {}))
        if method in ("cfan", "linear", "deep-pca"):
            model = jaxfd.adapt(model, machine(600, seed=1, load=1.6))
        jaxfd.save(model, folder / f"model-{method}.npz")
        expected[f"model-{method}"] = jaxfd.detect(model, x).score
    np.savez(folder / "expected.npz", **expected)
    model = jaxfd.load(folder / "model-linear.npz")
    faults = {
        "offset": [machine(400, 3) + np.eye(4)[0] * 2],
        "ripple": [machine(400, 4) + np.sin(np.arange(400))[:, None]],
    }
    jaxfd.save(jaxfd.learn_faults(model, faults), folder / "library.npz")
    stream = jaxfd.Stream(model)
    stream.push(x[:750])
    stream.save(folder / "stream.npz")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
