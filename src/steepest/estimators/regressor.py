"""Least squares, Huber and quantile regression."""

from dataclasses import dataclass
from typing import Any, Self

from numpy import ndarray
from sklearn.base import MultiOutputMixin, RegressorMixin

from steepest import families
from steepest.core import options
from steepest.core.schedules import InverseTime
from steepest.errors import DivergenceError
from steepest.estimators import distributed, inputs
from steepest.estimators.base import LinearModel, if_it_takes_chunks
from steepest.estimators.docstrings import with_shared
from steepest.families.common.choices import LocationLoss


@with_shared
@dataclass(repr=False, eq=False, kw_only=True)
class LinearRegression(MultiOutputMixin, RegressorMixin, LinearModel):
    """Linear regression that needs no scaling and no tuning.

    Minimises Σ wᵢ·loss(yᵢ − xᵢ·θ − b) / Σ wᵢ + alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖²).

    Parameters
    ----------
    loss : "squared", "huber" or "quantile", default "squared"
    quantile : float, optional
        For the quantile loss: the share of targets under the fit. By default 0.5, the median.
    threshold : float, optional
        Where Huber's loss turns from square to straight. By default, 1.345 × the residuals' robust scale,
        which `threshold_` gives.

    Examples
    --------
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[3]])
    array([7.])
    """

    loss: LocationLoss = families.DEFAULT
    threshold: float | None = None
    quantile: float | None = None

    def _family_options(self) -> dict[str, Any]:
        loss = families.among(self.loss, is_location=True)
        return {"loss": loss, "threshold": self.threshold, "quantile": self.quantile}

    def _targets(self, y: Any, rows: int, reset: bool, scoring: bool = False) -> ndarray:
        y = inputs.numbers(y, "y", rows, many=True)
        if reset:
            self._flat = y.ndim == 1
        return y

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit one target or several. `coef_init` and `intercept_init` set where a descent starts.

        Rows with one label in `groups` stay together in folds, and in the rows that early stopping watches.
        """
        return self._fit(X, y, sample_weight, (coef_init, intercept_init), groups=groups)

    @if_it_takes_chunks
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows."""
        return self._partial_fit(X, y, sample_weight)

    @distributed.lazy_on_dask
    def predict(self, X: Any, *, interval: float | None = None, summary: Any = None) -> Any:
        """With an `interval` such as 0.95, the predictions and their bounds, by the errors of `summary`."""
        return self._predict(X) if interval is None else self._intervals(X, interval, summary)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets."""
        return self._score(X, y, sample_weight)

    def fit_normal(self, X: Any, y: Any) -> Self:
        """Fit by the normal equations."""
        return self._fit(X, y, None, solver="exact", learning_rate="auto", update="auto")

    def fit_gd(self, X: Any, y: Any, eta: float | None = None, n_iters: float | None = None) -> Self:
        """Fit by batch descent, in at most `n_iters` passes.

        `eta` multiplies the gradient of the mean squared error, so it equals a `learning_rate` of 2·eta.
        """
        if eta is not None:
            options.number("eta", eta, strict=True)
        passes = options.count("n_iters", 1e4 if n_iters is None else n_iters)
        return self._fit_in_halves(
            X, y, solver="gd", learning_rate=2 * eta if eta else "auto", max_iter=passes
        )

    def fit_sgd(
        self, X: Any, y: Any, n_iters: float | None = None, t0: float | None = None, t1: float | None = None
    ) -> Self:
        """Fit by stochastic descent, in exactly `n_iters` passes.

        t0 / (t + t1) multiplies the gradient of the squared error, so it equals `InverseTime(2·t0, t1)`.
        """
        given = InverseTime(5 if t0 is None else t0, 50 if t1 is None else t1)
        rate = "auto" if t0 is None and t1 is None else InverseTime(2 * given.t0, given.t1)
        passes = {} if n_iters is None else {"max_iter": options.count("n_iters", n_iters), "tol": None}
        return self._fit_in_halves(X, y, solver="sgd", learning_rate=rate, **passes)

    def _fit_in_halves(self, X: Any, y: Any, **changes: Any) -> Self:
        try:
            return self._fit(X, y, None, **changes)
        except DivergenceError as error:
            half, name = (error.safe_rate or 0) / 2, "eta" if changes["solver"] == "gd" else "t0 / t1"
            error.args = (f"{error} These rates are twice {name}, so keep {name} under {half:.4g}.",)
            error.safe_rate = half
            raise
