import numpy as np
import pytest

import jaxfd
from jaxfd.isolation import learn_faults

CHANNELS = ("a", "b", "c")


def three_phases(seed, kind=None, size=1.0, where=slice(500, None), rows=2000, labelled=False):
    rng, t = np.random.default_rng(seed), np.arange(rows)
    x = 5 * np.sin(0.2 * t[:, None] + rng.uniform(0, 7) + 2 * np.pi / 3 * np.arange(3))
    x += 0.2 * rng.normal(size=x.shape)
    labels = np.zeros(rows, bool)
    if kind:
        channel, wave = {
            "high": (0, np.ones(rows)),
            "low": (0, -np.ones(rows)),
            "noise": (0, rng.normal(size=rows)),
            "hum": (1, np.sin(1.3 * t)),
            "whine": (2, np.sin(2.4 * t)),
        }[kind]
        x[where, channel] += size * wave[where]
        labels[where] = True
    return jaxfd.Recording(x, CHANNELS, labels=labels if labelled else None)


@pytest.fixture(scope="session")
def run():
    return three_phases


@pytest.fixture(scope="session")
def model():
    return jaxfd.fit(three_phases(0, rows=6000), "linear")


@pytest.fixture(scope="session")
def examples():
    kinds = enumerate(("high", "low", "noise", "hum"))
    return {k: [three_phases(10 * i + s, k, s, labelled=True) for s in (1, 2)] for i, k in kinds}


@pytest.fixture(scope="session")
def library(model, examples):
    return learn_faults(model, examples)
