"""The steps that detectors are made of. Subclass `Stage` to add your own."""

from jaxfd.stages.base import Chain, Lowest, Stage, chain, conditions, lowest, static
from jaxfd.stages.baselines import CycleResidual, VaeResidual
from jaxfd.stages.deep_pca import DeepPca
from jaxfd.stages.denoise import Denoise
from jaxfd.stages.energy import Energy
from jaxfd.stages.enhance import Enhance
from jaxfd.stages.flow import Flow
from jaxfd.stages.limits import Limits
from jaxfd.stages.predict import Predict
from jaxfd.stages.scale import Scale

__all__ = [
    "Chain",
    "CycleResidual",
    "DeepPca",
    "Denoise",
    "Energy",
    "Enhance",
    "Flow",
    "Limits",
    "Lowest",
    "Predict",
    "Scale",
    "Stage",
    "VaeResidual",
    "chain",
    "conditions",
    "lowest",
    "static",
]
