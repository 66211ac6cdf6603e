"""The path over alpha and its K-fold error. Each fold learns its own centring and scaling."""

import operator
from functools import reduce

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.core.tiles import share_out
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, add_each
from steepest.data.moments import Moments
from steepest.data.splits import fold_of
from steepest.data.sums import Sums
from steepest.data.variances import survey, with_sparse_constants
from steepest.fitting import checks, planner
from steepest.fitting.folds import check_folds, grid, part_of, path_of
from steepest.fitting.refitting import by_refitting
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
    count, seed, intercept = settings.folds, settings.seed, objective.intercept

    def summarise(block: Block) -> tuple[Sums, ...]:
        folds = fold_of(block.row_ids(), count, seed)
        return tuple(Sums.of(block.reweighted(folds == fold)) for fold in range(count))

    def merged(parts: list[Moments]) -> Moments:
        return with_sparse_constants(reduce(operator.add, parts), data.shape.dense)

    folds = [sums.moments() for sums in data.reduce(summarise, add_each)]
    whole = checks.check_moments(merged(folds))
    weights = check_folds(np.array([fold.weight for fold in folds]))
    alphas = grid(whole, objective, whole.products(intercept)[-1, :-1], 1.0, 100)
    losses = np.empty((alphas.size, count))
    for number, fold in enumerate(folds):
        train = merged(folds[:number] + folds[number + 1 :])
        residual = np.column_stack([_gram_path(train, objective, alphas), -np.ones(alphas.size)])
        bias = residual @ (train.gap_to(fold) if intercept else fold.mean)
        losses[:, number] = 0.5 * (
            np.maximum(((residual @ fold.covariance) * residual).sum(axis=1), 0) + bias**2
        )
    coefs, centre = _gram_path(whole, objective, alphas), whole.centre(intercept)
    return path_of(alphas, losses, weights, coefs, centre[-1] - coefs @ centre[:-1]), whole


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
    blocks, count = data.reduce(lambda block: [block.live()]), settings.folds
    weights = np.concatenate([block.row_weights() for block in blocks])
    folds = fold_of(np.concatenate([block.row_ids() for block in blocks]), count, settings.seed)
    shares = check_folds(np.bincount(folds, weights, count))
    whole, losses = DualPath(blocks, objective, moments, data.threads), np.empty((alphas.size, count))

    def score(fold: int) -> None:
        """Fold −1 holds no row out."""
        path, held_out = whole, folds == fold
        if fold < 0:
            fitted.extend(whole.parameters(*whole.fit(weights, alphas)))
            return
        if objective.standardize:
            path = DualPath(blocks, objective, survey(part_of(data, settings, fold, False)), 1)
        duals, levels = path.fit(weights * ~held_out, alphas)
        errors = path.gram[held_out] @ duals + levels - path.y[held_out, None]
        losses[:, fold] = 0.5 * weights[held_out] @ errors**2 / shares[fold]

    fitted: list[ndarray] = []
    share_out(score, range(-1, count), data.threads)
    return path_of(alphas, losses, shares, *fitted)
