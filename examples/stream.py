"""Watch a simulated drive in 10 ms blocks, and carry on from a saved state half way through."""

import tempfile
from pathlib import Path

import jaxfd
from jaxfd import simulate
from jaxfd.stream import Stream, Update

BLOCK = 100


def show(update: Update) -> None:
    for event in update.begun:
        print(f"{event.start_time:.4f} s  begins")
    for event in update.events:
        print(f"{event.stop_time:.4f} s  ends, peak {event.peak:.3g}, on {', '.join(event.channels)}")


def main() -> None:
    model = jaxfd.fit(simulate.run(1.0, seed=0), method="linear", far=0.001)
    run = simulate.run(0.5, faults=simulate.Fault("F1", onset=0.3), seed=1)

    stream = Stream(model, k=3, n=4)
    for start in range(0, len(run) // 2, BLOCK):
        show(stream.push(run[start : start + BLOCK]))

    with tempfile.TemporaryDirectory() as folder:
        stream.save(Path(folder, "stream.npz"))
        stream = Stream.load(Path(folder, "stream.npz"))

    for start in range(stream.rows, len(run), BLOCK):
        show(stream.push(run[start : start + BLOCK]))
    show(stream.flush())


if __name__ == "__main__":
    main()
