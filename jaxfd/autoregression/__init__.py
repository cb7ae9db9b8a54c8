"""Ridge autoregression with its order and ridge chosen on held-out rows. Runs on the host.

It works in float64, because the best ridge is often near float32's round-off. A Gram matrix here is that of the
vectors `[1, x_t, x_{t−1}, … x_{t−lags}]`, and a filter is the `w` whose residual is such a vector times `w`.
"""

from jaxfd.autoregression._fit import Autoregression, fit
from jaxfd.autoregression._folds import FOLDS, Folds, HeldOut
from jaxfd.autoregression._ridge import VARIANCE_FLOOR

__all__ = ["FOLDS", "VARIANCE_FLOOR", "Autoregression", "Folds", "HeldOut", "fit"]
