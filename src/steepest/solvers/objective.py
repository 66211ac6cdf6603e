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
from steepest.families.common.family import Family
from steepest.penalties.elastic_net import Penalty


@dataclass(frozen=True, kw_only=True)
class Objective:
    """As the user states it, and as a model file holds it."""

    loss: str = families.DEFAULT
    alpha: float | str = 0.0
    """The penalty's strength, or "cv" to choose it by cross-validation."""
    l1_ratio: float = 0.0
    intercept: bool = True
    standardize: bool = False
    """Whether the penalty is on the coefficients of z-scores."""
    penalty_weights: Any = field(default=None, compare=False)
    """What each column's penalty is multiplied by."""
    threshold: float | None = None
    """This and any later fields are for the family that has a field of the same name."""

    def __post_init__(self) -> None:
        families.named(self.loss)
        if not self.cross_validated:
            options.number("alpha", self.alpha, or_else="'cv' or ")
        options.number("l1_ratio", self.l1_ratio, 0, 1)
        options.flag("fit_intercept", self.intercept)
        options.flag("standardize", self.standardize)
        if self.penalty_weights is not None:
            object.__setattr__(self, "penalty_weights", np.asarray(self.penalty_weights, float))
        if self.threshold is not None:
            options.number("threshold", self.threshold, strict=True, or_else="None or ")

    @lazy
    def family(self) -> Family:
        kind = families.named(self.loss)
        return kind(**{own.name: getattr(self, own.name) for own in fields(kind)})

    @property
    def cross_validated(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "cv"

    @property
    def has_l1(self) -> bool:
        return bool(self.l1_ratio and self.alpha)

    @property
    def has_closed_form(self) -> bool:
        return self.family.is_quadratic and not self.has_l1

    def settled(self, alpha: float | str, parameter: Any) -> Objective:
        """With the penalty's strength and the family's nuisance parameter that a fit found."""
        found: dict[str, Any] = {self.family.nuisance: parameter} if self.family.nuisance else {}
        return replace(self, alpha=alpha, **found)

    def penalty(self, moments: Moments, alpha: float | None = None) -> Penalty:
        """On each column's coefficient, in the user's units, at this strength or the objective's own."""
        alpha = float(self.alpha if alpha is None else alpha)
        unit = moments.deviations() if self.standardize and alpha else np.ones(moments.columns)
        each = alpha * unit if self.penalty_weights is None else alpha * unit * self.penalty_weights
        return Penalty(l1=self.l1_ratio * each, l2=(1 - self.l1_ratio) * each * unit)
