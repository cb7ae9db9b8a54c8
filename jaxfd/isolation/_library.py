"""Templates of known faults, the distance to them, and which of them can be told apart."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from jaxfd.isolation._signature import VIEWS, Signature, compare, shared_rows, signature, stack, usual_spectra
from jaxfd.model import Model
from jaxfd.recording import listing
from jaxfd.stages import Predict

PIECES = (8, 32, 128, 512, 2048, 2**62)
LEAST_NOISE = 1e-6
ALIKE = 1.5  # The distance that two runs of one fault seldom exceed by chance.
MARGIN = 1.1
REACH = 2 / 3  # Of the way from an example's own fault to another, on a log scale.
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
    lengths:   the numbers of rows at which `noise` and `limits` are tabulated, (length,).
    noise:     the divergence that chance alone gives, (length, view).
    scatter:   what else usually differs between neighbouring examples, (view,).
    distances: between the examples, (example, example).
    limits:    each template's threshold in eq 47, (length, example).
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
    limits: np.ndarray

    def match(self, query: Signature) -> tuple[np.ndarray, np.ndarray]:
        """The distance to each template, and its threshold for a query of this length, (example,) each."""
        found, rows = _against(query, self.templates, self.usual)
        usual = _at(rows, self.lengths, self.noise) + self.scatter
        return _pooled(found / usual, self.features), _at(rows, self.lengths, self.limits)

    def isolatability(self) -> list[Pair]:
        """Every pair of faults, and whether the examples show that they can be told apart."""
        nearest = np.column_stack(
            [_nearest(self.distances, self.kinds[None] == k)[1] for k in range(len(self.names))]
        )
        own = np.nan_to_num(nearest[np.arange(len(nearest)), self.kinds], posinf=ALIKE)
        pairs = []
        for a, b in itertools.combinations(range(len(self.names)), 2):
            involved = np.isin(self.kinds, (a, b))
            across = np.where(self.kinds == a, nearest[:, b], nearest[:, a])[involved]
            share = float(np.mean(own[involved] < across))
            pairs.append(Pair(self.names[a], self.names[b], float(across.min()), share, share >= ISOLATABLE))
        return pairs

    def __repr__(self) -> str:
        counts = [f"{name} × {n}" for name, n in zip(self.names, np.bincount(self.kinds), strict=True)]
        return f"Library({self.model.method}: {listing(counts)})"


def build(
    model: Model,
    names: tuple[str, ...],
    features: str,
    whiten: Predict,
    kinds: np.ndarray,
    examples: list[np.ndarray],
) -> Library:
    """A library from the features of each example's faulty rows, (time, feature)."""
    signatures = [signature(x, len(model.channels)) for x in examples]
    templates = stack(signatures)
    usual = usual_spectra(templates)
    lengths, noise = _noise(examples, len(model.channels), usual)

    found, shared = zip(*(_against(query, templates, usual) for query in signatures), strict=True)
    chance = np.array([_at(rows, lengths, noise) for rows in shared])[:, None]
    excess = np.maximum(found - chance, 0)
    excess[np.diag_indices(len(kinds))] = np.inf
    # Only an example with another of its own fault says how far apart alike runs are.
    repeated = np.bincount(kinds)[kinds] > 1
    scatter = np.median(excess.min(axis=1)[repeated], axis=0) if repeated.any() else np.zeros(VIEWS)
    distances = _pooled(found / (chance + scatter), features)

    def neighbours(among: np.ndarray, none: float) -> np.ndarray:
        """How far each example would be from its nearest neighbour, were it of each length, (length, example)."""
        index, distance = _nearest(distances, among)
        others = Signature(*(x[index] for x in templates))
        exact = np.array([compare(templates, others, usual, rows) for rows in lengths.tolist()])
        missing = np.maximum(1 - lengths[:, None] / np.array(shared), 0)[..., None] * noise[:, None]
        pooled = _pooled((exact + missing) / (noise[:, None] + scatter), features)
        return np.where(np.isfinite(distance), np.maximum(pooled, 1), none)

    # A threshold lies past the nearest example of the same fault, and short of the nearest of another.
    own, other = neighbours(kinds[:, None] == kinds, ALIKE), neighbours(kinds[:, None] != kinds, 0)
    limits = np.maximum(MARGIN * own, own ** (1 - REACH) * other**REACH)
    return Library(
        model, names, features, whiten, kinds, templates, usual, lengths, noise, scatter, distances, limits
    )


def _against(query: Signature, templates: Signature, usual: np.ndarray) -> tuple[np.ndarray, float]:
    """The divergence from each template, (example, view), and the rows that it rests on."""
    rows = shared_rows(query, templates)
    return np.asarray(compare(Signature(*(x[None] for x in query)), templates, usual, rows), np.float64), rows


def _pooled(z: np.ndarray, features: str) -> np.ndarray:
    """One distance from each view's divergence over its usual size, (..., view). Alike runs are about 1 apart.

    A fault often shows in a few bands only, hence their fourth-power mean. The three parts are multiplied, so
    that none drowns the others however large it is.
    """
    waveform, statistics = (1 + z[..., -2]) / 2, (1 + z[..., -1]) / 2
    if features != "all":
        return statistics
    return np.mean(z[..., :-2] ** 4, axis=-1) ** 0.25 * waveform * statistics**0.2


def _nearest(distances: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each example's nearest other example of those that `among` allows, and its distance: infinite if none."""
    apart = np.where(among & ~np.eye(len(distances), dtype=bool), distances, np.inf)
    return apart.argmin(axis=1), apart.min(axis=1)


def _at(rows: float, lengths: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The row of a table, (length, column), for this many rows: a power law between its neighbours."""
    places = np.arange(len(lengths))
    weights = np.maximum(1 - np.abs(np.interp(np.log(rows), np.log(lengths), places) - places), 0)
    return np.exp(weights @ np.log(table))


def _noise(examples: list[np.ndarray], channels: int, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median divergence between a piece of an example's first half and its second half, by length."""
    seconds = stack([signature(x[len(x) // 2 :], channels) for x in examples])
    lengths: list[float] = []
    noise = []
    for size in PIECES:
        pieces = stack([signature(x[: len(x) // 2][-size:], channels) for x in examples])
        length = shared_rows(pieces, seconds)
        if not lengths or length > 1.3 * lengths[-1]:
            lengths.append(length)
            noise.append(np.median(compare(pieces, seconds, usual, length), axis=0))
    # Past what two halves can show, chance falls as one over the rows.
    lengths += [2 * lengths[-1], 4 * lengths[-1]]
    noise += [noise[-1] / 2, noise[-1] / 4]
    return np.array(lengths), np.maximum(noise, LEAST_NOISE, dtype=np.float64)
