"""Share a fleet between two processes on this computer. Run it with no arguments, and it starts them both.

On a cluster, each host runs `work` with the first host's address and its own number.
"""

import socket
import subprocess
import sys

import jax
import numpy as np

from jaxfd import fleet, sharding

PROCESSES, MACHINES = 2, 4


def work(address: str, process: int) -> None:
    sharding.join(address, PROCESSES, process)
    healthy, fresh = np.random.default_rng(0).normal(size=(2, MACHINES, 3000, 5))
    fresh[2, 1500:, 0] += 2

    machines = fleet.fit(healthy, method="linear", devices=jax.devices())
    results = fleet.detect(machines, fresh, jax.devices())
    shares = ", ".join(f"{result.alarm.mean():.0%}" for result in results)
    print(
        f"process {process}, with {jax.local_device_count()} of {jax.device_count()} devices: {shares} in alarm"
    )


def main() -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    workers = [subprocess.Popen([sys.executable, __file__, address, str(i)]) for i in range(PROCESSES)]
    codes = [worker.wait() for worker in workers]
    if any(codes):
        sys.exit("a process failed")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        work(sys.argv[1], int(sys.argv[2]))
    else:
        main()
