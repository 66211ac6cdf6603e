"""What a fit has to tell its user, in plain words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.core.settings import MAX_ITER, Settings
from steepest.solvers.driver import Stop
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result

_MOST_NAMES = 12


def label(column: int, names: Sequence[str] | None) -> str:
    return f"x{column}" if names is None else str(names[column])


def _listed(columns: Sequence[int], names: Sequence[str] | None) -> str:
    words = [label(column, names) for column in columns[:_MOST_NAMES]]
    words += [f"{len(columns) - _MOST_NAMES:,} more"] * (len(columns) > _MOST_NAMES)
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def constants(
    columns: Sequence[int], names: Sequence[str] | None, intercept: bool, left_out: bool
) -> list[str]:
    if not columns:
        return []
    many, kind = len(columns) > 1, "constant, which the intercept covers" if intercept else "all zero"
    outcome = "their coefficients are 0" if many else "its coefficient is 0"
    if left_out:
        outcome = "they are left out" if many else "it is left out"
    return [f"{_listed(columns, names)} {'are' if many else 'is'} {kind}, so {outcome}."]


def annotate(result: Result, objective: Objective, settings: Settings, names: Sequence[str] | None) -> Result:
    """Add notes on the columns that the data cannot tell apart, and on any shortfall."""
    moments, notes = result.moments, list(result.notes) * (result.present is not None)
    constant: tuple[int, ...] = ()
    if moments is not None:
        constant = tuple(
            np.flatnonzero(moments.squares(objective.intercept)[: moments.columns] == 0).tolist()
        )
    notes += constants(constant, names, objective.intercept, bool(result.left_out))
    if moments is not None and moments.rows < moments.columns - len(constant) and not result.alpha:
        notes.append(
            f"There are more columns ({moments.columns:,}) than rows ({moments.rows:,}), so many fits "
            "are equally good. A penalty (alpha) would choose one that predicts better."
        )
    else:
        # Without the separated rows, their columns depend on others too.
        groups = [
            group for group in result.dependent if result.left_out or not set(group) & set(result.culprits)
        ]
        notes += [_dependence(group, result, names) for group in groups[:_MOST_NAMES]]
        notes += [f"So are {len(groups) - _MOST_NAMES:,} more groups of columns."] * (
            len(groups) > _MOST_NAMES
        )
    if result.eliminated and result.left_out:
        named = [*constant, *(column for group in result.dependent for column in group)]
        if rest := np.setdiff1d(result.left_out.columns, named).tolist():
            notes.append(
                f"Left out {_listed(rest, names)}, whose effect the levels of other categories include."
            )
    short = _shortfall(result, objective, settings, names)
    notes += [_cure(result, objective, names)] if result.others or result.chosen else []
    notes += [short] * bool(short)
    return replace(result, constant=constant, notes=tuple(notes), shortfall=short) if notes else result


def _dependence(group: Sequence[int], result: Result, names: Sequence[str] | None) -> str:
    found = f"{_listed(group, names)} are linearly dependent, so the data cannot tell their effects apart."
    if not (gone := np.intersect1d(group, result.left_out.columns).tolist() if result.left_out else []):
        return found
    return f"{found} Left out {_listed(gone, names)}, whose effect the others include."


def _cause(result: Result, objective: Objective, names: Sequence[str] | None) -> str:
    found = f"{objective.family.no_optimum}, so there is no optimum"
    if result.separation is None or not (
        columns := [own for own in result.culprits if own < result.coef.shape[1]]
    ):
        return found
    rows, verb = result.separation.rows, "singles" if len(columns) == 1 else "single"
    return f"{found}: {_listed(columns, names)} {verb} out {rows:,} row{'s' * (rows != 1)}"


def _cure(result: Result, objective: Objective, names: Sequence[str] | None) -> str:
    if result.chosen:
        return (
            f"{_cause(result, objective, names)}. The fit takes a ridge penalty instead, with alpha "
            f"{result.alpha:.3g} chosen by cross-validation. Give alpha to choose another, or 0 for none."
        )
    return (
        f"{_cause(result, objective, names)}. Those columns have no estimate, and predict as if half "
        "an event had been added. Every other coefficient is that of the fit without "
        + ("those rows." if objective.family.predictors == 1 else "the classes that those rows rule out.")
    )


def _shortfall(result: Result, objective: Objective, settings: Settings, names: Sequence[str] | None) -> str:
    """Why a descent did not converge, unless it stopped where the user asked it to."""
    stop, solver, passes = result.stop, result.solver, f"{result.n_iter:,} pass{'es' * (result.n_iter > 1)}"
    if stop is Stop.NO_OPTIMUM:
        one_sided = result.moments is not None and result.moments.mean[-1] in objective.family.limits
        cure = "every target is the same" if one_sided else "a penalty (alpha) gives an optimum"
        return (
            f"{_cause(result, objective, names)}. Larger coefficients always fit better. These are finite "
            f"and can predict; {cure}."
        )
    if stop is Stop.AT_EDGE:
        family = objective.family
        return (
            f"{solver} did not converge: the {family.link.name} link presses some means against the edge of "
            f"what is possible, where errors would not hold. The {family.links[0].name} link has no edge."
        )
    flat = result.curvature is not None and result.curvature.covariance.ndim == 1 and settings.rate is None
    penalty = f"give a{' stronger' * bool(result.alpha)} penalty (alpha)"
    other = "use the solver 'auto'" if settings.solver != "auto" else penalty
    if stop is Stop.UNPROVEN or (stop is Stop.STALLED and flat):
        return (
            f"{solver} did not converge: after {passes}, columns are too nearly dependent to show that "
            f"nothing is left to gain. Drop those that repeat others, or {other}."
        )
    if stop is Stop.STALLED:
        return f"{solver} did not converge: after {passes}, rounding hides any further gain. Raise tol."
    if stop is not Stop.LIMIT or settings.tol is None:
        return ""
    if flat and settings.max_iter >= MAX_ITER:
        return f"{solver} did not converge in {passes}, as columns are nearly dependent. For that, {other}."
    other = (
        "leave the learning rate out"
        if settings.rate is not None
        else "raise tol"
        if settings.solver == "auto"
        else other
    )
    return f"{solver} did not converge in {passes}. Raise max_iter, or {other}."
