"""Whether some rows are those of a fit. Errors taken from others would look plausible."""

import math

import numpy as np

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.pointwise import Predictor
from steepest.errors import InputError
from steepest.fitting.classes import as_fitted
from steepest.inference.optimum import from_result
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result


def check_same_rows(data: Dataset, result: Result, objective: Objective) -> None:
    """By their count, their weight, and the loss that the fit has on them."""
    data, objective, result = as_fitted(data, objective, result)
    if result.others and result.separation:
        data, result = result.separation.others(data), result.others
    moments, family, coef = result.moments, objective.family, result.coef[0]
    if moments is None or result.alpha or family.no_errors or not result.converged:
        return
    family, predictor = family.with_parameter(result.parameter), Predictor(result.coef, result.intercept)

    def summarise(block: Block) -> tuple[int, float, float]:
        with np.errstate(all="ignore"):
            value = arithmetic(block).loss_sums(family, predictor).value
        if block.weights is None:
            return len(block), len(block), value
        return int(np.count_nonzero(block.weights)), block.weights.sum(), value

    rows, weight, total = data.reduce(summarise, add_each)
    same = rows == moments.rows and math.isclose(weight, moments.weight) and math.isfinite(total)
    value = None if result.objective is None else result.objective[0]
    if value is None and (summed := from_result(result, objective.intercept, 0)):
        value = summed.value
    if same and value is not None and not math.isclose(total / weight, value, rel_tol=1e-4):
        reach = np.abs(moments.mean) @ np.append(np.abs(coef), 1)
        same = abs(total / weight - value) <= 1e-9 * moments.variance[-1] + (1e-12 * reach) ** 2
    if not same:
        raise InputError(
            f"These are not the rows of the fit, which had {moments.rows:,}. "
            "Pass the same X, y, weights and offsets as to fit."
        )
