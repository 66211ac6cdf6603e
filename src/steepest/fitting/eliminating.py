"""Newton's method beside large categories: where it starts, how far it goes, and the rows that it leaves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from steepest.core.settings import TOLERANCE, Settings
from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block
from steepest.data.categories import Categories
from steepest.data.dataset import Dataset, add_each
from steepest.data.level_sums import LevelSums, demeaned, origin_of
from steepest.data.pieces import held
from steepest.data.pointwise import Predictor
from steepest.data.splits import seeds_from
from steepest.families.common.family import Family
from steepest.fitting.demeaning import ALLOWED, Demeaned
from steepest.fitting.descents import conclude
from steepest.fitting.planner import Route
from steepest.linalg.level_system import LevelSystem
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.curvature import Eliminating
from steepest.solvers.driver import Limits, Stop, descend
from steepest.solvers.newton import Newton
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.result import Result

_POLISH = 1e-7
"""How far inside the tolerance to go, so that even a level of few rows has its digits."""


def tolerance(settings: Settings) -> float:
    return _POLISH * min(settings.tol or TOLERANCE, TOLERANCE)


def first_step(rows: Dataset, family: Family) -> Dataset:
    """The least squares of Fisher scoring's, from means halfway between each target and the average one."""
    total, weight = rows.reduce(
        lambda own: (own.row_weights() @ own.y[:, 0], own.row_weights().sum()), add_each
    )
    family = family if family.is_settled else family.with_parameter(1.0)

    def working(block: Block) -> Block:
        y = block.y[:, 0]
        eta = family.link.of((y + total / weight) / 2)
        information = family.information(y, eta)
        goal = eta - family.terms(y, eta).slope / information - (0 if block.offset is None else block.offset)
        return replace(block, y=goal[:, None], offset=None).reweighted(information)

    return held(rows.view(working))


def emptying(columns: ndarray, width: int) -> Callable[[Block], Block]:
    """Sets these columns to 0."""
    kept = ~np.isin(np.arange(width), columns)

    def change(block: Block) -> Block:
        dense, sparse = block.dense.shape[1], block.sparse and block.sparse.trimmed()
        sparse = sparse and sparse._replace(values=sparse.values * kept[dense:].take(sparse.columns))
        return replace(block, dense=block.dense * kept[:dense], sparse=sparse)

    return change if len(columns) else lambda block: block


def by_newton(
    problem: Problem, categories: Categories, first: Demeaned, start: Result, settings: Settings
) -> Result:
    """The caller tells whether there is an optimum."""
    test = ConvergenceTest(tol=tolerance(settings), rigorous=False)
    measure = Eliminating(categories=categories, factored=first.connectivity.system.factored)
    method = Newton(problem, test, measure, seeds_from(settings.seed))
    limits = Limits(max_iter=settings.max_iter, callback=settings.callback)
    descent = descend(method, method.begin(problem.from_user(start.coef, start.intercept)), limits)
    point = descent.point
    assert isinstance(point, Evaluation)
    if descent.stop in (Stop.CONVERGED, Stop.STALLED, Stop.LIMIT) and method.excess(point) * _POLISH <= 1:
        # The step that measured the gap is still to be had.
        there = method.problem.evaluate(point.x + method.expand(point).step)
        point = there if there.value <= point.value * (1 + 1e-14) else point
        descent = descent._replace(point=point, stop=Stop.CONVERGED)
    return conclude(method, descent, Route(name="newton", reason=""))


def at_optimum(
    data: Dataset, categories: Categories, family: Family, found: Result, first: Demeaned
) -> tuple[Dataset, ndarray, ndarray]:
    """The rows demeaned by their information; what each level takes from the columns; and its information.

    The rows' offset takes the levels' coefficients, and what the other columns lose.
    """
    predictor, sizes, size = Predictor(found.coef, found.intercept), categories.sizes, categories.others.size

    def inform(block: Block) -> Block:
        with np.errstate(all="ignore"):
            information = family.information(block.y[:, 0], linear_predictor(block, predictor)[0])
        return block.reweighted(np.where(block.row_weights() > 0, information, 0))

    informed = categories.split(data.view(inform))
    sums = LevelSums.over(informed, sizes, origin_of(informed))
    system = LevelSystem(sizes, sums, threads=data.threads)
    system.factored, allowed = first.connectivity.system.factored, ALLOWED * sums.squares
    allowed[size:] = np.inf
    effects = system.solve(sums.sums, allowed)
    own = found.coef[0, categories.others]
    effects[:, size] = categories.of_levels(found.coef[0]) + effects[:, :size] @ own
    return (
        demeaned(categories.split(data), sizes, effects, first.emptied, linked=True),
        effects,
        system.weights,
    )
