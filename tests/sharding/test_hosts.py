"""Two real processes on loopback."""

import contextlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.extend.backend
import pytest

from jaxfd import sharding


@contextlib.contextmanager
def workers(scene, processes=(0, 1)):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with contextlib.ExitStack() as stack:
        started = []
        for process in processes:
            worker = subprocess.Popen(
                [sys.executable, "-m", "tests.sharding.worker", address, str(process), scene],
                cwd=Path(__file__).parents[2],
                env=env | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            started.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        yield started


@pytest.mark.slow
def test_two_processes_give_the_results_of_one():
    with workers("whole") as both:
        for worker in both:
            output = worker.communicate(timeout=180)[0]
            assert worker.returncode == 0, output
            assert "finished" in output


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["SIGKILL1", "SIGKILL0", "SIGSTOP1"])
def test_a_lost_process_ends_the_other_with_an_error(scene):
    with workers(scene) as both:
        survivor = both[1 - int(scene[-1])]
        output = survivor.communicate(timeout=60)[0]
    print(output[-2500:])
    assert survivor.returncode
    assert "finished" not in output
    assert re.search("a process was lost|another task died", output)


@pytest.mark.parametrize("arguments", [("7600", 2, 0), ("127.0.0.1:http", 2, 0), ("127.0.0.1:7600", 2, 2)])
def test_mistakes(arguments):
    with pytest.raises(ValueError, match="expected an address"):
        sharding.join(*arguments)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "[::1]", "LocalHost"])
def test_joining_on_loopback_fails_if_collectives_were_not_held_there(host, monkeypatch):
    """Nothing is opened here: the backend has long started, so the replaced function is never called."""
    jax.devices("cpu")
    cleared = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *args, **options: None)
    monkeypatch.setattr(jax.extend.backend, "clear_backends", lambda: cleared.append(True))
    with pytest.raises(RuntimeError, match="held to loopback"):
        sharding.join(f"{host}:7600", 2, 0)
    assert cleared
