"""Signals and models that many tests share. Each model is fitted once in a process."""

import functools

import numpy as np

import jaxfd
from jaxfd.methods.base import BUILT_IN, configure

METHODS = list(BUILT_IN)
QUICK = {"steps": 200}


def quick(method):
    """Options that keep a network's training short."""
    return {name: value for name, value in QUICK.items() if hasattr(configure(method, {}), name)}


def machine(rows, seed=0, load=1.0):
    """Three phase currents whose noise follows their size, and a link voltage."""
    rng = np.random.default_rng(seed)
    angle = 0.21 * np.arange(rows)[:, None] + rng.uniform(0, 2 * np.pi)
    currents = 10 * load * np.sin(angle + 2 * np.pi / 3 * np.arange(3))
    currents += (0.03 + 0.02 * np.abs(currents)) * rng.normal(size=(rows, 3))
    return np.hstack([currents, 600 + 0.5 * np.sin(2 * angle) + 0.5 * rng.normal(size=(rows, 1))])


def fit(x, method, **options):
    return jaxfd.fit(x, method, **quick(method), **options)


@functools.cache
def fitted(method):
    return fit(machine(6000), method)


@functools.cache
def adapted(method):
    return jaxfd.adapt(fitted(method), machine(1000, seed=1, load=1.6))
