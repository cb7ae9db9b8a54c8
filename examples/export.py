"""Export a fitted detector, and run it in a process that has JAX and does not import jaxfd."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jaxfd
from jaxfd import export, simulate

DEPLOYED = """
import pathlib, jax, numpy as np

detector = jax.export.deserialize(pathlib.Path("detector.jax").read_bytes())
np.save("scores.npy", detector.call(np.load("rows.npy")))
"""


def main() -> None:
    model = jaxfd.fit(simulate.run(1.0, seed=0), method="linear")
    rows = simulate.run(0.5, faults="F1", seed=1).values

    with tempfile.TemporaryDirectory() as folder:
        size = Path(folder, "detector.jax").write_bytes(
            export.score(model, platforms=["cpu", "cuda"]).serialize()
        )
        np.save(Path(folder, "rows.npy"), rows)
        subprocess.run([sys.executable, "-c", DEPLOYED], cwd=folder, check=True)
        scores = np.load(Path(folder, "scores.npy"))

    same = np.allclose(scores, jaxfd.score(model, rows), rtol=1e-3, atol=1e-3, equal_nan=True)
    print(f"{size:,} bytes; {np.sum(scores > 1)} rows alarm; the same scores as jaxfd: {same}")


if __name__ == "__main__":
    main()
