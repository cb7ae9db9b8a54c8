"""The data that each method is given, and the runs that it is tested on."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import jaxfd
from jaxfd import Model, Recording, metrics, simulate

FAR = 0.02
FOUND = 0.9  # The FDR from which a fault counts as found.
KINDS = ("F1", "F2", "F3", "F4")
# Seconds between faults: longer than any window, and such that ten of them spread over the dynamic cycle.
EVERY = 0.3073


@dataclass(frozen=True)
class Plan:
    """`events` is per fault in dynamic running, and `sizes` are multiples of each fault's default."""

    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    healthy_seconds: float = 10.0
    generous_seconds: float = 3.0
    events: int = 10
    sizes: tuple[float, ...] = tuple(2 ** (k / 2) for k in range(-4, 9))
    steps: int | None = None  # Of training. By default, each method's own.


QUICK = Plan(seeds=(0,), healthy_seconds=1.0, generous_seconds=0.3, events=2, sizes=(1, 4, 16), steps=100)


class Budget(NamedTuple):
    source: Recording
    target: list[np.ndarray]


def budgets(plan: Plan, seed: int) -> dict[str, Budget]:
    """The paper's 1,000 steady rows, then 200 dynamic and 50 steady ones; and seconds of each condition."""
    steady = _run(plan.generous_seconds, "steady", seed, 0).values
    dynamic = _run(max(plan.generous_seconds, 1), "dynamic", seed, 1).values
    spread_over_the_cycle = [dynamic[start : start + 50] for start in range(1250, simulate.RATE, 2500)]
    return {
        "paper": Budget(_run(0.1, "steady", seed, 0), [*spread_over_the_cycle, steady[-50:]]),
        "generous": Budget(_run(plan.generous_seconds, "steady", seed, 0), [dynamic[: len(steady)]]),
    }


def detectors(method: str, budget: Budget, seed: int, **options: Any) -> tuple[Model, Model]:
    """Before and after `adapt`."""
    first = jaxfd.fit(budget.source, method, FAR, seed, **options)
    return first, jaxfd.adapt(first, budget.target, seed)


@functools.lru_cache(2)
def healthy(plan: Plan, condition: str, seed: int) -> list[Recording]:
    return [_run(plan.healthy_seconds / 2, condition, seed, use) for use in (2, 3)]


@functools.lru_cache(64)
def faulty(plan: Plan, condition: str, seed: int, kind: str, size: float) -> Recording:
    """The paper tests 500 faulty rows of each kind in dynamic running, and 1,000 in steady."""
    events = plan.events * (2 if condition == "steady" else 1)
    fault = simulate.Fault(kind, onset=EVERY, every=EVERY, size=size * simulate.FAULTS[kind].size)
    return _run((events + 0.99) * EVERY, condition, seed, 4 + KINDS.index(kind), fault)


def healthy_scores(model: Model, plan: Plan, condition: str, seed: int) -> np.ndarray:
    return np.concatenate([jaxfd.detect(model, run).score for run in healthy(plan, condition, seed)])


def equal_limit(healthy: np.ndarray) -> float:
    """The limit that gives exactly `FAR` on these fault-free scores."""
    return metrics.limit_at(np.zeros(len(healthy)), healthy, FAR)


def detection_rates(model: Model, limit: float, plan: Plan, seed: int) -> np.ndarray:
    """FDR in dynamic running, (kind, size)."""

    def rate(run: Recording) -> float:
        # Rows that no faulty row's score depends on are left out, which saves most of the time.
        ahead = np.cumsum(np.r_[0, run.labels, np.zeros(model.memory)])
        kept = ahead[model.memory + 1 :] > ahead[: len(run)]
        return metrics.detection_rate(run.labels[kept], jaxfd.detect(model, run.values[kept]).score, limit)

    return np.array([[rate(faulty(plan, "dynamic", seed, k, size)) for size in plan.sizes] for k in KINDS])


def size_found(rates: np.ndarray, sizes: tuple[float, ...]) -> float:
    """Where FDR first reaches `FOUND`, interpolated in the size's logarithm. Infinite if it never does."""
    if rates.max() < FOUND:
        return np.inf
    first = int(np.argmax(rates >= FOUND))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.exp(np.interp(FOUND, rates[around], np.log(sizes)[around])))


def _run(seconds: float, condition: str, seed: int, use: int, *faults: simulate.Fault) -> Recording:
    """Each use of each seed has its own noise and phases."""
    return simulate.run(seconds, condition, faults, seed=10 * seed + use)
