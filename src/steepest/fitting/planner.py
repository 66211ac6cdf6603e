"""Picks the fastest route to the optimum for the shape at hand, and says why."""

import math
from typing import NamedTuple

from steepest.core.settings import DESCENTS, Settings
from steepest.data.dataset import Dataset, Shape
from steepest.errors import InputError
from steepest.solvers.judge import FULL_METRIC_COLUMNS, sample_size
from steepest.solvers.objective import Objective

GRAM_LIMIT = 20_000
"""The largest Gram matrix that is formed: 3.2 GB."""


class Route(NamedTuple):
    name: str
    reason: str
    sample: float | None = None
    """For descents, the rows from which to estimate the Hessian, or None for its diagonal."""
    budget: float = math.inf
    """Give up if it will take more passes than this."""
    polished: bool = True
    """Whether a method that stands in for the exact solver goes on for the coefficients' digits."""


# Costs in nanoseconds on two cores. Only their ratios matter.


def _pass_cost(shape: Shape) -> float:
    return 0.36 * shape.rows * (shape.dense + 12) + 1.0 * shape.entries + 60 * shape.columns + 3e5


def _factor_cost(size: int) -> float:
    return 0.010 * size**3 + 20 * size**2


def _gram_cost(shape: Shape, rows: float, dense_rate: float = 0.014) -> float:
    pairs = (shape.entries / shape.rows) ** 2 * (0.4 if shape.sparse <= 1500 else 3)
    return rows * (dense_rate * shape.dense**2 + pairs) + _factor_cost(shape.columns)


def choose(data: Dataset, objective: Objective, settings: Settings, has_gram: bool) -> list[Route]:
    """Routes to try, in order."""
    shape, solver = data.shape, settings.solver
    if solver in DESCENTS:
        return [Route(solver, "it was asked for", sample_size(shape.columns))]
    if settings.validation:
        return [Route("minibatch", "early stopping needs passes to stop between", sample_size(shape.columns))]
    if objective.loss != "squared":
        return iterative(data, objective)
    if objective.has_l1:
        cheap = (
            _gram_cost(shape, shape.rows) < 25 * shape.targets * _pass_cost(shape)
            and shape.rows > shape.columns
        )
        if has_gram or cheap or shape.columns <= (200 if data.in_memory else FULL_METRIC_COLUMNS):
            gram = Route("coordinate", "an L1 penalty on few columns needs only their Gram matrix")
            return [gram, *iterative(data, objective)]
        return iterative(data, objective)
    direct, cost = _direct(data, objective, has_gram)
    if solver == "exact" and not direct:
        raise InputError(
            f"The exact solver takes up to {GRAM_LIMIT:,} columns, or as many rows in memory; "
            f"this is {shape.rows:,} × {shape.columns:,}. The solver 'auto' has no such limit."
        )
    passes = cost / _pass_cost(shape) / shape.targets
    if solver == "exact" or (direct and (has_gram or cost < 2e7 or passes < 12 or not data.in_memory)):
        return direct
    sample = sample_size(shape.columns, generous=True)
    sketched = 13 + _gram_cost(shape, min(sample, shape.rows)) / _pass_cost(shape) if sample else math.inf
    if sketched < 0.8 * passes and shape.rows > 2 * (sample or 0):
        direct, passes = [Route("cg", "a sample of the rows preconditions the rest", sample)], sketched
    # Only a whole matrix can name dependent columns, and only without a penalty do they matter.
    if passes < 30 or (sample and not objective.alpha and shape.rows > shape.columns):
        return direct
    return [Route("cg", "passes cost less than the Gram matrix would", None, passes), *direct]


def _direct(data: Dataset, objective: Objective, has_gram: bool) -> tuple[list[Route], float]:
    shape, found, cost = data.shape, [], math.inf
    if shape.columns <= GRAM_LIMIT:
        found, cost = [Route("exact", "the normal equations are cheapest")], _gram_cost(shape, shape.rows)
    if has_few_rows(data):
        dual = Route("dual", "there are fewer rows than columns")
        return [dual, *found], _rows_gram_cost(shape) + _factor_cost(shape.rows) + 10 * _pass_cost(shape)
    tall = shape.dense > 300 and shape.rows >= 2 * shape.dense and not shape.sparse
    if found and tall and data.in_memory and shape.targets == 1 and not (has_gram or objective.standardize):
        rough = Route("float32", "the normal equations are cheapest, preconditioned in float32")
        return [rough, *found], _gram_cost(shape, shape.rows, 0.007) + 2 * _pass_cost(shape)
    return found, cost


def has_few_rows(data: Dataset) -> bool:
    shape = data.shape
    return data.in_memory and shape.rows < shape.columns and shape.columns > 200 and shape.rows <= GRAM_LIMIT


def _rows_gram_cost(shape: Shape) -> float:
    return 0.014 * shape.rows**2 * shape.dense + 6 * shape.entries**2 / max(shape.sparse, 1)


def iterative(data: Dataset, objective: Objective) -> list[Route]:
    shape = data.shape
    sample = sample_size(shape.columns, generous=True)
    cost = _gram_cost(shape, min(sample, shape.rows)) / _pass_cost(shape) if sample else math.inf
    many = Route("lbfgs", "there are too many columns for Newton's method")
    if objective.has_l1 and cost > 10:
        few = Route("working-set", "an L1 penalty leaves most of the many columns out")
        # Sparse columns are seldom much correlated, and slow to gather.
        return [many._replace(budget=200), few] if shape.entries > shape.cells / 2 else [few]
    newton = Route("newton", "there is no closed form, and few enough columns for Newton's method", sample)
    if objective.alpha and not objective.l1_ratio and has_few_rows(data):
        passes = (_rows_gram_cost(shape) + 6 * _factor_cost(shape.rows)) / _pass_cost(shape) + 25
        dual = Route("dual-newton", "there is no closed form, and there are fewer rows than columns")
        if passes < 100:
            return [dual, newton if sample else many]
        if passes < 1000:
            return [many._replace(budget=passes), dual, newton if sample else many]
    if sample and objective.alpha and cost > 60:
        return [many._replace(budget=8 * cost), newton]
    return [newton if sample else many]
