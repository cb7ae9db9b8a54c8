"""Fit every method at each budget, and measure it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import jaxfd
from examples.first_paper import protocol
from examples.first_paper.protocol import FOUND, KINDS, Budget, Plan
from jaxfd import Model, Recording, metrics, simulate

METHODS = ("cfan", "linear", "cfan-paper", "vae", "federated vae")
VAE_STEPS = {"paper": 6000, "generous": 24000}  # Tuning found a gain in longer training only with many rows.
MS = 1000 / simulate.RATE
SHOWN = slice(round(protocol.EVERY * simulate.RATE) - 150, round(protocol.EVERY * simulate.RATE) + 250)

# By budget, method and the name of the measure. The first axis is the seed.
Results = dict[tuple[str, str, str], np.ndarray]
Measures = Iterator[tuple[str, np.ndarray | float]]


def measure(plan: Plan) -> Results:
    results = defaultdict(list)
    for seed in plan.seeds:
        for name, budget in protocol.budgets(plan, seed).items():
            for method, model, curve in _models(plan, budget, seed, VAE_STEPS[name]):
                found = dict(_measures(model, plan, seed), **curve)
                for key, value in found.items():
                    results[name, method, key].append(value)
    return {key: np.array(values) for key, values in results.items()}


def _models(
    plan: Plan, budget: Budget, seed: int, vae_steps: int
) -> Iterator[tuple[str, Model, dict[str, np.ndarray]]]:
    """Each method's detector, and its networks' held-out errors through training."""
    options = {"steps": plan.steps} if plan.steps else {}
    yield "cfan", protocol.detectors("cfan", budget, seed, **options)[1], {}
    yield "linear", protocol.detectors("linear", budget, seed)[1], {}
    first, second = protocol.detectors("cfan-paper", budget, seed, **options)
    yield "cfan-paper", second, {"first": first.notes["validation"], "second": second.notes["validation"]}
    first, second = protocol.detectors("vae", budget, seed, steps=plan.steps or vae_steps)
    yield "vae", first, {"first": first.notes["validation"]}
    yield "federated vae", second, {"second": second.notes["validation"]}


def _measures(model: Model, plan: Plan, seed: int) -> Measures:
    healthy = {name: protocol.healthy_scores(model, plan, name, seed) for name in ("dynamic", "steady")}
    for condition, scores in healthy.items():
        yield from (
            (f"{condition} {k}", v) for k, v in _at_default_size(model, scores, plan, condition, seed)
        )

    limit = protocol.equal_limit(healthy["dynamic"])
    rates = protocol.detection_rates(model, limit, plan, seed)
    yield "rates", rates
    yield "size found", np.array([protocol.size_found(each, plan.sizes) for each in rates])
    timings = np.full((len(KINDS), 2), np.nan)
    for k in np.flatnonzero(rates.max(axis=1) >= FOUND):
        run = protocol.faulty(plan, "dynamic", seed, KINDS[k], plan.sizes[np.argmax(rates[k] >= FOUND)])
        timings[k] = _timing([run], [jaxfd.detect(model, run).score], limit, model.delay)
    yield "timing found", timings


def _at_default_size(model: Model, healthy: np.ndarray, plan: Plan, condition: str, seed: int) -> Measures:
    """What Tables 4–7 and Figures 10–15 and 17 show. Alarms use the model's own limit unless marked as equal."""
    runs = [protocol.faulty(plan, condition, seed, kind, 1) for kind in KINDS]
    scores = [jaxfd.detect(model, run).score for run in runs]
    faulty = [score[run.labels] for run, score in zip(runs, scores, strict=True)]
    pooled = np.concatenate([healthy, *faulty])
    labels = np.arange(len(pooled)) >= len(healthy)
    far, recall = metrics.false_alarm_rate(labels, pooled), metrics.recall(labels, pooled)
    # The paper's accuracies follow from its rates with 10,000 fault-free rows, not the 100,000 that it states.
    weights = [10_000, 4_000 if condition == "steady" else 2_000]
    roc = metrics.roc_curve(labels, pooled)

    yield "far", far
    yield "recall", recall
    yield "accuracy", np.average([1 - far, recall], weights=weights)
    yield "auc", metrics.roc_auc(labels, pooled)
    yield "roc", np.interp(np.linspace(0, 1, 201), roc.far, roc.fdr)
    yield "fdr", np.array([np.mean(rows > 1) for rows in faulty])
    yield "equal fdr", np.array([np.mean(rows > protocol.equal_limit(healthy)) for rows in faulty])
    yield (
        "events found",
        np.mean([metrics.event_scores(r.labels, s).recall for r, s in zip(runs, scores, strict=True)]),
    )
    yield "timing", _timing(runs, scores, 1.0, model.delay)
    yield (
        "timing by kind",
        np.array([_timing([r], [s], 1.0, model.delay) for r, s in zip(runs, scores, strict=True)]),
    )
    yield "current", np.array([run.values[SHOWN, 0] for run in runs])
    yield "score", np.array([score[SHOWN] for score in scores])


def _timing(runs: list[Recording], scores: list[np.ndarray], limit: float, look_ahead: int) -> np.ndarray:
    """The mean delay of the faults that raise an alarm, and the mean time until their last alarm ends, in ms."""
    labels, score = np.concatenate([run.labels for run in runs]), np.concatenate(scores)
    delays, overhangs = metrics.delays(labels, score, limit), metrics.overhangs(labels, score, limit)
    found = ~np.isnan(delays)
    if not found.any():
        return np.full(2, np.nan)
    return MS * (look_ahead + np.array([delays[found].mean(), overhangs[found].mean()]))
