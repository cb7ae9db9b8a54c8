"""The command line as a whole process, cold and with a warm compilation cache.

The peer is the least that any JAX program pays: importing JAX and one trivial jitted call.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jaxfd
from benchmarks.harness import Cases, Job
from benchmarks.suites.detector import drive

BASELINE = "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"
FIT, DETECT = "fit healthy.csv -o new.npz", "detect model.npz later.csv"


def cases(quick: bool) -> Cases:
    yield "detect 4,600 × 7, warm cache", functools.partial(command, DETECT, True, 1.5)
    yield "fit 1,500 × 7, cold", functools.partial(command, FIT, False, 10)
    if not quick:
        yield "detect 4,600 × 7, cold", functools.partial(command, DETECT, False, 10)
        yield "fit 1,500 × 7, warm cache", functools.partial(command, FIT, True, 10)
        yield "--help", functools.partial(command, "--help", False, 0.5)


@functools.cache
def _folder() -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory()
    for name, x in (("healthy", drive(1500, 0)), ("later", drive(4600, 1))):
        table = np.column_stack([np.arange(len(x)) / 1e4, x])
        np.savetxt(
            Path(folder.name, f"{name}.csv"), table, "%.7g", ",", header="time,a,b,c,d,e,f,g", comments=""
        )
    jaxfd.save(jaxfd.fit(jaxfd.read(Path(folder.name, "healthy.csv"))), Path(folder.name, "model.npz"))
    return folder


def command(arguments: str, warm: bool, most: float) -> Job:
    folder = Path(_folder().name)
    settings = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    settings |= {
        "XDG_CACHE_HOME": str(folder / "cache"),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }

    def python(*words: str) -> None:
        subprocess.run(
            [sys.executable, *words], cwd=folder, env=settings, check=True, stdout=subprocess.DEVNULL
        )

    def ours() -> None:
        if not warm:
            shutil.rmtree(folder / "cache", ignore_errors=True)
        python("-m", "jaxfd", *arguments.split())

    return Job(ours, peers={"import jax, one call": lambda: lambda: python("-c", BASELINE)}, goal=1 / most)
