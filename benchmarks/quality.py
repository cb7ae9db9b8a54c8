"""How well each method detects, with its default options, on the cases."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxfd
from benchmarks.cases import CASES, Case, data_folder
from jaxfd.cli.fitting import _option as method_option

COLUMNS = ["case", "method", "detected", "false alarms", "goal"]


def run(patterns: list[str], methods: list[str]) -> Iterator[dict[str, Any]]:
    for name, case in CASES.items():
        if patterns and not any(re.search(pattern, name) for pattern in patterns):
            continue
        for method in methods:
            row = {"case": name, "method": method}
            if case.needs_data and not data_folder().is_dir():
                yield row | {"not_run": "set JAXFD_DATA to the folder of recordings"}
                continue
            try:
                bare, options = parse(method)
                yield row | measure(case, bare, **options)
            except ValueError as error:
                yield row | {"not_run": str(error)}


def parse(spec: str) -> tuple[str, dict[str, Any]]:
    """A method and its options, from text such as `cfan:adversarial=0:hidden=(100,100)`."""
    method, *options = spec.split(":")
    return method, dict(map(method_option, options))


def measure(case: Case, method: str, **options: Any) -> dict[str, Any]:
    """Rates are shares of all the rows that a case names: one that cannot be judged counts as not alarming."""
    detected, false_alarms, source = defaultdict(list), [], None
    trials = list(case.trials(data_folder()))
    for trial in trials:
        if trial.source is not source:
            source, first = trial.source, jaxfd.fit(trial.source, method, **options)
        model = jaxfd.adapt(first, trial.target) if trial.target else first
        for name, x, healthy, faulty in trial.tests:
            alarm = jaxfd.detect(model, x).alarm
            false_alarms.extend(alarm[healthy])
            if name:
                detected[name].append(alarm[faulty].mean())
    rates, far = (
        {name: float(np.mean(found)) for name, found in detected.items()},
        float(np.mean(false_alarms)),
    )
    met = case.goal and bool(case.of(list(rates.values())) >= case.goal and far <= 0.02)
    return {"fdr": rates, "far": far, "met": met}


def cells(row: dict[str, Any]) -> list[str]:
    if "not_run" in row:
        return [row["case"], row["method"], f"not run: {row['not_run']}", "", ""]
    case, rates = CASES[row["case"]], row["fdr"]
    detected = ", ".join(
        f"{name} {rate:.1%}" if len(rates) > 1 else f"{rate:.1%}" for name, rate in rates.items()
    )
    each = "" if len(rates) == 1 else "mean " if case.of is np.mean else "each "
    # The goals are set for the default detector and its linear start.
    judged = case.goal and row["method"] in ("cfan", "linear")
    goal = f"{each}{case.goal:.0%}: {'met' if row['met'] else 'SHORT'}" if judged else ""
    return [row["case"], row["method"], detected, f"{row['far']:.2%}", goal]
