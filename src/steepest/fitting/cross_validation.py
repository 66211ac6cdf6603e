"""The path over alpha and its K-fold error. Each fold learns its own centring and scaling."""

import operator
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from numpy import ndarray

from steepest.core.blocks import Block
from steepest.core.dataset import Dataset, add_each
from steepest.core.moments import Moments
from steepest.core.objective import Objective, Penalty
from steepest.core.result import CrossValidation
from steepest.core.settings import Settings
from steepest.core.splits import fold_of
from steepest.core.sums import Sums
from steepest.core.survey import survey, with_sparse_constants
from steepest.core.tiles import share_out
from steepest.errors import InputError
from steepest.fitting import checks, routes
from steepest.fitting.descents import descend_along, descend_each
from steepest.solvers import kernelled, lasso
from steepest.solvers.dual_path import DualPath
from steepest.solvers.judge import FULL_METRIC_COLUMNS
from steepest.solvers.problem import Problem

_DUAL_ROWS = 5000
"""Past this many rows, decomposing their Gram matrix takes longer than refitting."""


def cross_validate(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments | None
) -> tuple[CrossValidation, Moments]:
    """The path, and the moments of all the rows."""
    squared, few_rows = objective.loss == "squared", routes.has_few_rows(data)
    if squared and few_rows and not objective.l1_ratio and data.shape.rows <= _DUAL_ROWS:
        moments = moments or checks.check_moments(survey(data))
        alphas = _grid(moments, objective, np.ones(moments.columns), 1.0, 100)
        if kernelled.suits(replace(objective, alpha=alphas[-1]), moments):
            return _from_rows(data, objective, settings, moments, alphas), moments
    sparing = few_rows and objective.l1_ratio and data.shape.columns > 4 * data.shape.rows
    if squared and data.shape.columns <= FULL_METRIC_COLUMNS and not sparing:
        return _from_summaries(data, objective, settings)
    moments = moments or checks.check_moments(survey(data))
    return _by_refitting(data.for_many_passes(), objective, settings, moments), moments


def _grid(moments: Moments, objective: Objective, gradient: ndarray, curvature: float, count: int) -> ndarray:
    """From a penalty that leaves no column in to one that barely touches any, whatever their units."""
    l1, l2 = replace(objective, alpha=1.0).penalty(moments)
    squares, tall = moments.squares(objective.intercept)[:-1], moments.rows > 2 * moments.columns
    live = squares > 0
    if not (gradient[live].any()):
        return np.ones(1)
    top, bottom = 0.0, np.inf
    if objective.l1_ratio < 1:
        ratios = curvature * squares[live] / l2[live]
        top, bottom = 1e3 * ratios.max(), 1e-6 * ratios.min() if tall else 1e-3 * np.median(ratios)
    if objective.l1_ratio:
        spread, pull, l1 = np.sqrt(squares[live]), np.abs(gradient[live]), l1[live]
        typical = np.min(spread / l1) if tall else np.median(spread / l1)
        top, own = np.max(pull / l1) * (1 + 1e-12), (1e-4 if tall else 1e-2) * np.max(pull / spread) * typical
        bottom = min(own, 1e-2 * top, 100 * bottom)
    return np.geomspace(top, bottom, count)


def _check_folds(weights: ndarray) -> ndarray:
    if not weights.all():
        raise InputError(f"There are too few rows for {weights.size}-fold cross-validation: a fold is empty.")
    return weights


def _from_summaries(
    data: Dataset, objective: Objective, settings: Settings
) -> tuple[CrossValidation, Moments]:
    """One pass gives each fold's Gram matrix, which is all that a fit or a held-out error needs."""
    count, seed, intercept = settings.folds, settings.seed, objective.intercept

    def summarise(block: Block) -> tuple[Sums, ...]:
        folds = fold_of(block.row_ids(), count, seed)
        return tuple(Sums.of(block.reweighted(folds == fold), hurry=True) for fold in range(count))

    def merged(parts: list[Moments]) -> Moments:
        return with_sparse_constants(reduce(operator.add, parts), data.shape.dense)

    folds = [sums.moments() for sums in data.reduce(summarise, add_each)]
    whole = checks.check_moments(merged(folds))
    weights = _check_folds(np.array([fold.weight for fold in folds]))
    alphas = _grid(whole, objective, whole.products(intercept)[-1, :-1], 1.0, 100)
    losses = np.empty((alphas.size, count))
    for number, fold in enumerate(folds):
        train = merged(folds[:number] + folds[number + 1 :])
        residual = np.column_stack([_gram_path(train, objective, alphas), -np.ones(alphas.size)])
        bias = residual @ (train.gap_to(fold) if intercept else fold.mean)
        losses[:, number] = 0.5 * (
            np.maximum(((residual @ fold.covariance) * residual).sum(axis=1), 0) + bias**2
        )
    coefs, centre = _gram_path(whole, objective, alphas), whole.centre(intercept)
    loss = losses @ weights / weights.sum()
    return CrossValidation(alphas, losses, loss, coefs, centre[-1] - coefs @ centre[:-1]), whole


