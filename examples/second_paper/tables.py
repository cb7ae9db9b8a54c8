"""Each table is a list of rows, header first."""

import numpy as np

import jaxfd
from examples.second_paper.study import FAULTS, LOADS
from jaxfd import detectability

# The bearing fault is doubled and the others halved, to sizes at which the variants differ.
TIMES = {"f1": 2, "f2": 0.5, "f3": 0.5}
VARIANTS = [
    ("pca", {}),
    ("deep-pca", {"window": 1}),
    ("deep-pca", {}),
    ("deep-pca", {"contribution": 0.85}),
    ("fnr", {"window": 1}),
    ("fnr", {}),
    ("fnr", {"contribution": 0.85}),
    ("fnr", {"sigmas": 0}),
    ("fnr", {"sigmas": 3}),
    ("fnr", {"denoise": True}),
]


def show(title, rows):
    print(f"{title}\n")
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.1f}" for cell in row), "|")
    print()


def fault_to_noise(study):
    """Fault-to-noise ratio after each step, dB"""
    rows = [["fault", "raw", "denoised", "denoised and enhanced", "enhanced"]]
    for fault in FAULTS:
        pair = study.run(), study.run(fault)
        both = detectability.fault_to_noise(study.model("fnr", denoise=True), *pair)
        rows.append(
            [fault, *both.values(), detectability.fault_to_noise(study.model("fnr"), *pair)["enhanced"]]
        )
    return rows


def variants(study):
    """Variants: rows that alarm, %"""
    rows = [["method", "statistics", *(f"{fault} × {times}" for fault, times in TIMES.items()), "healthy"]]
    rows[0].append("healthy, by eq 34")
    for method, options in VARIANTS:
        model = study.model(method, **options)
        names, values, limits = detectability.statistics(model, study.run())
        printed = 100 * (values > limits).any(axis=1)[~np.isnan(values[:, 0])].mean()
        name = ", ".join([method, *(f"{option}={value}" for option, value in options.items())])
        rates = [study.rate(model, fault, times) for fault, times in TIMES.items()]
        rows.append([f"`{name}`", str(len(names)), *rates, study.rate(model), printed])
    return rows


def loads(study):
    """Healthy rows that alarm at each load, %"""
    tested = sorted([*LOADS, 441, 510, 700])
    rows = [["method", "loads seen", *(f"{load} N·m" for load in tested)]]
    for method in ("deep-pca", "fnr"):
        for seen in (LOADS[:1], LOADS):
            rates = [study.rate(study.model(method, seen), loads=[load]) for load in tested]
            rows.append([f"`{method}`", ", ".join(map(str, sorted(seen))), *rates])
    return rows


def biases(study):
    """Smallest bias on each channel, and the range over the channels of the rows that alarm with it added"""
    healthy, multiples = study.run(), (0.5, 1, 2)
    rows = [["method", *healthy.channels, *(f"at {times} ×" for times in multiples)]]
    for method in ("pca", "deep-pca", "fnr"):
        model = study.model(method)
        smallest = detectability.smallest_bias(model)
        rows.append([f"`{method}`", *(f"{size:.3g}" if size < 1000 else f"{size:.0f}" for size in smallest)])
        for times in multiples:
            results = [jaxfd.detect(model, healthy.values + times * bias) for bias in np.diag(smallest)]
            rates = [
                100 * result.alarm[result.valid][2048:].mean() for result in results
            ]  # Once windows fill.
            rows[-1].append(f"{min(rates):.0f}–{max(rates):.0f}%")
    return rows
