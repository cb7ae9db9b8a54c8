import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile

import chex
import numpy as np
import pytest

import jaxfd
from jaxfd.io import archive
from jaxfd.io.atomic import replacing
from tests.signals import fitted, machine


@pytest.fixture
def saved(tmp_path):
    jaxfd.save(fitted("linear"), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, change):
    arrays = dict(np.load(path))
    manifest = json.loads(arrays["manifest"].item())
    change(manifest, arrays)
    np.savez(path, **arrays | {"manifest": json.dumps(manifest)})


def test_a_model_outlives_its_process_and_scores_without_flax(tmp_path):
    x = machine(500, seed=1)
    np.save(tmp_path / "x.npy", x)
    jaxfd.save(fitted("cfan"), tmp_path / "model")
    program = (
        "import sys, jaxfd, numpy as np;"
        "np.save('score', jaxfd.detect(jaxfd.load('model'), np.load('x.npy')).score);"
        "jaxfd.save(jaxfd.load('model'), 'copy');"
        "assert not {'flax', 'optax', 'pywt', 'jaxfd.isolation'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "score.npy"), jaxfd.detect(fitted("cfan"), x).score, atol=1e-4
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, a: m.update(version=99), "a newer jaxfd saved it"),
        (lambda m, a: m.update(format="other"), "not a jaxfd"),
        (lambda m, a: m["content"].update(stage="os.system"), "uses the stage 'os.system'"),
        (lambda m, a: m["content"]["fields"]["items"].pop("centre"), "damaged"),
        (lambda m, a: a.update(array_1=np.zeros((2, 2), "f")), "damaged"),
        (lambda m, a: a.pop("array_0"), "damaged"),
    ],
)
def test_an_altered_file_is_refused_with_the_cause(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=message):
        jaxfd.load(saved)


def test_arguments_in_the_wrong_place_are_named():
    model = fitted("linear")
    for mistake in (lambda: jaxfd.save(model, None), lambda: jaxfd.load(model), lambda: jaxfd.load(0)):
        with pytest.raises(ValueError, match="expected the path of one file"):
            mistake()
    with pytest.raises(ValueError, match=r"expected save\(model, path\)"):
        jaxfd.save("model.npz", model)


def test_a_read_only_file_is_not_replaced(saved, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # To root, every file can be written.
    with pytest.raises(PermissionError, match="read-only"):
        jaxfd.save(fitted("pca"), saved)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_is_never_run(saved, tmp_path):
    marker = Marker(str(tmp_path / "ran"))
    rewrite(saved, lambda manifest, arrays: arrays.update(array_0=np.array([marker])))
    (tmp_path / "plain.npz").write_bytes(pickle.dumps(marker))
    for path in (saved, tmp_path / "plain.npz"):
        with pytest.raises(ValueError, match="damaged"):
            jaxfd.load(path)
    assert not (tmp_path / "ran").exists()


def test_fuzzed_files_are_refused_or_unchanged(saved):
    rng, whole = np.random.default_rng(0), saved.read_bytes()
    refused = 0
    for trial in range(200):
        data = bytearray(whole[: rng.integers(len(whole))] if trial % 4 == 0 else whole)
        for at in rng.integers(
            -1500 if trial % 2 else 0, len(data) * (1 - trial % 2) or 1, 3 * (trial % 4 > 0)
        ):
            data[at] = rng.integers(256)
        saved.write_bytes(data)
        try:
            loaded = jaxfd.load(saved)
        except ValueError:
            refused += 1
        else:
            chex.assert_trees_all_equal(loaded, fitted("linear"))
    assert refused > 150


def test_a_file_that_unpacks_too_large_is_refused(saved, monkeypatch):
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED) as file:
        file.writestr("large.npy", bytes(2**21))
    monkeypatch.setattr(archive, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match="the limit is 1,048,576"):
        jaxfd.load(saved)


def test_a_full_disk_leaves_the_old_file_whole(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*model.npz"):
        jaxfd.save(fitted("pca"), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_kill_leaves_the_old_file_whole(saved):
    before = saved.read_bytes()
    program = (
        "import os, sys\nfrom jaxfd.io.atomic import replacing\n"
        "with replacing(sys.argv[1]) as file:\n file.write(bytes(99999)); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, saved]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before


def test_replacing_keeps_links_and_permissions(saved):
    link = saved.with_name("link.npz")
    link.symlink_to(saved)
    saved.chmod(0o600)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), saved.read_bytes(), saved.stat().st_mode & 0o777) == (True, b"new", 0o600)
