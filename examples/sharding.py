"""Train data-parallel, and cut one recording in time. On a CPU, set JAX_NUM_CPU_DEVICES=2 to have two devices."""

import jax
import numpy as np

import jaxfd
from jaxfd import sharding, simulate


def main() -> None:
    model = sharding.fit(simulate.run(1.0, seed=0), far=0.001, steps=200, batch=32 * jax.device_count())
    run = simulate.run(1.0, faults=simulate.Fault("F1", onset=0.7), seed=1)

    result = sharding.detect(model, run, k=3, n=4)
    print(f"{jax.device_count()} device(s): {result}")
    difference = np.nanmax(np.abs(result.score - jaxfd.detect(model, run).score))
    print(f"largest difference from one device's scores: {difference:.1e}")


if __name__ == "__main__":
    main()