def _gram_path(moments: Moments, objective: Objective, alphas: ndarray) -> ndarray:
    gram, (cross,) = lasso.normal_equations(moments, objective.intercept)
    l1, l2 = replace(objective, alpha=1.0).penalty(moments)
    if not objective.l1_ratio:
        unit = 1 / np.sqrt(l2)
        sizes = (gram.diagonal() * unit**2)[gram.diagonal() > 0]
        # One eigendecomposition serves every alpha, but cannot resolve columns of very different sizes.
        if sizes.size and sizes.max() < 1e6 * sizes.min():
            values, vectors = np.linalg.eigh(gram * np.outer(unit, unit))
            return ((cross * unit) @ vectors / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T * unit
    coefs, coef = np.empty((alphas.size, cross.size)), np.zeros(cross.size)
    for row, alpha in zip(coefs, alphas, strict=True):
        row[:] = coef = lasso.minimise(
            gram, cross - lasso.times(gram, coef), Penalty(alpha * l1, alpha * l2), coef
        )[0]
    return coefs


def _from_rows(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments, alphas: ndarray
) -> CrossValidation:
    """Ridge on more columns than rows. Folds share one Gram matrix, unless each scales the columns."""
    blocks, count = data.reduce(lambda block: [block]), settings.folds
    weights = np.concatenate([block.row_weights() for block in blocks])
    folds = fold_of(np.concatenate([block.row_ids() for block in blocks]), count, settings.seed)
    shares = _check_folds(np.bincount(folds, weights, count))
    whole, losses = DualPath(blocks, objective, moments, data.threads), np.empty((alphas.size, count))

    def score(fold: int) -> None:
        """Fold −1 holds no row out."""
        path, held_out = whole, folds == fold
        if fold < 0:
            fitted.extend(whole.parameters(*whole.fit(weights, alphas)))
            return
        if objective.standardize:
            path = DualPath(blocks, objective, survey(_part(data, settings, fold, False)), 1)
        duals, levels = path.fit(weights * ~held_out, alphas)
        errors = path.gram[held_out] @ duals + levels - path.y[held_out, None]
        losses[:, fold] = 0.5 * weights[held_out] @ errors**2 / shares[fold]

    fitted: list[ndarray] = []
    share_out(score, range(-1, count), data.threads)
    return CrossValidation(alphas, losses, losses @ shares / shares.sum(), *fitted)


def _part(data: Dataset, settings: Settings, fold: int, inside: bool) -> Dataset:
    count, seed = settings.folds, settings.seed
    return data.reweighted(lambda block: (fold_of(block.row_ids(), count, seed) == fold) == inside)


def _by_refitting(
    data: Dataset, objective: Objective, settings: Settings, moments: Moments
) -> CrossValidation:
    """Fit each fold down the path, each fit starting from the one before."""
    count, seed = settings.folds, settings.seed
    plain = Problem(data, replace(objective, alpha=0.0), moments.diagonal())
    if plain.loss.name == "huber" and objective.threshold is None:
        plain.threshold = plain.robust_threshold(plain.null_model()) or 1.0
    null = plain.evaluate(plain.null_model())
    alphas = _grid(moments, objective, null.gradient[:-1], null.curvature or 1.0, 30)

    options = routes.iterative(data, objective)
    if not (objective.has_l1 or kernelled.suits(replace(objective, alpha=alphas[-1]), moments)):
        options = [route for route in options if route.name != "dual-newton"]
    # A path's fits are short, so ridge does without the routes that take long to set up.
    route = options[-1 if objective.has_l1 else 0]._replace(polished=False, budget=np.inf)

    def path(rows: Dataset, own: Moments) -> ndarray:
        return descend_along(rows, objective, alphas, route, own, seed)

    part = partial(_part, data, settings)
    if plain.loss.name == "huber" and objective.threshold is None:
        # Losses compare only at one threshold: that of a fit with a light penalty.
        light = alphas[-1 if moments.rows > 2 * moments.columns else alphas.size // 2]
        quick = Settings(seed=seed, max_iter=200)
        pilot = descend_each(data, replace(objective, alpha=float(light)), quick, route, moments, None)
        assert pilot is not None
        objective = replace(objective, threshold=float(pilot.threshold))
        plain.threshold = objective.threshold or np.inf
    weights = _check_folds(np.array([part(fold, True).total_weight() for fold in range(count)]))
    losses = np.empty((alphas.size, count))
    for fold in range(count):
        train, held_out = part(fold, False).compact(), plain.on(part(fold, True).compact())
        losses[:, fold] = [
            held_out.evaluate(plain.from_user(x[:-1], x[-1])).value for x in path(train, survey(train))
        ]
    parameters = path(data, moments)
    return CrossValidation(
        alphas, losses, losses @ weights / weights.sum(), parameters[:, :-1], parameters[:, -1]
    )
