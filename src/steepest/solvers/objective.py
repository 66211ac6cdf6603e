"""What is minimised:

J = Σ wᵢ·loss(yᵢ, xᵢ·θ + b) / Σ wᵢ + alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖²)
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from steepest import families
from steepest.core import options
from steepest.core.lazy import lazy
from steepest.data.moments import Moments
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.penalties import stated
from steepest.penalties.elastic_net import Penalty


@dataclass(frozen=True, kw_only=True)
class Objective:
    """As the user states it, and as a model file holds it."""

    loss: str = families.DEFAULT
    alpha: float | str = 0.0
    """The penalty's strength, or "cv" to choose it by cross-validation, or "path" to fit at many."""
    alphas: Any = None
    """For those: how many, or which, from the largest down."""
    l1_ratio: float = 0.0
    intercept: bool = True
    standardize: bool = False
    """Whether the penalty is on the coefficients of z-scores."""
    indicators: tuple[tuple[int, int], ...] = ()
    """Starts and stops of the columns that it leaves unscaled, since z-scores would spare rare levels."""
    penalty_weights: Any = field(default=None, compare=False)
    """What each column's penalty is multiplied by, or one number for all."""
    bounds: Any = field(default=None, compare=False)
    """The least coefficients and the greatest, in the user's units: a number each, or a row each."""
    classes: int | None = None
    """How many have a predictor each, where the target has over two. The data decide it, not the user."""
    threshold: float | None = None
    """This and any later fields are for the family that has a field of the same name."""
    quantile: float | None = None
    link: str | None = None
    power: float | None = None
    dispersion: float | None = None

    def __post_init__(self) -> None:
        if self.follows_target and self.link in families.CHANCE_LINKS:
            object.__setattr__(self, "loss", families.FOR_CLASSES)
        if not self.follows_target:
            families.named(self.loss)
        object.__setattr__(self, "indicators", tuple((int(a), int(b)) for a, b in self.indicators))
        if not self.has_path:
            options.number("alpha", self.alpha, or_else="'cv', 'path' or ")
            if self.alphas is not None:
                raise InputError(
                    f"alphas are for alpha 'cv' or 'path', and alpha is {self.alpha!r}. Leave one out."
                )
        options.number("l1_ratio", self.l1_ratio, 0, 1)
        options.flag("fit_intercept", self.intercept)
        options.flag("standardize", self.standardize)
        forms = {"alphas": stated.alphas, "penalty_weights": stated.weights, "bounds": stated.bounds}
        for name, checked in forms.items():
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked(given))
        if self.threshold is not None:
            options.number("threshold", self.threshold, strict=True, or_else="None or ")
        if self.dispersion is not None:
            options.number("dispersion", self.dispersion, or_else="None or ")
        for name in ("quantile", "power", "dispersion"):
            if getattr(self, name) is not None and not hasattr(self.family, name):
                raise InputError(f"{name} needs {families.option(name)}, and the loss is {self.loss}.")
        if self.link is not None:
            _ = self.family  # It refuses a link that it does not allow.

    @lazy
    def family(self) -> Family:
        if self.follows_target:  # Until the target has been seen, it is taken for numbers.
            return families.named(families.DEFAULT)()
        kind = families.named(self.loss)
        given = {
            own.name: getattr(self, own.metadata.get("option", own.name)) for own in fields(kind) if own.init
        }
        family = kind(**{name: value for name, value in given.items() if value is not None})
        return family if self.classes is None else family.with_classes(self.classes)

    @property
    def follows_target(self) -> bool:
        return isinstance(self.loss, str) and self.loss == families.AUTO

    @property
    def cross_validated(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "cv"

    @property
    def has_path(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha in ("cv", "path")

    @property
    def has_l1(self) -> bool:
        return bool(self.l1_ratio and self.alpha)

    @property
    def has_smooth_penalty(self) -> bool:
        return not self.has_l1 and self.bounds is None

    @property
    def penalises_all(self) -> bool:
        return bool(self.alpha) and (self.penalty_weights is None or bool(self.penalty_weights.all()))

    @property
    def is_plain_ridge(self) -> bool:
        """Whether the penalty is a squared norm, as it must be for a fit through the rows."""
        return self.penalises_all and self.has_smooth_penalty

    @property
    def is_selective(self) -> bool:
        """Whether most coefficients may well end at a kink: under an L1 penalty, or by bounds alone."""
        return self.has_l1 or (
            self.bounds is not None and not self.alpha and np.isfinite(self.bounds).any(axis=0).mean() > 0.5
        )

    @property
    def has_closed_form(self) -> bool:
        return self.family.is_quadratic and self.has_smooth_penalty

    def at(self, alpha: float) -> Objective:
        return replace(self, alpha=float(alpha), alphas=None)

    def unrestricted(self) -> Objective:
        """Without all that it says of single columns."""
        return replace(self, penalty_weights=None, bounds=None, indicators=())

    def settled(self, alpha: float | str, parameter: Any) -> Objective:
        """With the penalty's strength and the family's nuisance parameter that a fit found."""
        found: dict[str, Any] = {self.family.nuisance: parameter} if self.family.nuisance else {}
        return replace(self, alpha=alpha, alphas=self.alphas if isinstance(alpha, str) else None, **found)

    def are_indicators(self, columns: int) -> np.ndarray:
        mask = np.zeros(columns, bool)
        for start, stop in self.indicators:
            mask[start:stop] = True
        return mask

    def of_columns(self, chosen: np.ndarray, columns: int) -> Objective:
        """For some of so many columns, in this order."""
        edges = np.flatnonzero(np.diff(self.are_indicators(columns)[chosen], prepend=False, append=False))
        weights, bounds = self._weights(columns), self._bounds(columns)
        return replace(
            self,
            indicators=tuple(map(tuple, edges.reshape(-1, 2))),
            penalty_weights=None if self.penalty_weights is None else weights[chosen],
            bounds=None if bounds is None else bounds[:, chosen],
        )

    def _weights(self, columns: int) -> np.ndarray:
        return np.full(columns, 1.0 if self.penalty_weights is None else self.penalty_weights)

    def _bounds(self, columns: int) -> np.ndarray | None:
        if self.bounds is None:
            return None
        return np.broadcast_to(self.bounds.reshape(2, -1), (2, columns)).copy()

    def is_at_bound(self, coef: np.ndarray) -> np.ndarray:
        """For each column, whether any of these rows of coefficients is."""
        bounds = self._bounds(size := coef.shape[1])
        return (
            np.zeros(size, bool)
            if bounds is None
            else ((coef <= bounds[0]) | (coef >= bounds[1])).any(axis=0)
        )

    def penalty(self, moments: Moments, alpha: float | None = None) -> Penalty:
        """On each column's coefficient, in the user's units, at this strength or the objective's own."""
        alpha = float(self.alpha if alpha is None else alpha)
        unit = moments.deviations() if self.standardize and alpha else np.ones(moments.columns)
        unit[self.are_indicators(unit.size)] = 1
        each, bounds = alpha * unit * self._weights(unit.size), self._bounds(unit.size)
        return Penalty(l1=self.l1_ratio * each, l2=(1 - self.l1_ratio) * each * unit, bounds=bounds)
