"""Templates of known faults, the distance to them, and which of them can be told apart."""

import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxfd.isolation._signature import (
    VIEWS,
    Signature,
    chance,
    compare,
    shared_rows,
    signature,
    stack,
    usual_spectra,
    with_usual,
)
from jaxfd.isolation._telltale import Telltale, telltale
from jaxfd.model import Model
from jaxfd.recording import listing
from jaxfd.stages import Predict

PIECES = (8, 32, 128, 512, 2048, 2**62)
CLEARLY = 0.7
SPLITS = 8
LEAST_NOISE = 1e-6
MARGIN = 1.1
REACH = 2 / 3  # Of the way from an example's own fault to another, on a log scale.
MOST_DOUBT = 2.0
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
    limits:    each template's narrow and wide threshold in eq 47, (length, 2, example).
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
        """The distance to each template, and its threshold for this query, (example,) each.

        The wide threshold admits other sizes of a fault. It could also admit no fault at all, so it holds only
        where the query's spectrum is clearly nearer to the template's than to the usual one.
        """
        rows = shared_rows(query, self.templates)
        found = _against(query, *self._on_device, rows)
        z = found / (_at(rows, self.lengths, self.noise) + self.scatter)
        narrow, wide = _at(rows, self.lengths, self.limits) * self.doubts
        spectral = _spectral(z)
        limits = np.where(spectral[:-1] < CLEARLY * spectral[-1], wide, narrow)
        return self.doubts * _pooled(z[:-1], self.features), np.asarray(limits)

    @functools.cached_property
    def doubts(self) -> np.ndarray:
        """A factor on each template's distances: above 1 if it is nearer to another fault than to its own.

        It keeps a mislabelled example from taking the queries of the fault that it really shows.
        """
        same = self.kinds[:, None] == self.kinds
        own, other = (_nearest(self.distances, among)[1] for among in (same, ~same))
        return np.clip(np.nan_to_num(own, posinf=0) / np.maximum(other, LEAST_NOISE), 1, MOST_DOUBT)

    @functools.cached_property
    def telltales(self) -> list[Telltale]:
        """Where to look for each fault in `names`."""
        return [telltale(self.templates, self.usual, self.kinds == kind) for kind in range(len(self.names))]

    @functools.cached_property
    def _on_device(self) -> tuple[Signature, jax.Array]:
        return jax.device_put((with_usual(self.templates, self.usual), self.usual))

    def isolatability(self) -> list[Pair]:
        """Every pair of faults, and whether the examples show that they can be told apart."""
        nearest = np.column_stack(
            [_nearest(self.distances, self.kinds[None] == k)[1] for k in range(len(self.names))]
        )
        own = np.nan_to_num(nearest[np.arange(len(nearest)), self.kinds], posinf=_alike(len(nearest)))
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

    extended = with_usual(templates, usual)
    shared = [shared_rows(query, templates) for query in signatures]
    found = np.array(
        [_against(q, extended, usual, rows) for q, rows in zip(signatures, shared, strict=True)]
    )[:, :-1]
    expected = np.array([_at(rows, lengths, noise) for rows in shared])[:, None]
    excess = np.maximum(found - expected, 0)
    excess[np.diag_indices(len(kinds))] = np.inf
    # Only an example with another of its own fault says how far apart alike runs are.
    repeated = np.bincount(kinds)[kinds] > 1
    scatter = np.median(excess.min(axis=1)[repeated], axis=0) if repeated.any() else np.zeros(VIEWS)
    distances = _pooled(found / (expected + scatter), features)

    def apart(others: Signature) -> np.ndarray:
        """How far each example would be from its counterpart, were it of each length, (length, example)."""
        exact = np.array([compare(templates, others, usual, rows) for rows in lengths.tolist()])
        missing = np.maximum(1 - lengths[:, None] / np.array(shared), 0)[..., None] * noise[:, None]
        return np.maximum(_pooled((exact + missing) / (noise[:, None] + scatter), features), 1)

    def neighbours(among: np.ndarray, none: float) -> np.ndarray:
        index, distance = _nearest(distances, among)
        return np.where(np.isfinite(distance), apart(Signature(*(x[index] for x in templates))), none)

    # The narrow threshold lies just past the same fault's nearest example, and the wide one short of another's.
    own, other = (
        neighbours(kinds[:, None] == kinds, _alike(len(kinds))),
        neighbours(kinds[:, None] != kinds, 0),
    )
    limits = np.stack([MARGIN * own, np.maximum(MARGIN * own, own ** (1 - REACH) * other**REACH)], axis=1)
    return Library(
        model, names, features, whiten, kinds, templates, usual, lengths, noise, scatter, distances, limits
    )


def _against(query: Signature, templates: Signature, usual: ArrayLike, rows: float) -> np.ndarray:
    """The divergence from each template, (example, view)."""
    return np.asarray(compare(Signature(*(x[None] for x in query)), templates, usual, rows), np.float64)


def _pooled(z: np.ndarray, features: str) -> np.ndarray:
    """One distance from each view's divergence over its usual size, (..., view). Alike runs are about 1 apart.

    The three parts are multiplied, so that none drowns the others however large it is.
    """
    waveform, statistics = (1 + z[..., -2]) / 2, (1 + z[..., -1]) / 2
    if features != "all":
        return statistics
    return _spectral(z) * waveform * statistics**0.2


def _spectral(z: np.ndarray) -> np.ndarray:
    """The fourth-power mean over the bands, because a fault often shows in only a few."""
    return np.mean(z[..., :-2] ** 4, axis=-1) ** 0.25


def _alike(examples: int) -> float:
    """The distance that two runs of one fault seldom exceed. It is more where few examples set the usual spectra."""
    return 1.5 + 6 / examples**2


def _nearest(distances: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each example's nearest other example of those that `among` allows, and its distance: infinite if none."""
    apart = np.where(among & ~np.eye(len(distances), dtype=bool), distances, np.inf)
    return apart.argmin(axis=1), apart.min(axis=1)


def _at(rows: float, lengths: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The row of a table, (length, ...), for this many rows: a power law between its neighbours."""
    place = float(np.interp(math.log(rows), np.log(lengths), np.arange(len(lengths))))
    below, above = table[math.floor(place)], table[math.ceil(place)]
    return below * (above / below) ** (place % 1)


def _noise(examples: list[np.ndarray], channels: int, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median divergence between a piece of an example's first half and its second half, by length."""
    turns = -(-SPLITS // len(examples))  # Few examples are each cut in several places.
    halves = [
        [np.array_split(np.roll(x, i * len(x) // (2 * turns), 0), 2) for x in examples] for i in range(turns)
    ]
    seconds = [stack([signature(second, channels) for _, second in turn]) for turn in halves]
    lengths: list[float] = []
    noise = []
    for size in PIECES:
        pieces = [stack([signature(first[-size:], channels) for first, _ in turn]) for turn in halves]
        length = shared_rows(pieces[0], seconds[0])
        if not lengths or length > 1.3 * lengths[-1]:
            lengths.append(length)
            found = [compare(a, b, usual, length) for a, b in zip(pieces, seconds, strict=True)]
            noise.append(np.median(np.vstack(found), axis=0))
    for _ in range(2):  # A whole example has more rows than its halves can show.
        noise.append(noise[-1] * chance(2 * lengths[-1], channels) / chance(lengths[-1], channels))
        lengths.append(2 * lengths[-1])
    return np.array(lengths), np.maximum(noise, LEAST_NOISE, dtype=np.float64)
