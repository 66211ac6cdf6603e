"""An unpenalised fit with large categories among its features.

Their levels are eliminated like absorbed ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.categories import Categories
from steepest.data.dataset import Dataset
from steepest.data.level_sums import first_codes
from steepest.data.moments import Moments
from steepest.data.pieces import held
from steepest.data.variances import survey
from steepest.fitting import eliminating
from steepest.fitting.demeaning import Demeaned, demean
from steepest.linalg.connectivity import Connectivity
from steepest.linalg.dependence import LeftOut
from steepest.solvers import exact
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem
from steepest.solvers.result import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class Eliminated:
    """What a result keeps of the elimination, for leaving columns out and for standard errors."""

    baselines: _Baselines
    demeaned: Demeaned
    narrow: Result
    """Of the demeaned rows."""

    @property
    def categories(self) -> Categories:
        return self.baselines.categories

    @property
    def redundant(self) -> ndarray:
        """The columns that were held at 0, since others account for them."""
        return np.union1d(self.baselines.redundant, self.categories.others[list(self.demeaned.emptied)])

    def probe(self) -> ndarray:
        """As `LeftOut.probe`."""
        (coef, intercept), effects = np.split(self.demeaned.probe, [-1]), self.demeaned.probe_effects
        effects, random = effects + self.baselines.unseen(), np.random.default_rng(0)
        found, level = self.baselines.coded(coef, float(intercept[0]), effects, joined=False)
        empty = self.categories.columns[self.baselines.empty]
        found[empty[empty >= 0]] = random.uniform(1, 2, np.count_nonzero(empty >= 0))
        return np.append(found, level)


class _Baselines:
    """From an effect for every level to coefficients. In each connected set, one level is held at 0."""

    def __init__(self, categories: Categories, levels: Connectivity, intercept: bool) -> None:
        self.categories, self.empty = categories, levels.system.weights == 0
        firsts, runs = first_codes(categories.sizes), categories.runs
        self.spans = [np.arange(*firsts[at : at + 2]) for at in range(len(runs))]
        # The last level is the baseline. If it has no rows, as without an intercept, the next stands in.
        self.references = [int(span[~self.empty[span]][-1]) for span in self.spans]
        self.host = next((at for at, span in enumerate(self.spans) if self.empty[span[-1]]), None)
        self.host = None if intercept else self.host
        """The category whose levels take the place of the intercept."""
        self.joins: list[tuple[int, int, ndarray, ndarray, ndarray]] = []
        """A later category, an earlier one, their levels' sets, and for each set the later level at 0."""
        order = sorted(range(len(runs)), key=lambda at: runs[at].start)
        for place, later in reversed(list(enumerate(order))[1:]):
            earlier = max(order[:place], key=lambda at: levels.count(min(at, later), max(at, later)))
            own, other = levels.sets(min(earlier, later), max(earlier, later))[
                :: 1 if later < earlier else -1
            ]
            last = np.full(max(own.max(), other.max()) + 2, -1)
            np.maximum.at(last, own, self.spans[later])
            self.joins.append((later, earlier, own, other, last))
        held_levels = np.concatenate([self.references, *(join[-1][:-1] for join in self.joins)]).astype(
            np.intp
        )
        if self.host is not None:
            held_levels = held_levels[held_levels != self.references[self.host]]
        columns = categories.columns[held_levels[held_levels >= 0]]
        self.redundant = np.unique(columns[columns >= 0])

    def coded(
        self, coef: ndarray, intercept: float, effects: ndarray, joined: bool = True
    ) -> tuple[ndarray, float]:
        """Coefficients and an intercept with the same fitted values. `coef` is of the other columns."""
        effects = effects.copy()
        for later, earlier, own, other, last in self.joins if joined else ():
            moves = np.where(last >= 0, effects[last], 0)
            effects[self.spans[later]] -= moves[own]
            effects[self.spans[earlier]] += moves[other]
        for span, reference in zip(self.spans, self.references, strict=True):
            intercept += effects[reference]
            effects[span] -= effects[reference]
        if self.host is not None:
            effects[self.spans[self.host]] += intercept
            intercept = 0.0
        found = np.zeros(self.categories.shape.columns + 1)
        found[self.categories.columns], found[self.categories.others] = effects * ~self.empty, coef
        return found[:-1], float(intercept)

    def unseen(self) -> ndarray:
        """Random effects that add up to 0 in every row."""
        effects, random = np.zeros(self.empty.size), np.random.default_rng(1)
        for later, earlier, own, other, last in self.joins:
            moves = random.uniform(1, 2, last.size)
            effects[self.spans[later]] -= moves[own]
            effects[self.spans[earlier]] += moves[other]
        return effects


