"""From a fit to how sure it is, or to the reason why that cannot be said."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block, tally_copies
from steepest.data.dataset import Dataset, add_each, own_threads
from steepest.data.moments import EPS
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.families.common.statistics import Solution
from steepest.fitting import planner
from steepest.fitting.classes import as_fitted
from steepest.fitting.far_columns import Reordering
from steepest.inference import findings
from steepest.inference.beside_levels import Narrowed
from steepest.inference.contrasts import contrasts, with_absent
from steepest.inference.covariance import Covariance
from steepest.inference.density import Density
from steepest.inference.derivatives import Derivatives
from steepest.inference.freedom import Freedom
from steepest.inference.optimum import Optimum, from_result, locate, null_value
from steepest.inference.products import split_rank, weighted_products
from steepest.inference.sandwich import Sandwich, sandwich, wald_test
from steepest.inference.uncertainty import ROBUST, Inference, defined
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A fit of one target, and what inference needs to know about it."""

    result: Result
    objective: Objective
    names: Sequence[str]
    dense: int
    """How many of the columns come first, as dense ones."""
    log_weights: float = 0.0
    """Σ log w, or NaN if it is not known."""
    copies: int = 0
    """If its rows have frequencies, their sum."""
    target: str = "the target"
    levels: bool = False
    """Whether the sparse columns are levels, whose variance inflation mostly reflects the baseline."""
    splines: frozenset[str] = frozenset()
    """The names of the columns that splines make, which overlap by design."""
    tuned: bool = False
    """Whether the objective's nuisance parameter is an estimate."""
    lags: int | None = None
    """For errors that are robust over time. None takes the usual rule."""
    freedom: Freedom = field(default_factory=Freedom)
    """What any effects cost that were taken out of the rows."""


def infer(fit: Fit, data: Dataset | None, errors: str | None = None) -> Inference:
    """Errors of this kind: one of `ERRORS`, "none", or None for classical ones if they come cheap.

    `data` is the rows of the fit. An exact fit needs them only for robust errors.
    """
    size, family = len(fit.names), fit.objective.family
    if errors == "pearson" and (family.is_kinked or family.predictors > 1):
        raise InputError(f"A {family.title.lower()} fit has no Pearson's dispersion. Use hc1 errors instead.")
    if not fit.objective.family.is_settled and np.ndim(fit.result.parameter) == 0:
        fit = replace(
            fit, objective=fit.objective.settled(fit.result.alpha, fit.result.parameter), tuned=True
        )
    if errors == "pearson" and fit.objective.family.is_kinked:  # It has no dispersion.
        errors = "classical"
    if errors == "none":
        return _without(fit, "")
    if data is not None and (present := fit.result.present) is not None:
        data, objective, result = as_fitted(data, fit.objective, fit.result)
        return with_absent(infer(replace(fit, objective=objective, result=result), data, errors), present)
    if (result := fit.result).others and result.separation:
        own = replace(result, moments=result.others.moments, separation=None, others=None)
        data = data and result.separation.others(data)
        copies = data.reduce(tally_copies, add_each)[0] if data and fit.copies else 0
        return infer(replace(fit, result=own, copies=copies), data, errors)
    if data is not None and result.eliminated and errors != "hc3":
        with own_threads(data):
            narrow = Narrowed.of(data, result, fit.objective.family)
        names = [fit.names[at] for at in result.eliminated.categories.others]
        own_fit = replace(fit, result=narrow.result, names=names, dense=len(names), freedom=narrow.freedom)
        of_others = infer(
            replace(own_fit, objective=replace(fit.objective, intercept=True)), narrow.data, errors
        )
        return narrow.widened(of_others, result, fit.objective.intercept)
    if obstacle := _obstacle(fit, errors):
        return _without(fit, obstacle)
    fit = replace(fit, objective=fit.objective.unrestricted())
    if data is not None and not fit.levels and (move := Reordering.needed_by(fit.result.moments, fit.dense)):
        names, dense = [fit.names[at] for at in move.order], move.dense + move.count
        moved = replace(fit, result=move.result(fit.result), names=names, dense=dense)
        return _moved_back(infer(moved, move.data(data), errors), move)
    if data is not None and fit.objective.family.predictors > 1:
        with own_threads(data):
            moments = fit.result.moments or survey(data)
            counted = replace(fit.result, moments=replace(moments, rows=fit.copies or moments.rows))
            found = contrasts(data, fit.objective, counted, fit.names, errors or "classical", fit.lags)
        return (
            found if isinstance(found, Inference) else _without(fit, _too_few(found) or findings.NO_FREEDOM)
        )
    with own_threads(data) if data and size < planner.THREADED_ALGEBRA_COLUMNS else nullcontext():
        if data is None:
            optimum = from_result(fit.result, fit.objective.intercept, fit.dense)
            why = "this fit kept too little to tell them. Pass its rows, as in summary(X, y)"
        else:
            optimum, why = locate(data, fit.objective, fit.result), "the loss has no optimum"
            why = "no residual is left to measure them by" if fit.objective.family.is_kinked else why
        if optimum is None:
            return _without(fit, why)
        if left_out := fit.result.left_out:
            optimum = replace(optimum, basis=optimum.basis.without(left_out))
        if fit.copies:  # From here on, rows are counted as the statistics count them.
            optimum = replace(optimum, moments=replace(optimum.moments, rows=fit.copies))
        if _needs_freedom(fit, errors) and optimum.moments.rows <= optimum.basis.rank + fit.freedom.absorbed:
            return _without(fit, findings.NO_FREEDOM)
        if not optimum.basis.rank:
            return _without(fit, "every column is 0")
        rounding = EPS**2 * optimum.moments.squares(intercept=False)[-1] * fit.objective.family.is_location
        if optimum.value <= 4 * rounding and not fit.objective.family.is_kinked:
            # Residuals within the target's own rounding would make coefficients of 1e-30 look significant.
            optimum = replace(optimum, value=0.0)
            if errors in ROBUST:
                return _without(fit, findings.NO_RESIDUALS)
        return _at(optimum, fit, data, errors or "classical")


