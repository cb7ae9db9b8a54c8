"""Fault isolation in NumPy. A library is read through its fields."""

from typing import Any

import numpy as np

from jaxfd.reference import detector

BLOCK = 2048
EDGES = 4 * np.unique(np.r_[0, np.round(256 * 2 ** (-np.arange(33) / 4))]).astype(int)
WIDTHS = np.diff(EDGES) / EDGES[-1]


def divergence(
    mean_a: np.ndarray, cov_a: np.ndarray, mean_b: np.ndarray, cov_b: np.ndarray, ridge: float = 1e-4
) -> np.ndarray:
    """Eq 45 of the Deep PCA paper, over any leading axes."""
    d = mean_a.shape[-1]
    a, b = (cov + np.eye(d, dtype=cov.dtype) * ridge for cov in (cov_a, cov_b))
    inverse_a, inverse_b, shift = np.linalg.inv(a), np.linalg.inv(b), mean_a - mean_b
    traces = np.einsum("...ij,...ji", inverse_a, b) + np.einsum("...ij,...ji", inverse_b, a)
    means = np.vecdot(shift, np.matvec(inverse_a + inverse_b, shift))
    return (traces + means).real / 2 - d


def ratios(stage: Any, x: np.ndarray) -> np.ndarray:
    """Eq 40: every detector's statistics over their limits, each in the shortest window that watches it."""
    kind = type(stage).__name__
    if kind == "Lowest":
        return np.hstack([ratios(part, x) for part in stage.stages])
    if kind == "Chain":
        for part in stage.stages[:-1]:
            x = detector.run(part, x)
        return ratios(stage.stages[-1], x)
    limits = np.asarray(stage.limits)
    return x / limits[np.isfinite(limits).argmax(axis=0), np.arange(x.shape[1])]


def distances(library: Any, x: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
    """The distance from these rows of `x`, (time, channel), to each of the library's templates."""
    model, d = library.model, x.shape[1]
    centred = x - np.asarray(model.centre, np.float64)
    signals = detector.run(library.whiten, detector.run(model.pipeline.stages[0], centred))
    r = ratios(model.pipeline, centred)
    mapped = 1 / (1 + np.exp(-r)) if library.features == "sigmoid" else np.log1p(r)
    signals, mapped = (part[rows][~np.isnan(part[rows].sum(axis=1))] for part in (signals, mapped))
    features = np.hstack([signals, np.resize(mapped, (len(signals), mapped.shape[1]))])
    n, p = len(features), features[:, 2 * d :]

    blocks = np.pad(features[:, : 2 * d], ((0, -n % BLOCK), (0, 0))).reshape(-1, BLOCK, 2 * d)
    bins = np.fft.rfft(blocks, axis=1)[:, :-1].transpose(2, 1, 0)
    parts = [*np.split(bins[:d], EDGES[1:-1], axis=1), bins[d:]]
    spectra = np.array([(f := band.reshape(d, -1)) @ f.conj().T / (band.shape[1] * n) for band in parts])

    templates = library.templates
    shared = 1 / (1 / n + 1 / np.median(templates.rows))
    prior = np.r_[4 * d / (shared * WIDTHS), 1e-3 + 1 / shared][:, None, None] * library.usual
    offsets = np.zeros(templates.spectra.shape[:-1])
    offsets[:, [0, -1]] = templates.offsets - features[:, : 2 * d].mean(axis=0).reshape(2, d)
    offsets[:, 0] /= np.sqrt(WIDTHS[0])
    covariance = np.atleast_2d(np.cov(p.T, bias=True))  # Eq 44.
    found = np.column_stack(
        [
            divergence(np.zeros(d), spectra + prior, 2 * offsets, templates.spectra + prior, 0),
            divergence(
                p.mean(axis=0),
                covariance,
                templates.mean,
                templates.covariance.astype(float),
                1e-4 + 1 / shared,
            ),
        ]
    )

    noise = np.exp(
        [np.interp(np.log(shared), np.log(library.lengths), view) for view in np.log(library.noise).T]
    )
    z = found / (noise + library.scatter)
    if library.features != "all":
        return library.doubts * (1 + z[:, -1]) / 2
    bands = np.mean(z[:, :-2] ** 4, axis=1) ** 0.25
    return library.doubts * bands * (1 + z[:, -2]) / 2 * ((1 + z[:, -1]) / 2) ** 0.2
