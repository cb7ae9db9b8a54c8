"""A filter that flattens the examples' spectra, so that a strong line does not leak into every band."""

import jax
import numpy as np

from jaxfd.rows import depths
from jaxfd.stages import Predict

LAGS = (32, 16, 8, 4, 2, 1, 0)
MAX_REGRESSORS = 512
ROWS_PER_REGRESSOR = 10
SAMPLE = 4096
RIDGE = 1e-6
FAULTY_WEIGHT = 0.01  # Where there are other rows, the filter should leave the faults' own lines standing.


def whitening(runs: list[np.ndarray], faulty: list[np.ndarray]) -> Predict:
    """Fit one predictor to scaled runs, (time, channel), in which `faulty` marks the fault's rows.

    The divergence between two spectra hardly depends on a filter that both have passed through, so faulty rows
    will do where there are no others. Each run's faulty rows and its other rows are taken about their own means,
    or the filter would learn to remove an offset.
    """
    d, rng = runs[0].shape[1], np.random.default_rng(0)
    run_depths = [depths(x) for x in runs]
    lags = next(lags for lags in LAGS if _supported(lags, d, run_depths, faulty))
    gram, count = np.zeros((d * (lags + 1),) * 2), 0.0
    for x, depth, chosen in zip(runs, run_depths, faulty, strict=True):
        sample = rng.permutation(np.flatnonzero(depth > lags))[:SAMPLE]
        for rows, weight in ((sample[chosen[sample]], FAULTY_WEIGHT), (sample[~chosen[sample]], 1)):
            if not len(rows):
                continue
            lagged = x[rows[:, None] - np.arange(lags + 1)].reshape(len(rows), -1).astype(np.float64)
            lagged -= lagged.mean(axis=0)
            # A violent fault must not take the fit over.
            gram += lagged.T @ lagged * (weight / max(1, np.mean(lagged**2)))
            count += weight * len(rows)
    w = np.linalg.solve(gram / count + RIDGE * np.eye(len(gram)), np.eye(len(gram), d))
    taps = np.linalg.solve(np.linalg.cholesky(w[:d]), w.T).reshape(d, lags + 1, d).swapaxes(0, 1)
    return Predict(
        jax.device_put(taps.astype(np.float32)), jax.device_put(np.zeros(d, np.float32)), keeps_input=True
    )


def _supported(lags: int, channels: int, run_depths: list[np.ndarray], faulty: list[np.ndarray]) -> bool:
    """Whether there are rows enough to fit this many lags, and every example keeps most of its fault."""
    rows = sum(min(int(np.sum(depth > lags)), SAMPLE) for depth in run_depths)
    faults = (depth[chosen] for depth, chosen in zip(run_depths, faulty, strict=True))
    kept = all(np.mean(depth[depth > 0] > lags) >= 0.75 for depth in faults)
    return kept and lags * channels <= min(MAX_REGRESSORS, rows / ROWS_PER_REGRESSOR)
