"""What a user should know about a fit, in plain words, and only where it applies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

from steepest.data.moments import Moments

if TYPE_CHECKING:
    from steepest.inference.basis import Basis

NO_ERRORS = "There are no standard errors"
NO_FREEDOM = "there are no more rows than coefficients, so no degrees of freedom are left"
NO_RESIDUALS = "robust errors measure the residuals, and these are only rounding"
EXACT = "No residual is left, so the errors are 0 and there are no tests."
HIGH_INFLATION = "High variance inflation"
FEW_CLUSTERS = 30
MUCH_INFLATION = 10
_PERFECT, _NEARLY_PERFECT = 1e-10, 1e-6
"""Of 1 − R²."""
_MOST_NAMES = 8


def _listed(words: Iterable[str]) -> str:
    words = list(words)
    if len(words) > _MOST_NAMES:
        words[_MOST_NAMES - 1 :] = [f"{len(words) - _MOST_NAMES + 1:,} more"]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def withheld(which: ndarray, names: Sequence[str], why: str) -> list[str]:
    """`which` marks coefficients, then the intercept."""
    if not np.count_nonzero(which):
        return []
    return [f"No standard error for {_listed(_chosen(which, names))}: {why}."]


def _chosen(which: ndarray, names: Sequence[str]) -> list[str]:
    return ["the intercept"] * bool(which[-1]) + [names[at] for at in np.flatnonzero(which[:-1]).tolist()]


def dependences(basis: Basis, names: Sequence[str], culprits: Sequence[int]) -> list[str]:
    """Each small group of dependent columns as an equation, unless it holds only without separated rows."""
    factor, equations = basis.factor, []
    groups = [
        list(group)
        for group in factor.dependent
        if len(group) <= _MOST_NAMES and not set(group) & set(culprits)
    ]
    for group in groups[:_MOST_NAMES]:
        axes, sizes, _ = np.linalg.svd(factor.null[group], full_matrices=False)
        if np.count_nonzero(sizes > 0.5) > 1:
            continue
        shares = axes[:, 0] / factor.scale[group]
        shares /= -shares[0]
        centre = basis.curvature.centre(basis.intercept)[group]
        level = -shares @ centre
        terms = [(share, f"·{names[at]}") for share, at in zip(shares[1:], group[1:], strict=True)]
        terms += [(level, "")] * bool(abs(level) > 1e-7 * np.abs(shares) @ np.abs(centre))
        words = [
            f"{'−' if share < 0 else '+'} " + f"{abs(share):.6g}{name}".removeprefix("1·")
            for share, name in terms
        ]
        right = " ".join(words).removeprefix("+ ")
        equations.append(f"{names[group[0]]} = {'−' + right[2:] if right[0] == '−' else right}")
    return [f"In every row, {'; '.join(equations)}."] if equations else []


def inflation(basis: Basis, names: Sequence[str], judged: ndarray) -> list[str]:
    """Variance inflation factors of the `judged` columns."""
    if not basis.intercept:
        return []
    rows, curvature = basis.matrix[:-1], basis.curvature
    factors = np.einsum("ij,ij->i", rows, rows) * curvature.weight * curvature.variance[:-1] * judged
    return inflated(factors, names)


def inflated(factors: ndarray, names: Sequence[str]) -> list[str]:
    high = sorted((factors > MUCH_INFLATION).nonzero()[0].tolist(), key=lambda at: -factors[at])
    if not high:
        return []
    listed = _listed(f"{names[at]} ({factors[at]:{',.0f' if factors[at] < 1e6 else '.1e'}})" for at in high)
    return [
        f"{HIGH_INFLATION}: {listed}. Other columns say nearly the same, so "
        f"{'its effect is' if len(high) == 1 else 'their separate effects are'} hard to pin down; "
        "predictions do not suffer."
    ]


def perfection(r2: float, coef: ndarray, moments: Moments, names: Sequence[str], target: str) -> list[str]:
    """A fit too good to be true."""
    spare = moments.rows - np.count_nonzero(coef) - 1
    if r2 >= 1 - _PERFECT and spare <= 0:
        return ["The fit is perfect only because there are no more rows than coefficients."]
    if not r2 >= 1 - (_NEARLY_PERFECT if spare > 10 else _PERFECT):
        return []
    spread, exact = np.sqrt(np.maximum(moments.variance, 0)), r2 >= 1 - _PERFECT
    matter = np.abs(coef) * spread[:-1] > (1e-4 if exact else 1e-2) * spread[-1]
    sources = _listed([names[at] for at in np.flatnonzero(matter).tolist()] or ["the features"])
    how = "perfect: {} follows exactly" if exact else "all but perfect: {} follows almost exactly"
    return [f"The fit is {how.format(target)} from {sources}. A column probably leaks the target."]


def few_clusters(count: int | None, unit: str = "cluster") -> list[str]:
    if count is None or count >= FEW_CLUSTERS:
        return []
    return [f"There are only {count} {unit}s. With under {FEW_CLUSTERS}, these errors tend to be too small."]


def repair(variances: ndarray, std_errors: ndarray, names: Sequence[str]) -> list[str]:
    """On the errors that grew when a covariance with these variances was made positive."""
    growth = std_errors / np.sqrt(np.where(variances > 0, variances, np.nan)) - 1
    if not (grown := growth > 1e-4).any():
        return []
    return [
        "The covariance from clusters in several ways was not positive, and its negative part is left out. "
        f"That raises the error of {_listed(_chosen(grown, names))} by up to {growth[grown].max():.2%}."
    ]


def distance(given: ndarray, best: ndarray, std_errors: ndarray, solver: str) -> list[str]:
    """Of a descent's estimates from the optimum, if it would show in a test."""
    gaps = np.abs(given - best) - 1e-6 * np.abs(best)
    far = np.max(gaps / np.maximum(std_errors, 1e-300), where=std_errors > 0, initial=0)
    if far < 0.1:
        return []
    return [
        f"{solver} stopped up to {far:.2g} standard errors from the optimum, which shifts the tests and "
        "intervals by as much. A smaller tol, or the solver 'auto', closes the gap."
    ]
