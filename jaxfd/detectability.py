"""What a `pca`, `deep-pca` or `fnr` model sees, and the faults it can detect (Deep PCA paper, 3.1)."""

from jaxfd.stages import Chain, Lowest, Stage, chain


def conditions(detector: Stage) -> list[Chain]:
    """A detector as one plain chain for each condition that it was fitted or adapted to."""
    if not isinstance(detector, Chain):
        return [Chain((detector,))]
    *shared, last = detector.stages
    branches = last.stages if isinstance(last, Lowest) else [last]
    return [chain(*shared, branch) for branch in branches]
