"""From a fit to how sure it is, or to the reason why that cannot be said."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.core.result import Result
from steepest.core.threads import one_blas_thread
from steepest.data.dataset import Dataset
from steepest.data.moments import EPS
from steepest.inference import findings, statistics
from steepest.inference.covariance import Spread
from steepest.inference.far_columns import Move
from steepest.inference.optimum import Optimum, from_result, locate
from steepest.inference.sandwich import sandwich
from steepest.inference.uncertainty import ROBUST, Inference, defined
from steepest.solvers.objective import Objective

MOST_COLUMNS = 20_000
MOST_COLUMNS_UNASKED = 6_000
"""Time grows with the cube of the columns, and memory with their square."""
_NO_FREEDOM = "there are no more rows than coefficients, so no degrees of freedom are left"


@dataclass(frozen=True)
class Fit:
    """A fit of one target, and what inference needs to know about it."""

    result: Result
    objective: Objective
    names: Sequence[str]
    dense: int
    """How many of the columns come first, as dense ones."""
    log_weights: float = 0.0
    """Σ log w, or NaN if it is not known."""
    target: str = "the target"
    levels: bool = False
    """Whether the sparse columns are levels, whose variance inflation mostly reflects the baseline."""
    offsets: bool = True
    """Whether rows may have offsets."""


def infer(fit: Fit, data: Dataset | None, errors: str | None = None) -> Inference:
    """Errors of this kind: one of `record.ERRORS`, "none", or None for classical ones if they come cheap.

    `data` is the rows of the fit. An exact fit needs them only for robust errors.
    """
    size = len(fit.names)
    if errors == "none":
        return _without(fit, "")
    if obstacle := _obstacle(fit, errors):
        return _without(fit, obstacle)
    if data is not None and not fit.levels and (move := Move.needed_by(fit.result, fit.dense)):
        names, dense = [fit.names[at] for at in move.order], move.dense + move.count
        moved = replace(fit, result=move.result(fit.result), names=names, dense=dense)
        return move.back(infer(moved, move.data(data), errors))
    # Passes run on threads of our own, which BLAS's would fight; the algebra of many columns needs BLAS's.
    with one_blas_thread() if data and data.shape.cells > 20_000 and size < 1500 else nullcontext():
        if data is None:
            optimum = from_result(fit.result, fit.objective.intercept, fit.dense)
            why = "this fit kept too little to tell them. Pass its rows, as in summary(X, y)"
        else:
            optimum, why = locate(data, fit.objective, fit.result), "the loss has no optimum"
        if optimum is None:
            return _without(fit, why)
        if optimum.moments.rows <= optimum.basis.rank:
            return _without(fit, _NO_FREEDOM)
        if not optimum.basis.rank:
            return _without(fit, "every column is 0")
        rounding = EPS**2 * optimum.moments.squares(intercept=False)[-1] * (fit.objective.loss == "squared")
        if optimum.value <= 4 * rounding:
            # Residuals within the target's own rounding would make coefficients of 1e-30 look significant.
            optimum = replace(optimum, value=0.0)
            if errors in ROBUST:
                return _without(fit, "robust errors measure the residuals, and these are only rounding")
        return _at(optimum, fit, data, errors or "classical")


def _obstacle(fit: Fit, errors: str | None) -> str:
    result, size = fit.result, len(fit.names)
    if result.alpha:
        return "a penalty biases the estimates on purpose, so intervals around them would mislead"
    if fit.objective.loss == "huber":
        return "they are defined for least squares, logistic and Poisson fits, and not for Huber's loss"
    if not result.converged:
        return "they hold at the optimum, and this fit is not known to have reached one"
    if result.moments is not None and result.moments.rows <= size:
        # Only dependent columns could leave degrees of freedom, and then there would be residuals.
        scatter = result.moments.squares(fit.objective.intercept)[-1]
        perfect = result.objective is not None and result.objective[0] <= 1e-12 * scatter
        if size > MOST_COLUMNS_UNASKED or (perfect and result.factor is None):
            return _NO_FREEDOM
    if size > MOST_COLUMNS:
        return f"they take up to {MOST_COLUMNS:,} coefficients"
    if size > MOST_COLUMNS_UNASKED and errors is None:
        return f"for over {MOST_COLUMNS_UNASKED:,} coefficients they take long, so ask for classical errors"
    return ""


def _without(fit: Fit, why: str) -> Inference:
    result, moments, found = fit.result, fit.result.moments, {}
    notes = [f"{findings.NO_ERRORS}: {why}."] if why else []
    if fit.objective.loss == "squared" and moments and result.objective is not None:
        penalty = replace(fit.objective, alpha=result.alpha).penalty(moments).of(result.coef[0])
        with np.errstate(all="ignore"):
            found = defined({"r2": 1 - 2 * (result.objective[0] - penalty) / moments.squares(True)[-1]})
        notes += findings.perfection(found.get("r2", 0), result.coef[0], moments, fit.names, fit.target)
    return Inference(np.full(len(fit.names) + 1, np.nan), statistics=found, notes=tuple(notes))


def _at(optimum: Optimum, fit: Fit, data: Dataset | None, errors: str) -> Inference:
    basis, moments, names, loss = optimum.basis, optimum.moments, fit.names, fit.objective.loss
    if loss == "squared":
        noise, df = float(statistics.noise(optimum)), moments.rows - basis.rank
        found = statistics.of_least_squares(optimum, fit.log_weights)
    else:
        assert data is not None
        (found, noise), df = statistics.of_likelihood(data, fit.objective, optimum, fit.offsets), None
    unidentified = basis.unidentified
    notes = findings.dependences(basis, names)
    notes += findings.withheld(unidentified, names, "other values would fit the data just as well")
    clusters, lonely, missing = None, np.empty((basis.rank, 0)), unidentified
    if errors == "classical":
        root = basis.matrix * noise**0.5 if loss == "squared" else basis.matrix
        notes += findings.overdispersion(noise) if loss == "poisson" else []
    else:
        assert data is not None
        robust = sandwich(data, optimum, loss, errors)
        lonely, clusters = robust.lonely, robust.clusters
        if clusters == 1:
            return _without(fit, "all rows are in one cluster, and errors come from comparing clusters")
        df = df if clusters is None else clusters - 1
        found |= statistics.wald_test(optimum, robust.root, df)
        root = basis.matrix @ robust.root
        del robust
        alone = _rests_on(optimum, lonely) & ~unidentified
        unit = "row" if clusters is None else "cluster"
        why = f"a robust error cannot be measured where the estimate rests on a single {unit}"
        notes += findings.withheld(alone, names, why) + findings.few_clusters(clusters)
        missing = unidentified | alone
    std_errors = basis.norms(root)
    std_errors[missing] = np.nan
    std_errors[-1] = std_errors[-1] if basis.intercept else np.nan
    notes += _findings(optimum, fit, std_errors, found)
    spread = Spread(
        basis.centre, root, np.empty(0), basis.probe(lonely), noise, moments.weight / moments.rows
    )
    return Inference(std_errors, errors, df, clusters, defined(found), tuple(notes), spread)


def _rests_on(optimum: Optimum, lonely: ndarray) -> ndarray:
    """Which coefficients, then whether the intercept, move along this direction."""
    basis = optimum.basis
    if not lonely.size:
        return np.zeros(len(basis.matrix), bool)
    return basis.norms(basis.matrix @ lonely) > 1e-7 * basis.norms(basis.matrix)


def _findings(optimum: Optimum, fit: Fit, std_errors: ndarray, found: dict[str, float]) -> list[str]:
    result, judged = fit.result, ~optimum.basis.unidentified[:-1]
    judged[fit.dense :] &= not fit.levels
    perfect = findings.perfection(found.get("r2", 0), optimum.coef, optimum.moments, fit.names, fit.target)
    notes = perfect + findings.inflation(optimum.basis, fit.names, judged)
    notes += ["No residual is left, so the errors are 0 and there are no tests."] * (not optimum.value)
    if result.history and not perfect:
        given, best = np.append(result.coef[0], result.intercept), np.append(optimum.coef, optimum.intercept)
        notes += findings.distance(given, best, std_errors, result.solver)
    return notes
