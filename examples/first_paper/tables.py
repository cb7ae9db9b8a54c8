"""The measures as Markdown tables, with the paper's own figures beside them."""

from collections.abc import Iterable, Iterator

import numpy as np

from examples.first_paper.measure import METHODS, Results
from examples.first_paper.protocol import KINDS, Plan
from jaxfd.simulate import FAULTS

# FDR of F1–F4, FAR, recall and accuracy in percent, delay in ms, and AUC.
PAPER = {
    "dynamic": {
        "paper: CFANs": ("94.3", "95.2", "100", "92.7", "8.1", "95.5", "92.5", "1.33", "0.953"),
        "paper: VAE": ("88.7", "89.7", "100", "86.2", "36.5", "91.2", "68.1", "1.42", "0.826"),
        "paper: federated VAE": ("93.1", "91.0", "100", "88.4", "12.3", "93.1", "88.6", "1.36", "0.907"),
    },
    "steady": {
        "paper: CFANs": ("94.2", "96.2", "100", "93.5", "6.8", "96.0", "94.1", "1.31", ""),
        "paper: VAE": ("93.5", "93.2", "100", "89.2", "32.4", "94.0", "75.1", "1.35", ""),
        "paper: federated VAE": ("93.7", "91.5", "100", "91.6", "8.5", "94.2", "92.3", "1.32", ""),
    },
}
UNITS = {"F1": "A", "F2": "A", "F3": "A", "F4": "share"}


def tables(results: Results, plan: Plan, budget: str) -> Iterator[tuple[str, str]]:
    """Each table's title and text."""
    of = {
        method: {k: v for (b, m, k), v in results.items() if (b, m) == (budget, method)} for method in METHODS
    }
    for condition, number in (("dynamic", 4), ("steady", 6)):
        paper = PAPER[condition].items()
        rows = [[f"`{method}`", *_detection(of[method], condition)] for method in METHODS]
        yield (
            f"Table {number}: FDR in {condition} running, % (in brackets, at equal FAR)",
            markdown(["method", *KINDS], rows + [[name, *row[:4]] for name, row in paper]),
        )
        header = ["method", "FAR, %", "recall, %", "accuracy, %", "delay, ms", "AUC", "faults that alarm, %"]
        rows = [[f"`{method}`", *_performance(of[method], condition)] for method in METHODS]
        yield (
            f"Table {number + 1}: {condition} running",
            markdown(header, rows + [[name, *row[4:], ""] for name, row in paper]),
        )

    rows = [[f"`{method}`", *_sizes(of[method]["size found"], plan)] for method in METHODS]
    better = np.minimum(*(np.median(of[method]["size found"], axis=0) for method in ("vae", "federated vae")))
    rows.append(
        ["better VAE ÷ `cfan`", *map(_ratio, better, np.median(of["cfan"]["size found"], axis=0), [plan] * 4)]
    )
    header = ["method", *(f"{kind}, {UNITS[kind]}" for kind in KINDS)]
    yield "Size found with 90% FDR at equal FAR: median (range)", markdown(header, rows)

    for where, key in (
        ("the default size and own limit", "dynamic timing by kind"),
        ("the size found", "timing found"),
    ):
        rows = [[f"`{method}`", *map(_timing, of[method][key].transpose(1, 2, 0))] for method in METHODS]
        yield f"Delay / overhang at {where}, ms", markdown(["method", *KINDS], rows)


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _detection(measures: dict[str, np.ndarray], condition: str) -> list[str]:
    own, equal = (100 * measures[f"{condition} {key}"].T for key in ("fdr", "equal fdr"))
    return [f"{_spread(a, 0)} ({_spread(b, 0)})" for a, b in zip(own, equal, strict=True)]


def _performance(measures: dict[str, np.ndarray], condition: str) -> list[str]:
    return [
        *(_spread(100 * measures[f"{condition} {key}"], 1) for key in ("far", "recall", "accuracy")),
        _spread(measures[f"{condition} timing"][:, 0], 2),
        _spread(measures[f"{condition} auc"], 3),
        _spread(100 * measures[f"{condition} events found"], 0),
    ]


def _spread(values: np.ndarray, digits: int) -> str:
    """The mean and standard deviation over the seeds that have a value."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if len(values) else "–"
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1):.{digits}f}"


def _sizes(found: np.ndarray, plan: Plan) -> Iterator[str]:
    for kind, multiples in zip(KINDS, found.T, strict=True):
        middle, low, high = (
            f"{'> ' if m > plan.sizes[-1] else ''}{min(m, plan.sizes[-1]) * FAULTS[kind].size:.3g}"
            for m in (np.median(multiples), multiples.min(), multiples.max())
        )
        yield middle if low == high else f"{middle} ({low} to {high})"


def _ratio(vae: float, cfan: float, plan: Plan) -> str:
    if np.isinf(cfan):
        return "–"
    return f"{'> ' if np.isinf(vae) else ''}{min(vae, plan.sizes[-1]) / cfan:.2f}"


def _timing(both: np.ndarray) -> str:
    delay, overhang = both[:, ~np.isnan(both[0])]
    return f"{delay.mean():.2f} / {overhang.mean():.1f}" if len(delay) else "–"
