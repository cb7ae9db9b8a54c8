"""`vae`: the Cycle-Flow paper's baseline, which `adapt` makes its federated VAE."""

import dataclasses
from typing import ClassVar

from jaxfd.flows import Schedule
from jaxfd.flows.variational import Variational
from jaxfd.methods.base import check_number
from jaxfd.methods.reconstruction import Reconstruction
from jaxfd.stages.baselines import Residual, VaeResidual


class Vae(Reconstruction):
    """The networks of Table 3. `beta` weighs the posterior's divergence against the squared error.

    The defaults were tuned on simulated faults. With `beta` 1 and that table's rate, 0.01, it detects next to nothing.
    """

    name: ClassVar[str] = "vae"
    residual: ClassVar[type[Residual]] = VaeResidual
    steps: int = 6000
    beta: float = 1e-5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("beta", self.beta)

    def objective(self, channels: int) -> Variational:
        return Variational(channels, self.beta)

    def schedule(self) -> Schedule:
        return dataclasses.replace(super().schedule(), average=0.98)
