"""A transformed target, and the way back to its own units."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.pointwise import Predictor
from steepest.errors import InputError
from steepest.formulas.expressions import Expression

_LOGARITHMS = {"log": (1.0, "exp({})"), "log1p": (1.0, "exp({})")}
_LOGARITHMS |= {"log2": (np.log(2), "2^{}"), "log10": (np.log(10), "10^{}")}
REVERSIBLE = (*_LOGARITHMS, "sqrt")


@dataclass(frozen=True)
class Response:
    """The mean of exp(η + r) is not exp(η), so predictions carry Duan's (1983) smearing correction."""

    expression: Expression
    correction: float = 0.0
    """The mean of exp(r) − 1 or, for a square root, of r²."""
    doubt: tuple[float, float] = (0.0, 0.0)
    """Estimating the correction adds a variance of a + b·η: to η or, for a square root, to the mean."""

    @property
    def is_plain(self) -> bool:
        return self.expression.column is not None

    @property
    def goes_back(self) -> bool:
        """Whether predictions are transformed back."""
        return self.expression.function in REVERSIBLE

    @property
    def relative_doubt(self) -> float:
        """The standard error of the correction, as a share of the differences that it multiplies."""
        return self.unit * self.doubt[0] ** 0.5

    def slopes(self, values: ndarray) -> tuple[ndarray, ndarray]:
        """The first and second derivatives of `back`."""
        if not self.unit:
            return 2 * np.maximum(values, 0), 2.0 * (values > 0)
        first = self.unit * np.exp(self.unit * values) * (1 + self.correction)
        return first, self.unit * first

    def corrected(self, data: Dataset, predictor: Predictor) -> Response:
        """With the correction that this fit's residuals call for. `data` has the formula's features."""
        if not self.goes_back:
            return self

        def summarise(block: Block) -> ndarray:
            weighted = self.terms(block.row_weights(), block.y[:, 0] - linear_predictor(block, predictor)[0])
            with np.errstate(over="ignore", invalid="ignore"):
                return np.vstack([weighted.sum(axis=1), np.einsum("in,jn->ij", weighted, weighted)])

        sums = data.reduce(summarise)
        if not np.isfinite(sums).all():
            raise InputError(f"The residuals of {self.expression.text} are too large to transform back.")
        return self.with_sums(sums)

    @property
    def unit(self) -> float:
        """The natural logarithm of the base, if the target is a logarithm, and else 0."""
        return _LOGARITHMS.get(str(self.expression.function), (0.0,))[0]

    def terms(self, w: ndarray, r: ndarray) -> ndarray:
        """What the correction needs of each row's weight and residual."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.array([w, w * (np.expm1(self.unit * r) if self.unit else r * r), w * r])

    def with_sums(self, sums: ndarray) -> Response:
        """From the sums of the `terms`, and below them those of their products."""
        unit = self.unit
        (weight, total, _), products = sums[0], sums[1:] / sums[0, 0] ** 2
        correction = total / weight
        variance = products[1, 1] - correction * (2 * products[0, 1] - correction * products[0, 0])
        if unit:  # The mean residual's share of it is already in the intercept's error.
            doubt = max(variance / (unit * (1 + correction)) ** 2 - products[2, 2], 0.0), 0.0
        else:  # Skewed residuals tie the correction to the intercept.
            doubt = variance, 4 * (products[1, 2] - correction * products[0, 2])
        return replace(self, correction=float(correction), doubt=(float(doubt[0]), float(doubt[1])))

    def mean_bounds(self, eta: ndarray, half: ndarray, reach: float) -> list[ndarray]:
        """From the interval η ± half, which spans `reach` standard errors."""
        more = reach**2 * (self.doubt[0] + self.doubt[1] * eta)
        if self.expression.function != "sqrt":
            return [self.back(eta + way * np.sqrt(half**2 + more)) for way in (-1, 1)]
        mean = self.back(eta)
        squares = (np.maximum((self.back(eta + way * half) - mean) ** 2 + more, 0) for way in (-1, 1))
        below, above = map(np.sqrt, squares)
        return [np.maximum(mean - below, 0), mean + above]

    @np.errstate(over="ignore")
    def back(self, values: ndarray, mean: bool = True) -> ndarray:
        """From the fitted scale: to the target's mean or, for the bounds of one new value, to a quantile."""
        function, correction = self.expression.function, self.correction * mean
        if not self.goes_back:
            return values
        if function == "sqrt":
            return np.maximum(values, 0) ** 2 + correction
        if function == "log1p":
            return np.expm1(values) * (1 + correction) + correction
        return np.exp(_LOGARITHMS[str(function)][0] * values) * (1 + correction)

    def notes(self) -> list[str]:
        text, function, (column,) = self.expression.text, self.expression.function, self.expression.columns
        if not self.goes_back:
            return [] if self.is_plain else [f"Predictions are of {text}, and are not transformed back."]
        if function == "sqrt":
            how = f"fit² + {self.correction:.6g}, the mean squared residual"
        else:
            power = _LOGARITHMS[str(function)][1]
            how = f"{power.format('fit')} × {1 + self.correction:.6g}{' − 1' * (function == 'log1p')}"
            how += f", where the factor is the mean of {power.format('residual')} (Duan's smearing)"
        return [f"The fit and its R² are of {text}. Predictions are of the mean of {column!r} itself: {how}."]