def _moved_back(found: Inference, move: Reordering) -> Inference:
    back = move.inverse.parameters

    def moved(own: Covariance) -> Covariance:
        own = own.split_at(move.dense)
        return replace(own, root=back(own.root.T).T, probe=back(own.probe.T).T)

    covariance, bread = (own and moved(own) for own in (found.covariance, found.bread))
    return replace(found, std_errors=back(found.std_errors), covariance=covariance, bread=bread)


def _needs_freedom(fit: Fit, errors: str | None) -> bool:
    """Counts have a known variance, so even a saturated table of them has classical errors."""
    family = fit.objective.family
    estimated = family.is_location or family.weights_are_precisions or fit.tuned
    return estimated or errors not in (None, "classical")


def _obstacle(fit: Fit, errors: str | None) -> str:
    result, size = fit.result, len(fit.names)
    if result.alpha:
        return "a penalty biases the estimates on purpose, so intervals around them would mislead"
    if (held := np.flatnonzero(fit.objective.is_at_bound(result.coef))).size:
        which = ", ".join(fit.names[at] for at in held[:3]) + f" and {held.size - 3:,} more" * (held.size > 3)
        return f"the usual intervals fail where a coefficient is at its bound, as for {which}"
    if fit.objective.family.no_errors:
        return fit.objective.family.no_errors
    if not result.converged:
        return "they hold at the optimum, and this fit is not known to have reached one"
    if result.moments is not None and (fit.copies or result.moments.rows) <= size:
        # Only dependent columns could leave degrees of freedom, and then there would be residuals.
        scatter = result.moments.squares(fit.objective.intercept)[-1]
        perfect = result.objective is not None and result.objective[0] <= 1e-12 * scatter
        if size > planner.UNASKED_ERRORS_COLUMNS or (
            perfect and result.factor is None and _needs_freedom(fit, errors)
        ):
            return findings.NO_FREEDOM
    if (count := fit.objective.family.predictors) > 1 and result.moments:
        return planner.against_class_errors(result.moments.rows, count * (size + 1), errors is not None)
    if size > planner.ERRORS_COLUMNS:
        return f"they take up to {planner.ERRORS_COLUMNS:,} coefficients"
    if size > (unasked := planner.UNASKED_ERRORS_COLUMNS) and errors is None:
        return f"for over {unasked:,} coefficients they take long, so ask for classical errors"
    return ""


