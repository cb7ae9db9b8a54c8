"""Tune the VAE on labelled faults, with seeds that the tables do not use: `python -m examples.first_paper.tuning`."""

import numpy as np

from examples.first_paper import protocol
from examples.first_paper.tables import markdown

PLAN = protocol.Plan(seeds=(100, 101), healthy_seconds=2.0, events=5, sizes=(1, 2, 4))
SETTINGS = [  # beta, rate, steps
    (1, 0.01, 1500),
    (1e-2, 0.01, 1500),
    (1e-4, 0.01, 1500),
    (1e-2, 1e-3, 1500),
    (1e-4, 1e-3, 1500),
    (1e-4, 1e-3, 6000),
    (1e-5, 1e-3, 6000),
    (1e-6, 1e-3, 6000),
    (1e-5, 3e-3, 6000),
    (1e-5, 1e-3, 24000),
]


def merit(**options: float) -> np.ndarray:
    """The federated VAE's mean FDR at equal FAR, over faults, sizes and seeds, for each budget."""
    found = []
    for seed in PLAN.seeds:
        for budget in protocol.budgets(PLAN, seed).values():
            _, model = protocol.detectors("vae", budget, seed, **options)
            limit = protocol.equal_limit(protocol.healthy_scores(model, PLAN, "dynamic", seed))
            found.append(protocol.detection_rates(model, limit, PLAN, seed).mean())
    return np.reshape(found, (len(PLAN.seeds), -1)).mean(axis=0)


if __name__ == "__main__":
    rows = [
        [
            f"{beta:g}",
            f"{rate:g}",
            f"{steps:,}",
            *(f"{m:.0%}" for m in merit(beta=beta, rate=rate, steps=steps)),
        ]
        for beta, rate, steps in SETTINGS
    ]
    print(markdown(["`beta`", "`rate`", "`steps`", "paper budget", "generous budget"], rows))
