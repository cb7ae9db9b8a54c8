"""One of the two processes of test_hosts.py: `python -m tests.sharding.worker ADDRESS PROCESS SCENE`."""

import os
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

import jaxfd
from jaxfd import fleet, sharding
from jaxfd.reference import detector as reference
from tests.signals import machine


def listening():
    """The addresses at which this process listens, as the kernel writes them."""
    own = {os.path.realpath(link).rpartition("[")[2][:-1] for link in Path("/proc/self/fd").iterdir()}
    tables = [path.read_text() for path in Path("/proc/self/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and row[9] in own}


def agree(scores, model, x):
    np.testing.assert_allclose(scores, reference.score(model, x), rtol=5e-3, atol=5e-3)


def whole(model, x):
    runs = [machine(2000, seed) for seed in range(3)]
    machines = fleet.fit(runs, steps=50, devices=jax.devices())
    for own, run, result in zip(machines, runs, fleet.detect(machines, runs, jax.devices()), strict=True):
        agree(result.score, own, run)
    shared = sharding.fit(runs[2], steps=50)
    np.testing.assert_allclose(shared.notes["validation"], machines[2].notes["validation"], rtol=0.01)
    agree(multihost_utils.process_allgather(sharding.score(model, jnp.asarray(x)), tiled=True), model, x)
    if sys.platform == "linux":
        assert listening() <= {"0100007F", "0000000000000000FFFF00000100007F"}, listening()
        assert listening()


if __name__ == "__main__":
    address, process, scene = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    sharding.join(address, 2, process, timeout=60 if scene == "whole" else 10)
    model, x = jaxfd.fit(machine(3000), "linear"), machine(4000, 1).astype(np.float32)
    agree(sharding.detect(model, x).score, model, x)
    if scene == "whole":
        whole(model, x)
    elif scene.endswith(str(process)):
        signal.raise_signal(getattr(signal, scene[:-1]))
    sharding.detect(model, x)
    print("finished")