def _without(fit: Fit, why: str) -> Inference:
    result, moments, found = fit.result, fit.result.moments, {}
    notes = [f"{findings.NO_ERRORS}: {why}."] if why else []
    if fit.objective.family.is_quadratic and moments and result.objective is not None:
        penalty = fit.objective.penalty(moments, result.alpha).value(result.coef[0])
        with np.errstate(all="ignore"):
            found = {"r2": 1 - 2 * (result.objective[0] - penalty) / moments.squares(True)[-1]}
        found = defined(fit.freedom.restated(found))
        notes += findings.perfection(found.get("r2", 0), result.coef[0], moments, fit.names, fit.target)
    std_errors = np.full((fit.objective.family.predictors, len(fit.names) + 1), np.nan)
    return Inference(
        std_errors=std_errors if len(std_errors) > 1 else std_errors[0], statistics=found, notes=tuple(notes)
    )


def _at(optimum: Optimum, fit: Fit, data: Dataset | None, errors: str) -> Inference:
    basis, moments, names, family = optimum.basis, optimum.moments, fit.names, fit.objective.family
    centred, freedom, rank = basis.spans_constant, fit.freedom, basis.rank + fit.freedom.absorbed
    assessed = family.assess(
        Solution(
            data=data,
            moments=moments,
            predictor=Derivatives.at(family, optimum.coef, optimum.intercept, basis.centre).predictor,
            value=optimum.value,
            null_value=partial(null_value, freedom.rows or data, fit.objective, moments, centred),  # type: ignore[arg-type]
            rank=rank,
            centred=centred,
            log_weights=fit.log_weights,
            by_pearson=errors == "pearson",
            nuisance_estimated=fit.tuned,
        )
    )
    found, df = (
        freedom.restated(dict(assessed.statistics)),
        moments.rows - rank if assessed.has_t_tests else None,
    )
    unidentified = basis.unidentified
    explained = np.isin(
        np.arange(unidentified.size),
        [*fit.result.culprits, *(basis.left_out.columns if basis.left_out else ())],
    )
    notes = findings.dependences(basis, names, fit.result.culprits)
    notes += findings.withheld(
        unidentified & ~explained, names, "other values would fit the data just as well"
    )
    robust, missing = Sandwich(np.empty(0), np.empty((basis.rank, 0))), unidentified
    if isinstance(density := optimum.informed_at, Density):
        family, notes = density.family, notes + density.doubts()
    if errors not in ROBUST and family.is_kinked:
        assert data is not None
        # Every row's slope has one known variance, which is not its curvature.
        meat = assessed.scale * weighted_products(data, basis, Block.row_weights)
        root = split_rank(meat, 0.0)[0]
        found, root = found | wald_test(optimum, root, df), basis.matrix @ root
    elif errors not in ROBUST:
        root = basis.matrix if assessed.scale == 1 else basis.matrix * assessed.scale**0.5
        notes += assessed.doubts
        if freedom.rows and not freedom.are_features:  # The test is of the features, and not of the effects.
            found |= wald_test(optimum, np.eye(basis.rank) * assessed.scale**0.5, df)
    else:
        assert data is not None
        has_levels = bool(freedom.rows) or (fit.levels and fit.dense < len(names))
        spent = basis.rank + (freedom.clustered if errors == "cluster" else freedom.absorbed)
        robust = sandwich(
            data, optimum, family, errors, spent, fit.lags, fit.dense * has_levels, bool(freedom.rows)
        )
        if why := _too_few(robust):
            return _without(fit, why)
        if robust.units:  # A single series keeps the degrees of freedom of its rows.
            df = min(robust.units - 1, moments.rows - rank) if robust.periods else robust.units - 1
        found |= wald_test(optimum, robust.root, df)
        root, robust = basis.matrix @ robust.root, replace(robust, root=np.empty(0))
        missing, more = _unmeasured(optimum, robust, root, fit)
        notes += more
    std_errors = basis.norms(root)
    std_errors[missing] = np.nan
    std_errors[-1] = std_errors[-1] if basis.intercept else np.nan
    notes += _findings(optimum, fit, std_errors, found)
    covariance = Covariance(
        centre=basis.centre,
        root=root,
        own=np.empty(0),
        probe=basis.probe(robust.lonely),
        noise=assessed.dispersion,
        usual_weight=moments.weight / moments.rows,
    )
    return Inference(
        std_errors=std_errors,
        errors=errors,
        df=df,
        ways=robust.ways,
        periods=robust.periods,
        lags=robust.lags,
        statistics=defined(found),
        notes=tuple(notes),
        covariance=covariance,
        bread=replace(covariance, root=basis.matrix, probe=basis.probe(robust.lonely[:, :0]))
        if errors in ROBUST and not freedom.rows
        else None,
    )


