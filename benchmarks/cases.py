"""The detection cases: which rows of which recordings are fitted, adapted to, healthy and faulty."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxfd


class Trial(NamedTuple):
    """Fit to `source`, adapt to `target` if any, then score each test: (name, rows, healthy, faulty).

    `healthy` and `faulty` pick rows, by slice or by mask. Detection rates are averaged over tests of one name.
    """

    source: list[np.ndarray]
    target: list[np.ndarray]
    tests: list[tuple[str, np.ndarray, slice | np.ndarray, slice | np.ndarray]]


NONE, ALL = slice(0), slice(None)


def data_folder() -> Path:
    return Path(os.environ.get("JAXFD_DATA", Path(__file__).parents[2] / "shared" / "data"))


def converter(folder: Path) -> Iterator[Trial]:
    for path in sorted((folder / "converter").glob("*.csv")):
        x = jaxfd.read(path).values
        yield Trial([x[:1500]], [], [("shorts", x, slice(1500, 2200), slice(2220, 2665))])


def generator(folder: Path) -> Iterator[Trial]:
    channels = ["2-VGERA", "3-VGERB", "4-VGERC", "9-IGERAT", "10-IGERBT", "11-IGERCT", "13-IFD"]
    shorts: dict = defaultdict(lambda: defaultdict(dict))
    for path in sorted((folder / "generator").glob("*.csv")):
        short, point, angle = re.fullmatch(r"(.*)_(ACT.*)_INC(\d+)", path.stem).groups()
        shorts[short][point][int(angle)] = jaxfd.read(path, channels).values
    for points in shorts.values():
        first = points.pop("ACT1200_REA0000")
        source = [first[0][:128], first[90][:128]]
        for runs in points.values():
            tests = [("shorts", runs[angle], slice(32, 128), slice(167, 256)) for angle in (180, 270)]
            yield Trial(source, [runs[0][:128], runs[90][:128]], tests)


def transients(folder: Path) -> Iterator[Trial]:
    steady, a, b = (
        _drive(folder, name).values for name in ("steady_healthy", "dynamic_healthy_a", "dynamic_healthy_b")
    )
    runs = {fault: _drive(folder, f"dynamic_{fault}") for fault in ("pulse", "dropout", "gate")}
    yield Trial(
        [steady], [a], [("", b, ALL, NONE), *((f, r.values, NONE, r.labels) for f, r in runs.items())]
    )


def incipient(folder: Path) -> Iterator[Trial]:
    steady = _drive(folder, "steady_healthy").values
    runs = {fault: _drive(folder, f"steady_{fault}") for fault in ("gain", "bearing", "inverter")}
    tests = [("", steady[20000:], ALL, NONE), *((f, r.values, NONE, r.labels) for f, r in runs.items())]
    yield Trial([steady[:20000]], [], tests)


def tennessee_eastman(folder: Path) -> Iterator[Trial]:
    def run(name: str) -> np.ndarray:
        return jaxfd.read(folder / "tennessee-eastman" / f"{name}.dat.gz", transpose=name == "d00").values

    faults = [("21 faults", run(f"d{k:02}_te"), NONE, slice(160, None)) for k in range(1, 22)]
    yield Trial([run("d00")], [], [("", run("d00_te"), ALL, NONE), *faults])


def varying_noise(folder: Path) -> Iterator[Trial]:
    """Synthetic: three phases whose noise is 5% of a wandering amplitude, with bursts of 15% of the usual one."""
    rng, rows = np.random.default_rng(0), np.arange(30_000)

    def healthy() -> np.ndarray:
        amplitude = np.exp(np.interp(rows, rows[::500], rng.uniform(-1, 1, 60)))[:, None]
        phases = np.sin(0.2 * rows[:, None] + 2 * np.pi / 3 * np.arange(3))
        return amplitude * (phases + 0.05 * rng.normal(size=phases.shape))

    faulty, bursts = healthy(), (rows % 211 < 10) & (rows > 300)
    faulty[bursts, rows[bursts] // 211 % 3] += 0.15 * rng.normal(size=bursts.sum())
    yield Trial([healthy()], [], [("", healthy(), ALL, NONE), ("bursts", faulty, NONE, bursts)])


def _drive(folder: Path, name: str) -> jaxfd.Recording:
    return jaxfd.read(folder / "drive" / f"{name}.csv")


class Case(NamedTuple):
    """`goal` is the detection rate wanted at a false-alarm rate of 2% or less, from the rates that `of` combines."""

    trials: Callable[[Path], Iterator[Trial]]
    goal: float | None = None
    of: Callable = np.mean
    needs_data: bool = True


CASES = {
    "converter shorts": Case(converter, 0.90),
    "generator transfer": Case(generator, 0.65),
    "drive transients": Case(transients, 0.95),
    "drive incipient": Case(incipient, 0.85, np.min),
    "Tennessee Eastman": Case(tennessee_eastman, 0.86),
    "varying noise": Case(varying_noise, needs_data=False),
}