def solve(
    data: Dataset, categories: Categories, objective: Objective, settings: Settings, moments: Moments | None
) -> Result | None:
    """None if there is no intercept, and none of these categories stands in for one."""
    family, others = objective.family, categories.others
    order = np.arange(others.size)[::-1]
    if settings.dispensable is not None:
        order = np.searchsorted(others, settings.dispensable[np.isin(settings.dispensable, others)])
    rows = categories.split(data)
    within = demean(
        rows if family.is_quadratic else eliminating.first_step(rows, family), categories.sizes, order
    )
    baselines = _Baselines(categories, within.connectivity, objective.intercept)
    if not objective.intercept and baselines.host is None:
        return None
    narrow = _centred(exact.solve(within.data, within.moments, Objective()), within.moments)
    moments = (moments or survey(data)).diagonal()

    def coded(result: Result, coef: ndarray, effects: ndarray) -> Result:
        coef, intercept = baselines.coded(coef, float(result.intercept[0]), effects)
        return replace(result, coef=coef[None], intercept=np.array([intercept]), moments=moments, factor=None)

    found = coded(narrow, narrow.coef[0], within.effects_at(narrow.coef[0]))
    if not family.is_quadratic:
        own, emptied = data.for_many_passes(), others[list(within.emptied)]
        own = held(own.view(eliminating.emptying(emptied, data.shape.columns))) if emptied.size else own
        problem = Problem.of(
            own, replace(objective, intercept=True), survey(own) if emptied.size else moments
        )
        found = eliminating.by_newton(problem, categories, within, found, settings)
        found = coded(found, found.coef[0, others], categories.of_levels(found.coef[0]))
    return replace(
        found,
        converged=found.converged and within.connectivity.system.converged,
        dependent=tuple(tuple(others[list(group)].tolist()) for group in within.dependent),
        eliminated=Eliminated(baselines=baselines, demeaned=within, narrow=narrow),
    )


def _centred(result: Result, moments: Moments) -> Result:
    """With the intercept that suits the coefficients as they were rounded. Their terms may dwarf it."""
    parts = zip([*-result.coef[0], 1.0], moments.origin, moments.shift, strict=True)
    level = sum(Fraction(coef) * (Fraction(origin) + Fraction(shift)) for coef, origin, shift in parts)
    return replace(result, intercept=np.array([float(level)]))


def left_out(result: Result, moments: Moments, intercept: bool) -> LeftOut | None:
    """The redundant columns, but for those that separated rows have given a coefficient."""
    eliminated, (coef,) = result.eliminated, result.coef
    constant = np.flatnonzero(moments.squares(intercept)[: coef.size] == 0)
    redundant = eliminated.redundant
    redundant = np.setdiff1d(redundant[np.abs(coef * moments.deviations())[redundant] < 1e-7], constant)
    if not (redundant.size or constant.size):
        return None
    probe = eliminated.probe()
    if result.others:  # Separated levels predict, though the other rows know nothing of them.
        probe[:-1][np.setdiff1d(np.flatnonzero(result.others.moments.mean[:-1] == 0), constant)] = 0  # type: ignore[union-attr]
    nothing = np.empty(0, np.intp)
    return LeftOut(
        dependent=nothing,
        directions=np.empty((coef.size, 0)),
        constant=np.union1d(redundant, constant),
        probe=probe,
    )
