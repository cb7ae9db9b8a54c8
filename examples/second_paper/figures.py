"""Each function draws one figure. Their numbers are those of the paper."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from examples.second_paper.study import FAULTS, LOADS, ONSET
from jaxfd import detectability, isolation, wavelets

RATE = 10_000
AROUND = slice(int(ONSET * RATE) - 2400, int(ONSET * RATE) + 5600)
SECONDS = np.arange(AROUND.start, AROUND.stop) / RATE
METHODS = {"deep-pca": "raw", "fnr": "enhanced"}


def _panels(rows, columns, height, **options):
    figure = Figure((13, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def denoising(study):
    """Figures 4, 8 and 9."""
    figure, (left, right) = _panels(1, 2, 3.4, width_ratios=[1, 2])
    current = study.run("f3").values[:, 0]
    distances, level = wavelets.detail_distances(current), int(wavelets.choose_thresholds(current).level)
    left.semilogy(np.arange(1, len(distances) + 1), distances, "o-")
    left.axvline(level, color="C3", label="level chosen")
    left.set(xlabel="level j", ylabel="DTW cost per step, details j and j + 1")
    left.legend()
    steps = detectability.signals(study.model("fnr", denoise=True), study.run("f3"))
    for step, style in (("raw", "0.6"), ("denoised", "C0")):
        right.plot(SECONDS[2400:2600], steps[step][AROUND, 0][2400:2600], color=style, label=step)
    right.set(xlabel="s", ylabel="i_sa, A")
    right.legend()
    return figure


def scalograms(study):
    """Figures 10 to 12, for the inverter fault."""
    figure, panels = _panels(1, 3, 3.4, sharex=True)
    steps, bank = detectability.signals(study.model("fnr"), study.run("f3")), wavelets.MorletBank(8)
    for panel, (step, x) in zip(panels, steps.items(), strict=False):
        magnitudes = np.abs(wavelets.morlet_cwt(np.nan_to_num(x[:, 0]), bank))[:-1, AROUND][:, ::40]
        picture = panel.pcolormesh(
            SECONDS[::40], RATE / bank.periods, magnitudes, norm=LogNorm(0.02, 40, True)
        )
        panel.set(title=f"{step} i_sa", yscale="log", xlabel="s", ylabel="Hz")
    figure.colorbar(picture, ax=panels[1], label="|W|, A")
    panels[2].plot(SECONDS, steps["enhanced"][AROUND, 0], linewidth=0.5)
    panels[2].set(title="enhanced i_sa", xlabel="s", ylabel="A")
    for panel in panels:
        panel.axvline(ONSET, color="C3")
    return figure


def statistics(study):
    """Figures 13 to 20: every statistic over its KDE limit, as means of 200 rows."""
    figure, panels = _panels(2, len(FAULTS), 5, sharex=True, sharey=True)
    for row, (method, signal) in zip(panels, METHODS.items(), strict=True):
        for panel, fault in zip(row, FAULTS, strict=True):
            names, values, limits = detectability.statistics(study.model(method), study.run(fault, 2))
            means = (values / limits)[AROUND].reshape(-1, 200, len(names)).mean(axis=1)
            panel.semilogy(SECONDS[100::200], means, label=names)
            panel.axvline(ONSET, color="0.6")
            panel.set(title=f"{fault} × 2, {signal}")
        row[0].set(ylabel="statistic / limit")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right")
    figure.supxlabel("s")
    return figure


def sizes(study):
    """Detection against the size of the fault, which the paper does not show."""
    figure, panels = _panels(1, len(FAULTS), 3.4, sharey=True)
    for panel, fault in zip(panels, FAULTS, strict=True):
        for colour, (method, signal) in zip(("C1", "C0"), METHODS.items(), strict=True):
            for loads, style, name in ((LOADS[:1], "o-", "one load"), (LOADS, "s--", "three loads")):
                rates = [study.rate(study.model(method, loads), fault, times, loads) for times in study.sizes]
                panel.semilogx(study.sizes, rates, style, color=colour, label=f"{signal}, {name}", base=2)
        panel.set(title=fault, xlabel="multiple of the default size")
    panels[0].set(ylabel="faulty rows that alarm, %")
    panels[0].legend()
    return figure


def divergences(study):
    """Figures 21 to 23: each fault, at a size that the library has not seen, against each fault's templates."""
    examples = {fault: [study.run(fault, times, seed=9) for times in (2, 4)] for fault in FAULTS}
    library = isolation.learn_faults(study.model("fnr"), examples)
    figure, panels = _panels(1, len(FAULTS), 2.6, sharey=True)
    for panel, fault in zip(panels, FAULTS, strict=True):
        result = isolation.isolate(library, study.run(fault, 3))
        panel.bar(list(FAULTS), [result.distances[name] for name in FAULTS], log=True)
        panel.set(title=f"{fault} × 3 is named {result.fault or 'unknown'}", xlabel="template")
    panels[0].set(ylabel="divergence")
    return figure
