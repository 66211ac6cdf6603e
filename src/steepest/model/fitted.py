"""The fitted model.

Estimators, tables and a cluster's workers all predict, score and summarise through it.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import linear_predictor
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.class_products import by_slab
from steepest.data.pointwise import Predictor
from steepest.families.common.family import Family
from steepest.families.common.scores import Scores
from steepest.inference.distributions import critical_value
from steepest.inference.uncertainty import Inference
from steepest.solvers.objective import Objective

if TYPE_CHECKING:
    from steepest.inference.summary import Summary
    from steepest.model.effects import Effect

_SLAB = 1 << 14


class Intervals(NamedTuple):
    """Bounds are NaN for a row whose mean rests on coefficients that have no standard error."""

    prediction: ndarray
    mean_lower: ndarray
    mean_upper: ndarray
    """The confidence interval: for the mean of all rows like this one."""
    lower: ndarray | None = None
    upper: ndarray | None = None
    """The prediction interval: for one new row. Classes, shares and quantiles have none."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted:
    objective: Objective
    coef: ndarray
    """Predictors × the columns of the blocks that it is given."""
    intercept: ndarray
    in_order: bool = False
    """As in `Predictor`."""
    effects: tuple[Effect, ...] = ()
    """Absorbed ones, whose keys the blocks have."""

    @property
    def family(self) -> Family:
        return self.objective.family

    def linear_predictor(self, block: Block) -> ndarray:
        """Predictors × rows."""
        eta = linear_predictor(block, Predictor(self.coef, self.intercept, in_order=self.in_order))
        return sum((effect.of(block, at) for at, effect in enumerate(self.effects)), eta)

    def mean(self, block: Block) -> ndarray:
        return self.family.link.inverse(self.linear_predictor(block))

    def scores(self, block: Block, eta: ndarray | None = None, brief: bool = False) -> tuple[Scores, ...]:
        """For each target. `eta` is the linear predictor, if it is at hand."""
        if (count := self.family.predictors) > 1:
            parts = (
                [(block, eta)]
                if eta is not None
                else ((slab, self.linear_predictor(slab)) for slab in by_slab(block, count))
            )
            found = (Scores.of(self.family, own.y[:, 0], at, own.weights, None, brief) for own, at in parts)
            return (reduce(operator.add, found),)
        pairs = zip(block.y.T, self.linear_predictor(block) if eta is None else eta, strict=True)
        return tuple(Scores.of(self.family, y, own, block.weights, block.offset, brief) for y, own in pairs)

    def intervals(
        self, block: Block, inference: Inference, level: float, n_jobs: int | None = 1
    ) -> Intervals:
        """For a single target. A row without a weight has the fit's mean weight."""
        family, covariance, reach = self.family, inference.covariance, critical_value(level, inference.df)
        assert covariance is not None

        if family.predictors > 1:
            from steepest.inference.contrasts import chance_bounds

            slabs = block.slabs(1 + (1 << 20) // max(covariance.root.shape[1], family.predictors**2))
            parts = [chance_bounds(own, self.linear_predictor(own), covariance, reach) for own in slabs]
            return Intervals(*np.concatenate(parts, axis=1))
        out = np.empty((5 if family.bounds_new_rows else 3, len(block)))

        def fill(rows: Block) -> int:
            for slab in rows.slabs(_SLAB):
                (eta,), variance = self.linear_predictor(slab), covariance.variance(slab)
                own, half = out[:, slab.ids : slab.ids + len(slab)], reach * np.sqrt(variance)
                own[0], own[1], own[2] = map(family.link.inverse, (eta, eta - half, eta + half))
                own[1], own[2] = np.minimum(own[1], own[2]), np.maximum(own[1], own[2])
                weights = covariance.usual_weight if slab.weights is None else slab.weights
                dispersion = covariance.noise / weights if family.weights_are_precisions else covariance.noise
                if family.bounds_new_rows:
                    own[3:] = family.new_row_bounds(eta, variance, dispersion, level, reach)
            return len(rows)

        if len(block) > _SLAB or block.cells > 16 * _SLAB:
            Arrays(replace(block, ids=0), n_jobs).reduce(fill)
        else:
            fill(replace(block, ids=0))
        return Intervals(*out)

    def summary(
        self, inference: Inference, terms: dict[str, int], subject: str, about: Sequence[str], **more: Any
    ) -> Summary:
        """`terms` are the coefficients' names in the order shown, with their columns.

        The rest is `Summary`'s.
        """
        from steepest.inference.summary import INTERCEPT, Summary

        names = [INTERCEPT] * self.objective.intercept + list(terms)
        shown = [-1] * self.objective.intercept + list(terms.values())
        absent = np.isin(names, list(more.get("absent", ())))
        title = "Two-stage least squares" if "instruments" in inference.statistics else self.family.title
        return Summary(
            about=[f"{title} fit{subject and f' of {subject}'}", *self.family.about(), *about],
            terms=names,
            estimates=np.where(absent, np.nan, np.append(self.coef[0], self.intercept[0])[shown]),
            std_errors=inference.std_errors[shown],
            inference=inference,
            **more,
        )

    def class_summary(
        self,
        inference: Inference,
        terms: dict[str, int],
        subject: str,
        about: Sequence[str],
        labels: Sequence[Any],
        present: ndarray | None = None,
        **more: Any,
    ) -> Summary:
        """The same for a predictor per class, one class after another.

        Without a penalty only their differences mean anything, so each is shown against the first.
        """
        from steepest.inference.summary import stacked

        coef, intercept, shown = self.coef, self.intercept, list(range(len(labels)))
        if not self.objective.alpha:
            first, *shown = shown if present is None else np.flatnonzero(present).tolist()
            coef, intercept = coef - coef[first], intercept - intercept[first]
            subject = f"{subject or 'each class'}{', each class' * bool(subject)} against {labels[first]}"
        absent = more.pop("absent", {})
        parts = {
            labels[at]: replace(self, coef=coef[[at]], intercept=intercept[[at]]).summary(
                replace(inference, std_errors=inference.std_errors[at]),
                terms,
                subject,
                about,
                # A column that singles out some classes may still have an estimate for the others.
                absent={
                    name: why
                    for name, why in absent.items()
                    if np.isnan(inference.std_errors[at, terms.get(name, -1)])
                },
                **more,
            )
            for at in shown
        }
        return stacked(parts, inference)
