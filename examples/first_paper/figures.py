"""The counterparts of the paper's Figures 10–17, and detection against fault size."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from examples.first_paper.measure import METHODS, MS, SHOWN, Results
from examples.first_paper.protocol import EVERY, FAR, FOUND, KINDS, Plan
from examples.first_paper.tables import PAPER, UNITS
from jaxfd import flows
from jaxfd.simulate import FAULTS

COLOURS = dict(zip(METHODS, ["#0072b2", "#56b4e9", "#777777", "#e69f00", "#d55e00"], strict=True))
COUNTERPARTS = {"cfan-paper": "paper: CFANs", "vae": "paper: VAE", "federated vae": "paper: federated VAE"}
BUDGETS = ("paper", "generous")


def figures(results: Results, plan: Plan) -> Iterator[tuple[str, Figure]]:
    yield "scores", _scores(results)
    yield "rates", _rates(results)
    yield "training", _training(results)
    yield "roc", _roc(results)
    yield "sizes", _sizes(results, plan)


def _grid(rows: int, columns: int, height: float, **sharing: bool | str) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(11, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def _scores(results: Results) -> Figure:
    """Figures 10–13: the first fault of the first seed."""
    figure, axes = _grid(1 + len(METHODS), len(KINDS), 7.5, sharex=True, sharey="row")
    time = MS * np.arange(SHOWN.start, SHOWN.stop) - 1000 * EVERY
    for k, (kind, column) in enumerate(zip(KINDS, axes.T, strict=True)):
        column[0].plot(time, results["paper", "cfan", "dynamic current"][0, k], "k", lw=0.7)
        for method, ax in zip(METHODS, column[1:], strict=True):
            ax.plot(time, results["paper", method, "dynamic score"][0, k], color=COLOURS[method], lw=0.9)
            ax.axhline(1, color="red", ls=":")
        for ax in column:
            ax.axvspan(0, 1000 * FAULTS[kind].length, color="0.88", zorder=0)
        column[0].set_title(f"{kind}: {FAULTS[kind].description}", fontsize=10)
        column[-1].set_xlabel("ms from the onset")
    for label, ax in zip(["i_sa, A", *METHODS], axes[:, 0], strict=True):
        ax.set_ylabel(label)
    return figure


def _rates(results: Results) -> Figure:
    """Figures 14 and 15."""
    figure, axes = _grid(2, 2, 5.5, sharex=True, sharey=True)
    for budget, row in zip(BUDGETS, axes, strict=True):
        for condition, ax in zip(PAPER, row, strict=True):
            for i, method in enumerate(METHODS):
                rates = 100 * np.column_stack(
                    [results[budget, method, f"{condition} {k}"] for k in ("fdr", "far")]
                )
                at, mean = np.arange(5) + 0.17 * (i - 2), rates.mean(axis=0)
                ax.bar(at, mean, 0.16, color=COLOURS[method], label=method)
                ax.vlines(at, rates.min(axis=0), rates.max(axis=0), "k", lw=0.7)
                if budget == "paper" and method in COUNTERPARTS:
                    printed = np.array(PAPER[condition][COUNTERPARTS[method]][:5], float)
                    ax.plot(at, printed, "k_", label="in the paper" if method == METHODS[-1] else None)
            ax.set_xticks(range(5), [*(f"FDR {kind}" for kind in KINDS), "FAR"])
            ax.set_title(f"{condition} running, {budget} budget", fontsize=10)
        row[0].set_ylabel("%")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return figure


def _training(results: Results) -> Figure:
    """Figure 16, with a line for each seed."""
    figure, axes = _grid(1, 2, 3.2, sharey=True)
    for ax, network, vae in zip(axes[0], ("first", "second"), ("vae", "federated vae"), strict=True):
        for method in ("cfan-paper", vae):
            curves = results["paper", method, network].T
            steps = flows.Schedule.every * np.arange(len(curves))
            ax.loglog(np.maximum(steps, 10), curves, color=COLOURS[method], lw=0.9)[0].set_label(method)
        ax.set(title=f"{network} network", xlabel="step (0 is drawn at 10)")
        ax.legend(frameon=False)
    axes[0, 0].set_ylabel("held-out mean square error")
    return figure


def _roc(results: Results) -> Figure:
    """Figure 17."""
    figure, axes = _grid(1, 2, 4, sharey=True)
    for budget, ax in zip(BUDGETS, axes[0], strict=True):
        for method in METHODS:
            curves, auc = (
                results[budget, method, "dynamic roc"],
                results[budget, method, "dynamic auc"].mean(),
            )
            _band(ax, np.linspace(0, 1, curves.shape[1]), curves, method, f"{method}: {auc:.3f}")
        ax.set(title=f"{budget} budget", xlabel="FAR")
        ax.legend(title="AUC", loc="lower right", frameon=False)
    axes[0, 0].set_ylabel("FDR")
    return figure


def _sizes(results: Results, plan: Plan) -> Figure:
    figure, axes = _grid(2, len(KINDS), 5.5, sharex="col", sharey=True)
    for budget, row in zip(BUDGETS, axes, strict=True):
        for k, (kind, ax) in enumerate(zip(KINDS, row, strict=True)):
            sizes = FAULTS[kind].size * np.array(plan.sizes)
            for method in METHODS:
                _band(ax, sizes, results[budget, method, "rates"][:, k], method, method)
            ax.axhline(FOUND, color="k", ls=":", lw=0.8)
            ax.axvline(FAULTS[kind].size, color="k", ls=":", lw=0.8)
            ax.set_xscale("log")
            ax.set_xticks(sizes[::4], [f"{size:g}" for size in sizes[::4]])
            ax.minorticks_off()
            axes[-1, k].set_xlabel(f"size of {kind}, {UNITS[kind]}")
        row[0].set_ylabel(f"FDR at {FAR:.0%} FAR, {budget} budget")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def _band(ax: Axes, x: np.ndarray, curves: np.ndarray, method: str, label: str) -> None:
    """The mean over seeds, and their range."""
    ax.plot(
        x, curves.mean(axis=0), color=COLOURS[method], ls="--" if method == "linear" else "-", label=label
    )
    ax.fill_between(x, curves.min(axis=0), curves.max(axis=0), color=COLOURS[method], alpha=0.15, lw=0)
