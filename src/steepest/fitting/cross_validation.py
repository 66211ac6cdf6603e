"""The path over alpha and its K-fold error. Each fold learns its own centring and scaling."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.core.tiles import share_out
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.moments import Moments
from steepest.data.sums import Sums
from steepest.data.variances import survey, with_sparse_constants
from steepest.fitting import checks, planner
from steepest.fitting.folds import grid, path_of
from steepest.fitting.refitting import by_refitting
from steepest.fitting.sides import Folds, folds_of, is_plain, presumed
from steepest.penalties import coordinate_descent
from steepest.solvers.dual import DualPath
from steepest.solvers.objective import Objective
from steepest.solvers.result import CrossValidation


def cross_validate(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments | None
) -> tuple[CrossValidation, Moments]:
    """The path, and the moments of all the rows."""
    sources = planner.path_sources(data, objective)
    if "rows" in sources:
        moments = moments or checks.check_moments(survey(data))
        alphas = grid(moments, objective, np.ones(moments.columns), 1.0, 100)
        if planner.resolves_penalty(objective, moments, alphas[-1]):
            return _from_rows(data, objective, settings, moments, alphas), moments
    if "summaries" in sources:
        return _from_summaries(data, objective, settings)
    moments = moments or checks.check_moments(survey(data))
    return by_refitting(data.for_many_passes(), objective, settings, moments), moments


def _from_summaries(
    data: Dataset, objective: Objective, settings: Settings
) -> tuple[CrossValidation, Moments]:
    """One pass gives each fold's Gram matrix, which is all that a fit or a held-out error needs."""
    intercept, rows = objective.intercept, data.shape.rows

    def merged(parts: list[Moments]) -> Moments:
        return with_sparse_constants(reduce(operator.add, parts), data.shape.dense)

    folds = presumed(rows, settings)
    if not (folds and (found := _summaries(data, folds, lambda block: is_plain(block, rows)))):
        found = _summaries(data, folds := folds_of(data, settings, False), lambda _: True)
    count, held_out = folds.count, found[: folds.count]
    whole = checks.check_moments(merged(held_out if folds.is_partition else found[-1:]))
    weights = np.array([fold.weight for fold in held_out])
    alphas = grid(whole, objective, whole.products(intercept)[-1, :-1], 1.0, 100)
    losses = np.empty((alphas.size, count))
    for number, fold in enumerate(held_out):
        train = merged(
            found[:number] + found[number + 1 :] if folds.is_partition else [found[count + number]]
        )
        residual = np.column_stack([_gram_path(train, objective, alphas), -np.ones(alphas.size)])
        bias = residual @ (train.gap_to(fold) if intercept else fold.mean)
        losses[:, number] = 0.5 * (
            np.maximum(((residual @ fold.covariance) * residual).sum(axis=1), 0) + bias**2
        )
    coefs, centre = _gram_path(whole, objective, alphas), whole.centre(intercept)
    return path_of(alphas, losses, weights, coefs, centre[-1] - coefs @ centre[:-1]), whole


def _summaries(data: Dataset, folds: Folds, suits: Callable[[Block], bool]) -> list[Moments]:
    """Of each fold's held-out rows. Unless the rest follows from those, then of its others, then of all rows.

    Empty if a block does not suit these folds.
    """
    sides = [
        (fold, held_out)
        for held_out in (True, False)[: 2 - folds.is_partition]
        for fold in range(folds.count)
    ]

    def summarise(block: Block) -> tuple[Sums, ...]:
        if not suits(block):
            return ()
        parts = (Sums.of(block.reweighted(folds.mask(block, *side))) for side in sides)
        return (*parts, *([] if folds.is_partition else [Sums.of(block)]))

    found: tuple[Sums, ...] = data.reduce(
        summarise, lambda left, right: left and right and add_each(left, right)
    )
    return [sums.moments() for sums in found]


def _gram_path(moments: Moments, objective: Objective, alphas: ndarray) -> ndarray:
    gram, (cross,) = moments.normal_equations(objective.intercept)
    penalty = objective.penalty(moments, 1.0)
    if not objective.l1_ratio:
        unit = 1 / np.sqrt(penalty.l2)
        sizes = (gram.diagonal() * unit**2)[gram.diagonal() > 0]
        # One eigendecomposition serves every alpha, but cannot resolve columns of very different sizes.
        if sizes.size and sizes.max() < 1e6 * sizes.min():
            values, vectors = np.linalg.eigh(gram * np.outer(unit, unit))
            return ((cross * unit) @ vectors / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T * unit
    coefs, coef = np.empty((alphas.size, cross.size)), np.zeros(cross.size)
    for row, alpha in zip(coefs, alphas, strict=True):
        row[:] = coef = coordinate_descent.minimise(
            gram, cross - coordinate_descent.times(gram, coef), penalty.scaled(alpha), coef
        )[0]
    return coefs


def _from_rows(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments, alphas: ndarray
) -> CrossValidation:
    """Ridge on more columns than rows. Folds share one Gram matrix, unless each scales the columns."""
    blocks, folds = data.reduce(lambda block: [block.live()]), folds_of(data, settings, False)
    weights, count = np.concatenate([block.row_weights() for block in blocks]), folds.count

    def side(fold: int, held_out: bool) -> ndarray:
        return np.concatenate([folds.mask(block, fold, held_out) for block in blocks])

    shares = np.array([weights @ side(fold, True) for fold in range(count)])
    whole, losses = DualPath(blocks, objective, moments, data.threads), np.empty((alphas.size, count))

    def score(fold: int) -> None:
        """Fold −1 holds no row out."""
        if fold < 0:
            fitted.extend(whole.parameters(*whole.fit(weights, alphas)))
            return
        path, held_out = whole, side(fold, True)
        if objective.standardize:
            path = DualPath(blocks, objective, survey(folds.part(data, fold, False)), 1)
        duals, levels = path.fit(weights * side(fold, False), alphas)
        errors = path.gram[held_out] @ duals + levels - path.y[held_out, None]
        losses[:, fold] = 0.5 * weights[held_out] @ errors**2 / shares[fold]

    fitted: list[ndarray] = []
    share_out(score, range(-1, count), data.threads)
    return path_of(alphas, losses, shares, *fitted)
