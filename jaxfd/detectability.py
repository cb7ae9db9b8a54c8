"""What a `pca`, `deep-pca` or `fnr` model sees, and the faults that it can detect (Deep PCA paper, 3.1).

A model has one set of statistics for the data it was fitted to, and one more for each `adapt`. `condition`
counts them from 0, and the default is the latest.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxfd import blocks, inputs
from jaxfd.model import Model
from jaxfd.stages import DeepPca, Denoise, Enhance, Limits, Scale, Stage, conditions

STEPS = {Scale: "raw", Denoise: "denoised", Enhance: "enhanced"}


class Statistics(NamedTuple):
    """Each row's T² and SPE, (time, statistic), and their KDE limits at 0.98, (statistic,)."""

    names: tuple[str, ...]
    values: np.ndarray
    limits: np.ndarray


class Terms(NamedTuple):
    """Eqs 32–33, (time, statistic) each: a faulty row's statistic is `healthy + 2 · cross + fault`."""

    names: tuple[str, ...]
    healthy: np.ndarray
    cross: np.ndarray
    fault: np.ndarray
    limits: np.ndarray


def statistics(model: Model, x: Any, condition: int = -1) -> Statistics:
    """The statistics of eqs 30–31 and the limits of eqs 36–37. A row that cannot be judged is NaN."""
    steps, stage, _ = _parts(model, condition)
    scores = _scores(stage, _through(model, steps, x)[-1])
    return Statistics(stage.names, scores**2 @ stage.weights.T, np.array(stage.limits))


def signals(model: Model, x: Any, condition: int = -1) -> dict[str, np.ndarray]:
    """`x` less its healthy mean, (time, channel) in the sensors' units: "raw", then "denoised" and "enhanced"."""
    steps = _parts(model, condition)[0]
    outputs = zip(steps, _through(model, steps, x), strict=True)
    return {STEPS[type(step)]: y * steps[0].spread for step, y in outputs}


def terms(model: Model, healthy: Any, faulty: Any, condition: int = -1) -> Terms:
    """Split the statistics of `faulty`, which is the recording `healthy` with a fault added.

    For `fnr`, the fault is the difference between the two once they are enhanced.
    """
    steps, stage, _ = _parts(model, condition)
    normal, total = (_scores(stage, y) for y in _twins(model, steps, healthy, faulty)[-1])
    fault = total - normal
    own, cross, added = (product @ stage.weights.T for product in (normal**2, normal * fault, fault**2))
    return Terms(stage.names, own, cross, added, np.array(stage.limits))


def fault_to_noise(model: Model, healthy: Any, faulty: Any, condition: int = -1) -> dict[str, float]:
    """The fault-to-noise ratio after each step, in dB, for recordings as in `terms`.

    The noise is all that a step leaves of `healthy`. The ratio is the fault's mean square once that noise is
    whitened, so units do not matter, and the raw signal gets the credit for what PCA alone can cancel.
    """
    steps = _parts(model, condition)[0]
    pairs = _twins(model, steps, healthy, faulty)
    rows = ~np.isnan(np.add(*pairs[-1]).sum(axis=1))
    if rows.sum() <= len(model.channels):
        raise ValueError(f"expected more judged rows than channels, got {rows.sum()}: give longer recordings")
    ratios = {}
    for step, (normal, total) in zip(steps, pairs, strict=True):
        fault = total[rows] - normal[rows]
        noise = np.cov(normal[rows].T) + 1e-9 * np.eye(fault.shape[1])
        power = np.trace(np.linalg.solve(noise, fault.T @ fault)) / fault.size
        ratios[STEPS[type(step)]] = float(10 * np.log10(power)) if power else -np.inf
    return ratios


def smallest_bias(model: Model, directions: ArrayLike | None = None, condition: int = -1) -> np.ndarray:
    """The smallest lasting bias that alarms on about half of the rows, for each channel in its own unit.

    With `directions`, (..., channel), it is the multiple of each. By eqs 38–39, the fault's own term must
    carry some statistic from its usual value to its limit, in some window. Wavelet steps pass a bias unchanged.
    """
    steps, stage, alarm = _parts(model, condition)
    channels = len(model.channels)
    fault = np.eye(channels) if directions is None else np.asarray(directions, float)
    if fault.shape[-1:] != (channels,) or not (np.isfinite(fault).all() and fault.any(axis=-1).all()):
        raise ValueError(f"expected finite directions other than 0, of shape (..., {channels}); got {fault}")
    rise = (fault / steps[0].spread @ stage.whiten.T) ** 2 @ stage.weights.T / stage.limits
    # A periodic statistic's long means come closer to their limits than the alarm's bases are allowed to.
    mean = stage.weights.sum(axis=1) / stage.limits
    usual = np.where((alarm.bases < mean) & (mean < alarm.limits), mean, alarm.bases)
    return (rise / (alarm.limits - usual).min(axis=0)).max(axis=-1) ** -0.5


def _parts(model: Model, condition: int) -> tuple[list[Any], Any, Any]:
    """The steps before Deep PCA, that stage, and its alarm, with NumPy arrays in them."""
    chains = conditions(model.pipeline) if isinstance(model, Model) else []
    if not chains or [type(stage) for stage in chains[0].stages[-2:]] != [DeepPca, Limits]:
        got = getattr(model, "method", type(model).__name__)
        raise ValueError(f"expected a model fitted with pca, deep-pca or fnr, got {got}")
    if condition not in range(-len(chains), len(chains)):
        raise ValueError(f"condition must be from 0 to {len(chains) - 1} for this model, got {condition!r}")
    *steps, stage, alarm = jax.device_get(chains[int(condition)]).stages
    return steps, stage, alarm


def _through(model: Model, steps: list[Stage], x: Any) -> list[np.ndarray]:
    """The scaled signal after each step, with a row for each row of `x`."""
    y, inserted = inputs.unbroken(inputs.for_model(model, x))
    centre, outputs = np.asarray(model.centre), []
    for step in steps:
        y, centre = blocks.sweep_host(step, y, centre), np.zeros_like(centre)
        outputs.append(np.delete(y, inserted, axis=0).astype(float))
    return outputs


def _twins(
    model: Model, steps: list[Stage], healthy: Any, faulty: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    normal, total = (_through(model, steps, x) for x in (healthy, faulty))
    if len(normal[0]) != len(total[0]):
        raise ValueError(
            f"expected one recording with and without the fault, got {len(total[0])} and {len(normal[0])} rows"
        )
    return list(zip(normal, total, strict=True))


def _scores(stage: DeepPca, y: np.ndarray) -> np.ndarray:
    return (y - np.asarray(stage.mean)) @ np.asarray(stage.whiten).T
