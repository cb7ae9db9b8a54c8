"""Whole jobs from NumPy input, beside other detectors, with what each finds.

Each contender fits to healthy rows of the simulated drive, sets its limit for 1% false alarms in its own way, and
judges a run with F1 pulses.
"""

import functools

import numpy as np

import jaxfd
from benchmarks.harness import Cases, Job
from jaxfd import simulate


def cases(quick: bool) -> Cases:
    for method in ("pca", "linear", "cfan"):
        for seconds in [3] if quick else [0.15, 3, 30]:
            yield (
                f"{method} fit and detect {seconds * 1e4:,.0f} × 7",
                functools.partial(whole_job, method, seconds),
            )


def whole_job(method: str, seconds: float) -> Job:
    healthy = simulate.run(seconds).values
    run = simulate.run(seconds, faults=simulate.Fault("F1", onset=0.05, every=0.197), seed=1)
    x, calm = run.values, np.convolve(run.labels, np.ones(200))[: len(run)] == 0

    def pyod(name: str, **options):
        import importlib

        kind = getattr(importlib.import_module(f"pyod.models.{name}"), {"pca": "PCA", "vae": "VAE"}[name])
        return lambda: kind(contamination=0.01, **options).fit(healthy).predict(x) > 0

    def process_improve():
        import pandas as pd
        from process_improve.multivariate import PCA, MCUVScaler

        def call():
            scaler = MCUVScaler().fit(pd.DataFrame(healthy))
            model = PCA(n_components=4).fit(scaler.transform(pd.DataFrame(healthy)))
            found = model.diagnose(scaler.transform(pd.DataFrame(x)))
            t2 = np.asarray(found.hotellings_t2).reshape(len(x), -1)[:, -1]
            return (t2 > model.hotellings_t2_limit(0.995)) | (
                np.asarray(found.spe).ravel() > model.spe_limit(0.995)
            )

        return call

    # A network's peer is a network, trained for as many rows as ours may be.
    epochs = max(1, min(30, 96_000 // len(healthy)))
    networks = {"PyOD VAE": lambda: pyod("vae", epoch_num=epochs, batch_size=64, verbose=0)}
    linear = {"PyOD PCA": lambda: pyod("pca"), "process-improve PCA": process_improve}
    return Job(
        lambda: jaxfd.detect(jaxfd.fit(healthy, method), x).alarm,
        peers=networks if method == "cfan" else linear,
        quality=lambda alarm: f"finds {alarm[run.labels].mean():.0%}, false {alarm[calm].mean():.1%}",
    )
