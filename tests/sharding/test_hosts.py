"""Two real processes on loopback."""

import contextlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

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
