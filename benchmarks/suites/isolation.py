"""The symmetric divergence between stacks of Gaussians, and naming a fault with a library of twelve examples."""

import functools

import numpy as np

import jaxfd
from benchmarks.harness import Call, Cases, Job
from jaxfd import simulate
from jaxfd.isolation import Library, divergence, isolate, learn_faults
from jaxfd.reference import isolation as reference


def cases(quick: bool) -> Cases:
    for pairs, d in [(1000, 8)] if quick else [(1000, 8), (100_000, 8), (100, 52)]:
        yield f"divergence {pairs} x {d}", functools.partial(_divergence, pairs, d)
    for rows in [200, 20_000] if quick else [200, 20_000, 200_000]:
        yield f"isolate {rows}", functools.partial(_isolate, rows)


def _divergence(pairs: int, d: int) -> Job:
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((2, pairs, d, 2 * d), np.float32)
    means, covariances = rng.standard_normal((2, pairs, d), np.float32), factors @ factors.mT / (2 * d)
    args = means[0], covariances[0], means[1], covariances[1]

    def pytorch() -> Call:
        import torch
        from torch.distributions import MultivariateNormal, kl_divergence

        mean, covariance, ridge = torch.from_numpy(means), torch.from_numpy(covariances), 1e-4 * torch.eye(d)

        def call() -> np.ndarray:
            a, b = (MultivariateNormal(mean[i], covariance[i] + ridge, validate_args=False) for i in (0, 1))
            return (kl_divergence(a, b) + kl_divergence(b, a)).numpy()

        return call

    return Job(
        divergence,
        args,
        {"NumPy float32": lambda: lambda: reference.divergence(*args), "PyTorch float32": pytorch},
        lambda: reference.divergence(*(x.astype(float) for x in args)),
        sharded=(0, 1, 2, 3),
    )


@functools.cache
def _library() -> Library:
    def run(kind: str, size: float, seed: int) -> jaxfd.Recording:
        return simulate.run(
            0.5, faults=simulate.Fault(kind, 0.1, size=size * simulate.FAULTS[kind].size), seed=seed
        )

    model = jaxfd.fit(simulate.run(2.0), "linear")
    kinds = enumerate(("f1", "f2", "f3"))
    return learn_faults(model, {f: [run(f, 2**j, 1 + 4 * i + j) for j in range(4)] for i, f in kinds})


def _isolate(rows: int) -> Job:
    """From NumPy rows to the distances. The reference is told which rows are faulty; ours also checks for an echo."""
    library = _library()
    x = simulate.run((100 + rows) / 1e4, faults=simulate.Fault("f3", 0.0, size=30), seed=99).values

    def ours() -> np.ndarray:
        found = isolate(library, x, rows=slice(100, None)).distances
        return np.array([found[name] for name in library.names])

    def numpy() -> np.ndarray:
        return reference.distances(library, x, slice(100, None)).reshape(len(library.names), -1).min(axis=1)

    return Job(ours, (), {"NumPy float64": lambda: numpy}, numpy)
