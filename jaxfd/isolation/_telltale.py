"""Whether a run shows a known fault at all, where the fault is too weak for the model to detect.

A detector watches every frequency and channel at once. Knowing the fault, one can look in a single place.
"""

from typing import NamedTuple

import numpy as np

from jaxfd.isolation._signature import FLOOR, WIDTHS, Signature

SIGMAS = 4.0


class Telltale(NamedTuple):
    """The band, and the mix of channels, (channel,), in which a fault's examples most clearly add power.

    quiet: the median power there in the other faults' examples, which stand in for a healthy machine.
    rows:  how many rows that rests on.
    """

    band: int
    mix: np.ndarray
    quiet: float
    rows: float

    def shows(self, query: Signature) -> bool:
        """Whether the query has more power there than chance explains."""
        power = np.vdot(self.mix, query.spectra[self.band] @ self.mix).real
        variance = (1 / query.rows + 1 / self.rows) * 2 / WIDTHS[self.band]
        # A mean of n spectral values is gamma distributed, so its cube root is normal, with variance 1 / 9n.
        return bool(np.cbrt(power / self.quiet) > 1 + SIGMAS * np.sqrt(variance / 9))


def telltale(templates: Signature, usual: np.ndarray, own: np.ndarray) -> Telltale:
    """Of the fault whose examples `own` marks, (example,)."""
    bands = templates.spectra[:, :-1]
    whiten = np.linalg.inv(np.linalg.cholesky(usual[:-1].astype(complex)))
    gains, vectors = np.linalg.eigh(whiten @ bands[own].mean(axis=0) @ whiten.conj().mT)
    mixes = np.matvec(whiten.conj().mT, vectors[..., -1])
    others = ~own if not own.all() else own  # A library's only fault is measured against its own examples.
    quiet = FLOOR + np.median(np.vecdot(mixes, np.matvec(bands[others], mixes)).real, axis=0)
    band = int(np.argmax((gains[:, -1] / quiet - 1) * np.sqrt(WIDTHS)))
    return Telltale(band, mixes[band], float(quiet[band]), float(templates.rows[others].sum()))
