"""The simulated runs and the fitted models that the figures and tables share."""

import functools

import numpy as np

import jaxfd
from jaxfd import simulate

FAULTS = {"f1": 0.05, "f2": 2.0, "f3": 10.0}  # The simulator's default sizes.
LOADS = (420, 210, 600)  # N·m. Models are fitted to the first, and adapted to the others.
ONSET = 0.5


@functools.cache
def run(seconds, fault=None, times=1, load=LOADS[0], seed=1):
    """A run with a fault of `times` its default size. Runs of one seed differ only by their faults."""
    faults = [simulate.Fault(fault, onset=ONSET, size=times * FAULTS[fault])] if fault else []
    return simulate.run(seconds, simulate.Condition(speed=196, load=load), faults, seed)


@functools.cache
def fitted(seconds, method, loads, **options):
    model = jaxfd.fit(run(seconds, load=loads[0], seed=0), method, **options)
    for load in loads[1:]:
        model = jaxfd.adapt(model, run(seconds, load=load, seed=0))
    return model


class Study:
    def __init__(self, quick):
        self.fit_seconds, self.seconds = (2.0, 1.5) if quick else (8.0, 3.0)
        self.seeds = (1,) if quick else (1, 2, 3)
        self.sizes = (0.5, 4) if quick else (0.125, 0.25, 0.5, 1, 2, 4, 8)

    def run(self, *args, **options):
        return run(self.seconds, *args, **options)

    def model(self, method, loads=LOADS[:1], **options):
        return fitted(self.fit_seconds, method, loads, **options)

    def rate(self, model, fault=None, times=1, loads=LOADS[:1]):
        """The percentage of judged rows that alarm: of the faulty ones, or of a healthy run's."""
        alarms = []
        for x in (self.run(fault, times, load, seed) for load in loads for seed in self.seeds):
            result = jaxfd.detect(model, x)
            alarms.append(result.alarm[result.valid & (x.labels if fault else True)])
        return 100 * np.concatenate(alarms).mean()
