"""A closed-loop model of a CRH2-type traction drive, with faults injected inside its control loop."""

from jaxfd.simulate.conditions import CONDITIONS, Condition
from jaxfd.simulate.drive import CHANNELS, RATE, Drive
from jaxfd.simulate.faults import FAULTS, Fault
from jaxfd.simulate.loop import Inputs, Trace
from jaxfd.simulate.runs import inputs, labels, run, trace

__all__ = [
    "CHANNELS",
    "CONDITIONS",
    "FAULTS",
    "RATE",
    "Condition",
    "Drive",
    "Fault",
    "Inputs",
    "Trace",
    "inputs",
    "labels",
    "run",
    "trace",
]
