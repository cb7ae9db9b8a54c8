"""Templates of known faults, the distance to them, and which of them can be told apart."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from jaxfd.isolation._signature import Signature, compare, shared_rows, signature, stack, usual_spectra
from jaxfd.model import Model
from jaxfd.recording import listing
from jaxfd.stages import Predict

PIECES = (8, 32, 128, 512, 2048, 2**62)
LEAST_NOISE = 1e-6
ALIKE = 1.5  # The distance that two runs of one fault seldom exceed by chance.
MARGIN = 1.1
ISOLATABLE = 0.9


class Pair(NamedTuple):
    """Two faults: the distance between their closest examples, and the share of their examples that are nearer
    to another example of the same fault than to any of the other. They are isolatable when that is 90% or more.
    """

    first: str
    second: str
    distance: float
    separated: float
    isolatable: bool


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Library:
    """A model and one template for each example of a fault. It holds no rows of any recording.

    kinds:     each example's index in `names`, (example,).
    usual:     the spectra that steady the estimates from few rows.
    noise:     the divergence by chance in each view, (length, view), at each of `lengths` rows.
    scatter:   what else usually differs between neighbouring examples, (view,).
    distances: between the examples, (example, example).
    """

    model: Model
    names: tuple[str, ...]
    features: str
    whiten: Predict
    kinds: np.ndarray
    templates: Signature
    usual: np.ndarray
    lengths: np.ndarray
    noise: np.ndarray
    scatter: np.ndarray
    distances: np.ndarray

    def views(self, query: Signature) -> tuple[np.ndarray, np.ndarray]:
        """The divergence from each template, (example, view), and what chance alone would give, (1, view)."""
        rows = shared_rows(query, self.templates)
        found = compare(Signature(*(x[None] for x in query)), self.templates, self.usual, rows)
        place = np.interp(np.log(rows), np.log(self.lengths), np.arange(len(self.lengths)))
        weights = np.maximum(1 - np.abs(place - np.arange(len(self.lengths))), 0)
        chance = np.exp(weights @ np.log(self.noise)) * min(self.lengths[-1] / rows, 1)
        return np.asarray(found, np.float64), chance[None]

    def pooled(self, found: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """One distance from all views, about 1 between runs of the same fault.

        A fault often shows in a few bands only, hence their fourth-power mean. The three parts are multiplied,
        so that none drowns the others however large it is.
        """
        z = found / (chance + self.scatter)
        waveform, statistics = (1 + z[..., -2]) / 2, (1 + z[..., -1]) / 2
        if self.features != "all":
            return statistics
        return np.mean(z[..., :-2] ** 4, axis=-1) ** 0.25 * waveform * statistics**0.2

    @property
    def limits(self) -> np.ndarray:
        """Each template's threshold in eq 47: past its own fault's nearest example, short of another fault's."""
        own, others = self._neighbours()
        other = others.min(axis=1)
        return np.maximum(MARGIN * own, np.sqrt(own * np.where(np.isfinite(other), other, 0)))

    def isolatability(self) -> list[Pair]:
        """Every pair of faults, and whether the examples show that they can be told apart."""
        own, others = self._neighbours()
        pairs = []
        for a, b in itertools.combinations(range(len(self.names)), 2):
            involved = np.isin(self.kinds, (a, b))
            across = np.where(self.kinds == a, others[:, b], others[:, a])[involved]
            share = float(np.mean(own[involved] < across))
            pairs.append(Pair(self.names[a], self.names[b], float(across.min()), share, share >= ISOLATABLE))
        return pairs

    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Each example's distance to the nearest of its own fault, (example,), and of each other, (example, fault)."""
        apart = self.distances + np.diag(np.full(len(self.kinds), np.inf))
        nearest = np.column_stack([apart[:, self.kinds == k].min(axis=1) for k in range(len(self.names))])
        same = self.kinds[:, None] == np.arange(len(self.names))
        own = np.where(np.isfinite(nearest[same]), nearest[same], ALIKE)
        return own, np.where(same, np.inf, nearest)

    def __repr__(self) -> str:
        counts = [f"{name} × {n}" for name, n in zip(self.names, np.bincount(self.kinds), strict=True)]
        return f"Library({self.model.method}: {listing(counts)})"


def build(
    model: Model,
    names: tuple[str, ...],
    features: str,
    whiten: Predict,
    kinds: np.ndarray,
    rows: list[np.ndarray],
) -> Library:
    """A library from the features of each example's faulty rows."""
    d = len(model.channels)
    signatures = [signature(x, d) for x in rows]
    templates = stack(signatures)
    usual = usual_spectra(templates)
    lengths, noise = _noise(rows, d, usual)
    unset = np.zeros(0)
    library = Library(model, names, features, whiten, kinds, templates, usual, lengths, noise, unset, unset)

    found, chance = map(np.array, zip(*map(library.views, signatures), strict=True))
    excess = np.where(np.eye(len(rows), dtype=bool)[..., None], np.inf, np.maximum(found - chance, 0))
    # Only an example with another of its own fault says how far apart alike runs are.
    repeated = np.bincount(kinds)[kinds] > 1
    scatter = np.median(excess.min(axis=1)[repeated], axis=0) if repeated.any() else np.zeros(found.shape[-1])
    library = dataclasses.replace(library, scatter=scatter)
    return dataclasses.replace(library, distances=library.pooled(found, chance))


def _noise(rows: list[np.ndarray], channels: int, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median divergence between a piece of an example's first half and its second half, by the piece's length."""
    seconds = stack([signature(x[len(x) // 2 :], channels) for x in rows])
    lengths: list[float] = []
    noise = []
    for size in PIECES:
        pieces = stack([signature(x[: len(x) // 2][-size:], channels) for x in rows])
        length = shared_rows(pieces, seconds)
        if not lengths or length > 1.3 * lengths[-1]:
            lengths.append(length)
            noise.append(np.median(compare(pieces, seconds, usual, length), axis=0))
    return np.array(lengths), np.maximum(noise, LEAST_NOISE, dtype=np.float64)
