"""Affine coupling flows in Flax Linen, and their adversarial training. They can be used without a detector."""

from jaxfd.flows.adversarial import CycleFlow
from jaxfd.flows.networks import CouplingFlow, Perceptrons
from jaxfd.flows.training import Objective, Schedule, Training, train

__all__ = ["CouplingFlow", "CycleFlow", "Objective", "Perceptrons", "Schedule", "Training", "train"]
