"""What a fit has to tell its user, in plain words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.core.settings import Settings
from steepest.families.common.family import Family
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


def annotate(result: Result, objective: Objective, names: Sequence[str] | None) -> Result:
    """Add notes on the columns that the data cannot tell apart, and on any shortfall."""
    moments, notes = result.moments, []
    constant: tuple[int, ...] = ()
    if moments is not None:
        constant = tuple(
            np.flatnonzero(moments.squares(objective.intercept)[: moments.columns] == 0).tolist()
        )
    if constant:
        many = len(constant) > 1
        kind = "constant, which the intercept covers" if objective.intercept else "all zero"
        outcome = "their coefficients are" if many else "its coefficient is"
        notes.append(f"{_listed(constant, names)} {'are' if many else 'is'} {kind}, so {outcome} 0.")
    if moments is not None and moments.rows < moments.columns - len(constant) and not result.alpha:
        notes.append(
            f"There are more columns ({moments.columns:,}) than rows ({moments.rows:,}), so many fits "
            "are equally good. A penalty (alpha) would choose one that predicts better."
        )
    else:
        notes += [
            f"{_listed(group, names)} are linearly dependent, so the data cannot tell their effects apart."
            for group in result.dependent
        ]
    notes += [result.shortfall] * bool(result.shortfall)
    return replace(result, constant=constant, notes=tuple(notes)) if notes else result


def shortfall(stop: Stop, solver: str, passes: int, family: Family, settings: Settings) -> str:
    """Why a descent did not converge, unless it stopped where the user asked it to."""
    if stop is Stop.NO_OPTIMUM:
        return (
            f"{family.no_optimum}, so there is no optimum: larger "
            "coefficients always fit better. These are finite and can predict; a penalty (alpha) gives an "
            "optimum."
        )
    if stop is Stop.STALLED:
        return (
            f"{solver} did not converge: after {passes:,} passes, rounding hides any further gain. Raise tol."
        )
    if stop is Stop.LIMIT and settings.tol is not None:
        other = "leave the learning rate out" if settings.rate is not None else "raise tol"
        other = other if settings.solver == "auto" or settings.rate is not None else "use the solver 'auto'"
        return (
            f"{solver} did not converge in {passes:,} pass{'es' * (passes > 1)}. Raise max_iter, or {other}."
        )
    return ""
