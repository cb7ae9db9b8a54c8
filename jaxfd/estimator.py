"""jaxfd as a scikit-learn outlier detector."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from jaxfd import api
from jaxfd.events import Detection

try:
    from sklearn.base import BaseEstimator, OutlierMixin
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError as error:
    raise ImportError("jaxfd.estimator needs scikit-learn: pip install scikit-learn") from error


class FaultDetector(OutlierMixin, BaseEstimator):
    """`jaxfd.fit` and `jaxfd.detect` with scikit-learn's signs: −1 is an alarm, and lower scores are worse.

    Rows are a time series, so they must not be shuffled. `options` are the method's, and an alarm needs `k` of
    the last `n` rows over the limit. The fitted jaxfd model is `model_`.
    """

    def __init__(
        self,
        method: str = "cfan",
        far: float = 0.01,
        *,
        seed: int = 0,
        k: int = 1,
        n: int = 1,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.method, self.far, self.seed, self.k, self.n, self.options = method, far, seed, k, n, options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from healthy rows. `y` is ignored."""
        self.model_ = api.fit(X, self.method, self.far, self.seed, **self.options or {})
        self.n_features_in_, self.offset_ = len(self.model_.channels), -1.0
        return self

    def adapt(self, X: Any) -> Self:
        """Also cover the condition of these healthy rows."""
        check_is_fitted(self)
        self.model_ = api.adapt(self.model_, X, self.seed)
        return self

    def detect(self, X: Any) -> Detection:
        """jaxfd's own result, with its events."""
        check_is_fitted(self)
        return api.detect(self.model_, X, k=self.k, n=self.n)

    def predict(self, X: Any) -> np.ndarray:
        """−1 for a row that alarms and 1 for any other, (time,)."""
        return np.where(self.detect(X).alarm, -1, 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus jaxfd's score. A row that cannot be judged gets 0, since scikit-learn's metrics refuse NaN."""
        return -np.nan_to_num(self.detect(X).score)

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative where a row is over the limit."""
        return self.score_samples(X) - self.offset_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