def _too_few(robust: Sandwich) -> str:
    if robust.units == 1:
        unit = "period" if robust.periods else "cluster"
        return f"all rows are in one {unit}, and errors come from comparing {unit}s"
    if robust.periods and robust.lags and robust.lags >= robust.periods:
        return f"{robust.lags:,} lags need more than the {robust.periods:,} periods that there are"
    return ""


def _unmeasured(optimum: Optimum, robust: Sandwich, root: ndarray, fit: Fit) -> tuple[ndarray, list[str]]:
    """Which coefficients, then whether the intercept, have no robust error; and notes."""
    basis, names = optimum.basis, fit.names
    alone = _rests_on(optimum, robust.lonely) & ~basis.unidentified
    unit = "period" if robust.periods else "cluster" if robust.ways else "row"
    why = f"a robust error cannot be measured where the estimate rests on a single {unit}"
    notes, missing = findings.withheld(alone, names, why), basis.unidentified | alone
    if robust.variances is not None:
        judged = ~missing & np.append(np.ones(len(names), bool), basis.intercept and not fit.freedom.rows)
        negative = judged & (robust.variances <= 0)
        why = "clusters in several ways give a negative variance here. Cluster in one way"
        notes += findings.withheld(negative, names, why)
        notes += findings.repair(robust.variances * judged, basis.norms(root), names)
        missing = missing | negative
    return missing, notes + findings.few_clusters(robust.units, unit)


def _rests_on(optimum: Optimum, lonely: ndarray) -> ndarray:
    """Which coefficients, then whether the intercept, move along this direction."""
    basis = optimum.basis
    if not lonely.size:
        return np.zeros(len(basis.matrix), bool)
    return basis.norms(basis.matrix @ lonely) > 1e-7 * basis.norms(basis.matrix)


def _findings(optimum: Optimum, fit: Fit, std_errors: ndarray, found: dict[str, float]) -> list[str]:
    result, judged = fit.result, ~optimum.basis.unidentified[:-1]
    judged[fit.dense :] &= not fit.levels
    if fit.splines:
        judged &= [name not in fit.splines for name in fit.names]
    perfect = findings.perfection(found.get("r2", 0), optimum.coef, optimum.moments, fit.names, fit.target)
    notes = perfect + findings.inflation(optimum.basis, fit.names, judged)
    notes += [findings.EXACT] * (not optimum.value and _needs_freedom(fit, None))
    if result.history and not perfect:
        given, best = np.append(result.coef[0], result.intercept), np.append(optimum.coef, optimum.intercept)
        notes += findings.distance(given, best, std_errors, result.solver)
    return notes
