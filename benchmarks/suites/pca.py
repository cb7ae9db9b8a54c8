"""Deep PCA of order 2, and classical PCA: fitting, the statistics, and the detectors around them."""

import functools

import jax
import numpy as np

import jaxfd
from benchmarks.harness import Call, Cases, Job
from jaxfd import pca
from jaxfd.reference import detector


def cases(quick: bool) -> Cases:
    for channels in (7, 52):
        for rows in [10**5] if quick else [10**5, 10**6, 10**7]:
            shape = f"{rows} x {channels}"
            yield f"fit {shape}", functools.partial(_fit, rows, channels)
            yield f"statistics {shape}", functools.partial(_statistics, rows, channels, 2)
            if rows == 10**6:
                yield f"classical statistics {shape}", functools.partial(_statistics, rows, channels, 0)
        rows = 10**5 if quick else 10**6
        yield f"jaxfd.fit {rows} x {channels}", functools.partial(_fit_detector, rows, channels)
        yield f"jaxfd.detect {rows} x {channels}", functools.partial(_detect, rows, channels)


@functools.lru_cache(1)
def _data(rows: int, channels: int) -> np.ndarray:
    """Correlated channels. The first 100,000 rows repeat, which is quick to make."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10**5, channels)) @ rng.normal(size=(channels, channels)) + 1
    return np.tile(x.astype(np.float32), (rows // len(x), 1))


def _scikit_learn(x: np.ndarray) -> Call:
    from sklearn.decomposition import PCA

    return lambda: PCA(svd_solver="covariance_eigh").fit(x).explained_variance_


def _fit(rows: int, channels: int) -> Job:
    x = _data(rows, channels)
    return Job(
        lambda x: pca.fit(x).variances,
        (x,),
        {"scikit-learn float32": lambda: _scikit_learn(x)},
        (lambda: np.linalg.eigvalsh(np.cov(x.T))[::-1]) if rows < 10**7 else None,
        flops=rows * channels * (channels + 1),
        traffic=x.nbytes,
    )


def _statistics(rows: int, channels: int, order: int) -> Job:
    x = _data(rows, channels)
    components = pca.fit(x[: 10**5])
    sizes = pca.split(components.variances, order)
    on_host = jax.tree.map(np.asarray, components)
    whiten, weights = on_host.whiten.T.copy(), pca.weights(on_host.variances, sizes).T.copy()

    def fused(x: np.ndarray) -> np.ndarray:
        scores = x @ whiten
        scores -= on_host.mean.astype(x.dtype) @ whiten
        return np.square(scores, out=scores) @ weights

    return Job(
        lambda x: pca.statistics(components, x, sizes),
        (x,),
        {"fused NumPy float32": lambda: lambda: fused(x)},
        (lambda: fused(x.astype(float))) if rows < 10**7 else None,
        flops=2 * rows * channels**2,
        traffic=4 * rows * (channels + weights.shape[1]),
    )


def _fit_detector(rows: int, channels: int) -> Job:
    """The peer does less: it neither checks the rows nor holds any out, and its limits are plain quantiles."""
    x = _data(rows, channels)

    def scikit_learn() -> Call:
        from sklearn.decomposition import PCA
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        def fit() -> np.ndarray:
            model = make_pipeline(StandardScaler(), PCA(whiten=True, svd_solver="covariance_eigh"))
            squares = model.fit_transform(x) ** 2
            variances = model[-1].explained_variance_
            return np.quantile(squares @ pca.weights(variances, pca.split(variances)).T, 0.98, axis=0)

        return fit

    return Job(lambda: jaxfd.fit(x, "deep-pca"), peers={"scikit-learn float32": scikit_learn})


def _detect(rows: int, channels: int) -> Job:
    x = _data(rows, channels)
    model = jaxfd.fit(x[: 10**5], "deep-pca")
    return Job(
        lambda: jaxfd.detect(model, x).score,
        peers={"NumPy reference float32": lambda: lambda: detector.score(model, x, np.float32)},
        reference=lambda: detector.score(model, x),
    )
