"""The path over alpha and its K-fold error. Each fold learns its own centring and scaling."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import starmap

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
from steepest.fitting.descents import one_target
from steepest.fitting.folds import grid, lasso_pull, path_of
from steepest.fitting.refitting import by_refitting
from steepest.fitting.sides import NO_FOLDS, Folds, folds_of, is_plain, presumed
from steepest.penalties import coordinate_descent
from steepest.solvers.dual import DualPath
from steepest.solvers.objective import Objective
from steepest.solvers.result import AlphaPath


def paths_over_alpha(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments | None
) -> tuple[list[AlphaPath], Moments]:
    """Each target's path, and the moments of all the rows."""
    sources = planner.path_sources(data, objective)
    if "rows" not in sources and "summaries" in sources:
        return _from_summaries(data, objective, settings, moments)
    known, moments = moments, moments or checks.check_moments(survey(data))
    if "rows" in sources:
        alphas = grid(moments, objective, np.ones(moments.columns), 1.0, 100)
        if planner.resolves_penalty(objective, moments, alphas[-1]):
            return _from_rows(data, objective, _folds(data, objective, settings), moments, alphas), moments
    if "summaries" in sources:
        return _from_summaries(data, objective, settings, known)
    folds = _folds(data := data.for_many_passes(), objective, settings)
    return [
        by_refitting(one_target(data, target), objective, settings, moments.of_target(target), folds)
        for target in range(moments.targets)
    ], moments


def _folds(data: Dataset, objective: Objective, settings: Settings) -> Folds:
    return folds_of(data, settings, objective.family.has_classes) if objective.cross_validated else NO_FOLDS


def _from_summaries(
    data: Dataset, objective: Objective, settings: Settings, known: Moments | None
) -> tuple[list[AlphaPath], Moments]:
    """One pass gives each fold's Gram matrix, which is all that a fit or a held-out error needs."""
    intercept, rows, size = objective.intercept, data.shape.rows, data.shape.columns

    def merged(parts: list[Moments]) -> Moments:
        return with_sparse_constants(reduce(operator.add, parts), data.shape.dense)

    folds = presumed(rows, settings) if objective.cross_validated else None
    if not objective.cross_validated and known and known.covariance.ndim == 2:
        folds, found = NO_FOLDS, [known]
    elif not (folds and (found := _summaries(data, folds, lambda block: is_plain(block, rows)))):
        found = _summaries(data, folds := _folds(data, objective, settings), lambda _: True)
    count, held_out = folds.count, found[: folds.count]
    whole = checks.check_moments(merged(held_out if folds.is_partition else found[-1:]))
    grids = [_gram_grid(whole.of_target(target), objective) for target in range(whole.targets)]
    losses = [np.empty((alphas.size, count)) for alphas in grids]
    for number, fold in enumerate(held_out):
        train = merged(
            found[:number] + found[number + 1 :] if folds.is_partition else [found[count + number]]
        )
        apart = train.gap_to(fold) if intercept else fold.mean
        for target, coefs in enumerate(_gram_paths(train, objective, grids)):
            residual = np.column_stack([coefs, -np.ones(len(coefs))])
            scatter = ((residual @ fold.of_target(target).covariance) * residual).sum(axis=1)
            bias = coefs @ apart[:size] - apart[size + target]
            losses[target][:, number] = 0.5 * (np.maximum(scatter, 0) + bias**2)
    weights, centre = np.array([fold.weight for fold in held_out]), whole.centre(intercept)
    return [
        path_of(grids[target], losses[target], weights, coefs, centre[size + target] - coefs @ centre[:size])
        for target, coefs in enumerate(_gram_paths(whole, objective, grids))
    ], whole


def _gram_grid(moments: Moments, objective: Objective) -> ndarray:
    (gram, (pull,)), penalty = moments.normal_equations(objective.intercept), objective.penalty(moments, 1.0)
    if objective.l1_ratio:
        coef = penalty.clip(np.zeros(pull.size))
        if not objective.penalises_all:
            coef = coordinate_descent.minimise(gram, pull - gram @ coef, penalty.overwhelming(), coef)[0]
        pull = lasso_pull(penalty, gram @ coef - pull, coef)
    return grid(moments, objective, pull, 1.0, 100)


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


def _gram_paths(moments: Moments, objective: Objective, grids: list[ndarray]) -> Iterator[ndarray]:
    """For each target, alphas × columns."""
    gram, crosses = moments.normal_equations(objective.intercept)
    penalty = objective.penalty(moments, 1.0)
    if objective.is_plain_ridge:
        unit = 1 / np.sqrt(penalty.l2)
        sizes = (gram.diagonal() * unit**2)[gram.diagonal() > 0]
        # One eigendecomposition serves every alpha, but cannot resolve columns of very different sizes.
        if sizes.size and sizes.max() < 1e6 * sizes.min():
            values, vectors = np.linalg.eigh(gram * np.outer(unit, unit))
            for along, alphas in zip((crosses * unit) @ vectors, grids, strict=True):
                yield (along / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T * unit
            return
    for cross, alphas in zip(crosses, grids, strict=True):
        coefs, coef = np.empty((alphas.size, cross.size)), penalty.clip(np.zeros(cross.size))
        for row, alpha in zip(coefs, alphas, strict=True):
            row[:] = coef = coordinate_descent.minimise(
                gram, cross - coordinate_descent.times(gram, coef), penalty.scaled(alpha), coef
            )[0]
        yield coefs


def _from_rows(
    data: Dataset, objective: Objective, folds: Folds, moments: Moments, alphas: ndarray
) -> list[AlphaPath]:
    """Ridge on more columns than rows. Folds share one Gram matrix, unless each scales the columns."""
    blocks = data.reduce(lambda block: [block.live()])
    weights, count = np.concatenate([block.row_weights() for block in blocks]), folds.count

    def side(fold: int, held_out: bool) -> ndarray:
        return np.concatenate([folds.mask(block, fold, held_out) for block in blocks])

    shares = np.array([weights @ side(fold, True) for fold in range(count)])
    whole = DualPath(blocks, objective, moments, data.threads)
    losses = np.empty((moments.targets, alphas.size, count))

    def score(fold: int) -> None:
        """Fold −1 holds no row out."""
        if fold < 0:
            fitted.extend(starmap(whole.parameters, whole.fit(weights, alphas)))
            return
        path, held_out = whole, side(fold, True)
        if objective.standardize:
            path = DualPath(blocks, objective, survey(folds.part(data, fold, False)), 1)
        for target, (duals, levels) in enumerate(path.fit(weights * side(fold, False), alphas)):
            errors = path.gram[held_out] @ duals + levels - path.y[held_out, target, None]
            losses[target, :, fold] = 0.5 * weights[held_out] @ errors**2 / shares[fold]

    fitted: list[tuple[ndarray, ndarray]] = []
    share_out(score, range(-1, count), data.threads)
    return [path_of(alphas, own, shares, *parameters) for own, parameters in zip(losses, fitted, strict=True)]
