"""Generalised linear models of counts, rates and amounts."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from steepest import families
from steepest.cluster import is_collection
from steepest.errors import InputError
from steepest.estimators import distributed
from steepest.estimators.base import LinearModel, if_it_takes_chunks
from steepest.estimators.docstrings import with_shared
from steepest.families.common.choices import DEFAULT_GENERALIZED, AnyLink, GeneralizedLoss
from steepest.families.poisson import Poisson


class _WithExposure(RegressorMixin, LinearModel):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _known(self, exposure: Any, offset: Any, has_counts: bool = True) -> Any:
        if exposure is not None and not (family := self._objective().family).takes_exposure:
            raise InputError(f"An exposure needs the log link, not the {family.link.name}. Pass an offset.")
        return _known_term(exposure, offset, has_counts)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        return self._fit(
            X, y, sample_weight, (coef_init, intercept_init), self._known(exposure, offset), groups
        )

    @if_it_takes_chunks
    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, offset: Any = None
    ) -> Self:
        """Learn from one more chunk of rows."""
        return self._partial_fit(X, y, sample_weight, self._known(exposure, offset))

    @distributed.lazy_on_dask
    def predict(
        self,
        X: Any,
        exposure: Any = None,
        offset: Any = None,
        *,
        interval: float | None = None,
        summary: Any = None,
    ) -> Any:
        """The mean or, with no exposure, the rate. An `interval` and a `summary` add its bounds."""
        known = self._known(exposure, offset, has_counts=False)
        if interval is not None:
            return self._intervals(X, interval, summary, known)
        return self._predict(X, known, self._model().family.link.inverse)

    def summary(self, *rows: Any, exposure: Any = None, offset: Any = None, **options: Any) -> Any:
        """As `LinearRegression.summary`, with the exposure and the offset of the fit."""
        return super().summary(*rows, offset=self._known(exposure, offset), **options)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, offset: Any = None
    ) -> float:
        """D², the share of the deviance that the model explains."""
        return self._score(X, y, sample_weight, self._known(exposure, offset))


@with_shared
class PoissonRegression(_WithExposure):
    """Poisson regression: the mean of y is exposure · exp(x·θ + b + offset).

    Examples
    --------
    >>> model = PoissonRegression().fit([[0], [1]], [10, 60], exposure=[5, 10])
    >>> model.predict([[0], [1]]).round(2)
    array([2., 6.])
    """

    def _family_options(self) -> dict[str, Any]:
        return {"loss": Poisson.name}


@with_shared
@dataclass(repr=False, eq=False, kw_only=True)
class GeneralizedLinearRegression(_WithExposure):
    """As `PoissonRegression`, with a choice of loss and link.

    Parameters
    ----------
    loss : "poisson", "gamma", "tweedie", "negative-binomial" or "binomial"
        For "binomial", y is each row's share of successes, and `sample_weight` its number of trials.
    link : "log", "identity", "inverse", "logit", "probit" or "cloglog", optional
        One that the loss allows. By default the log, or the logit for shares, or the identity at power 0.
    power : float, optional
        Tweedie's: the variance grows as this power of the mean. 0, or 1 and up; by default 1.5.
    dispersion : float, optional
        The negative binomial's k, in the variance μ + k·μ². By default it is estimated, as `dispersion_`.

    Examples
    --------
    >>> model = GeneralizedLinearRegression(loss="gamma").fit([[0], [0], [1], [1]], [1, 3, 4, 8])
    >>> model.predict([[0], [1]]).round(2)
    array([2., 6.])
    """

    loss: GeneralizedLoss = DEFAULT_GENERALIZED
    link: AnyLink | None = None
    power: float | None = None
    dispersion: float | None = None

    def _family_options(self) -> dict[str, Any]:
        loss = families.among(self.loss, is_location=False, has_classes=False)
        return {"loss": loss, "link": self.link, "power": self.power, "dispersion": self.dispersion}


def _known_term(exposure: Any, offset: Any, has_counts: bool = True) -> Any:
    """Beside counts, an exposure of 0 gives −∞, and `inputs.with_targets` judges the row."""
    if exposure is None:
        return offset
    if is_collection(exposure):
        from steepest.cluster.deferred import lazily

        return lazily(partial(_known_term, has_counts=has_counts), np.empty(0), exposure, {"offset": offset})
    exposure = np.asarray(exposure, np.float64)
    if (wrong := ~(exposure >= 0 if has_counts else exposure > 0)).any():
        raise InputError(f"Every exposure must be above 0, but one is {exposure[wrong][0]:g}.")
    with np.errstate(divide="ignore"):
        return np.log(exposure) + (0 if offset is None else np.asarray(offset, np.float64))
