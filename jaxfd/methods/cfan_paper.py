"""`cfan-paper`: the Cycle-Flow paper as printed. It is here for comparison; `cfan` is the form that detects."""

from typing import ClassVar

from jaxfd.flows.printed import PrintedCycleFlow
from jaxfd.methods.reconstruction import Reconstruction
from jaxfd.stages.baselines import CycleResidual, Residual


class CfanPaper(Reconstruction):
    """Eqs 25–42, with the sizes of Table 2. At that table's learning rate, 0.01, training diverges."""

    name: ClassVar[str] = "cfan-paper"
    residual: ClassVar[type[Residual]] = CycleResidual

    def objective(self, channels: int) -> PrintedCycleFlow:
        return PrintedCycleFlow(channels)
