"""Standard errors and intervals for the estimators. A fit keeps no rows, so it is asked with them again."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from steepest.core import options
from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.errors import InputError
from steepest.estimators import inputs
from steepest.fitting.checks import find_bad_value
from steepest.fitting.descents import one_target
from steepest.fitting.notes import label
from steepest.inference.uncertainty import ERRORS, Inference
from steepest.model.fitted import Fitted
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result

if TYPE_CHECKING:
    from steepest.inference.summary import Summary
    from steepest.model.fitted import Intervals


@dataclass
class _Request:
    """What later changes to the estimator's parameters must not rewrite."""

    objective: Objective
    dense: int
    weighted: bool
    stopped_early: bool
    classical: Summary | None = None
    """Kept from the first call for intervals, so that later ones need not invert anything."""
    inferences: tuple[Inference, ...] = ()
    """For each target, the classical errors, in a pickle that has left their matrix behind."""


class Inferring:
    """A mixin for `LinearModel`."""

    _seen: Any
    _rows: Any
    _data: Any
    _names: Any
    n_jobs: Any
    _model: Any

    def _remember(
        self, objective: Objective, settings: Settings, data: Dataset, weighted: bool, more: bool = False
    ) -> None:
        """`more` says that these rows add to earlier ones."""
        weighted = weighted or (more and self._fitted.weighted)
        self._fitted: _Request = _Request(objective, data.shape.dense, weighted, bool(settings.validation))

    def _with_summaries(self) -> _Request:
        """With what `summary()` needs in place of the fit's factor, which is columns × columns."""
        found = (self.summary(target=at).inference for at in range(len(self._seen.result.coef)))
        return replace(self._fitted, inferences=tuple(replace(own, covariance=None) for own in found))

    def solution(self) -> tuple[Result, Objective] | None:
        """For pictures: what the last fit found and what it minimised, if there has been one."""
        return (self._seen.result, self._fitted.objective) if hasattr(self, "_fitted") else None

    def as_block(self, X: Any, y: Any, weights: Any, offset: Any) -> Block:
        """For pictures: rows that have been checked against the fit."""
        block = self._data(X, y, weights, offset, reset=False).whole
        if found := find_bad_value(block, self._names):
            raise InputError(found)
        return block

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        errors: str | None = None,
        clusters: Any = None,
        level: float = 0.95,
        target: int | None = None,
        offset: Any = None,
    ) -> Summary:
        """The coefficients with their standard errors, tests and confidence intervals.

        `X`, `y` and `sample_weight` are those given to `fit`. Only classical errors of an exact least-squares
        fit can do without them. `errors` is "classical" (the default), "pearson", "hc1", "hc3" or "cluster";
        `clusters` has a label for each row, or a column of them for each way.
        `target` picks one of several, from 0.
        """
        from steepest.inference.infer import Fit, infer
        from steepest.inference.same_rows import check_same_rows
        from steepest.inference.summary import INTERCEPT, solver_line

        if not hasattr(self, "_fitted"):
            check_is_fitted(self, "_fitted")
        errors, fitted = _kind(errors, clusters), self._fitted
        count = fitted.objective.family.predictors
        target = _chosen(target, len(self._seen.result.coef) // count)
        result, objective = self._seen.result, fitted.objective
        result = _of_target(result, target) if count == 1 else result
        log_weights = np.nan if fitted.weighted else 0.0
        if X is None and errors not in (None, "classical"):
            raise InputError(f"A fit keeps no rows, so pass them again: summary(X, y, errors={errors!r}).")
        if X is None and not (y is None and sample_weight is None and offset is None):
            raise InputError("summary takes all that fit was given, beginning with X, or none of it.")
        names = list(map(partial(label, names=self._names), range(result.coef.shape[1])))
        with (
            nullcontext()
            if X is None
            else self._rows(X, y, sample_weight, offset, False, clusters=clusters) as data
        ):
            if data is not None:
                data = one_target(data, target)
                log_weights = 0.0 if sample_weight is None else data.reduce(_sum_log_weights)
                if not fitted.stopped_early:
                    check_same_rows(data, result, objective)
            result = replace(result, converged=False) if fitted.stopped_early else result
            dense = fitted.dense if data is None else data.shape.dense
            known = Fit(result=result, objective=objective, names=names, dense=dense, log_weights=log_weights)
            found = (
                fitted.inferences[target]
                if data is None and fitted.inferences
                else infer(known, data, errors)
            )

        classes: Any = getattr(self, "classes_", None)
        about = (
            [f"Rows: {result.moments.rows:,} used" + ", weighted" * fitted.weighted] if result.moments else []
        )
        model = Fitted(objective=objective, coef=result.coef, intercept=result.intercept)
        by_class = partial(model.class_summary, labels=classes, present=result.present)
        return (model.summary if count == 1 else by_class)(
            found,
            {name: at for at, name in enumerate(names)},
            "" if classes is None or count > 1 else f"{classes[1]} (against {classes[0]})",
            [*about, solver_line(result.solver, result.n_iter, result.converged)],
            notes=[*result.notes, *found.notes],
            level=level,
            absent={[*names, INTERCEPT][at]: "separated" for at in result.culprits if result.others},
        )

    def _intervals(self, X: Any, level: float, summary: Summary | None, offset: Any = None) -> Intervals:
        from steepest.inference.distributions import check_level

        check_level("interval", level)
        model, result = self._model(), self._seen.result
        count = model.family.predictors
        if summary is None and len(result.coef) > count:
            raise InputError("Intervals are for one target at a time: pass summary=summary(target=...).")
        if summary is None:
            summary = self._fitted.classical = self._fitted.classical or self.summary()
            target = 0
        else:
            target = _target_of(summary, result, self._fitted.objective)
        if (covariance := summary.inference.covariance) is None:
            how = (
                "Intervals need standard errors: predict(X, interval=..., summary=summary(X_train, y_train))."
            )
            raise InputError(" ".join([how, *summary.inference.notes[:1]]))
        block, own = (
            inputs.block(inputs.features(self, X, reset=False), offset),
            slice(target, target + count),
        )
        inference = replace(summary.inference, covariance=covariance.split_at(block.dense.shape[1]))
        model = replace(model, coef=model.coef[own], intercept=model.intercept[own])
        with np.errstate(all="ignore"):
            found = model.intervals(block, inference, level, self.n_jobs)
        if not np.isfinite(found.mean_upper.sum()) and (fault := find_bad_value(block, self._names)):
            raise InputError(fault)
        return found


def _sum_log_weights(block: Block) -> float:
    return 0.0 if block.weights is None else float(np.log(block.weights[block.weights > 0]).sum())


def _target_of(summary: Summary, result: Result, objective: Objective) -> int:
    fits = np.column_stack([result.intercept, result.coef])[:, int(not objective.intercept) :]
    if objective.family.predictors > 1:
        fits = fits if result.present is None else fits[result.present]
        fits = (fits if result.alpha else fits[1:] - fits[0]).reshape(1, -1)
    estimates = summary.estimates
    for target, own in enumerate(fits if estimates.size == fits.shape[1] else ()):
        if ((estimates == own) | np.isnan(estimates)).all():
            return target
    raise InputError("That summary is of another fit.")


def _kind(errors: str | None, clusters: Any) -> str | None:
    if errors is None:
        return None if clusters is None else "cluster"
    errors = errors.lower() if isinstance(errors, str) else errors
    options.one_of("errors", errors, ERRORS)
    if (errors == "cluster") != (clusters is not None):
        raise InputError("errors='cluster' and clusters=, a label for each row, go together.")
    return errors


def _chosen(target: int | None, count: int) -> int:
    if target is None and count == 1:
        return 0
    if target is None or options.count("target", target, 0) >= count:
        raise InputError(f"Choose one of this fit's targets, with target= from 0 to {count - 1}.")
    return int(target)


def _of_target(result: Result, target: int) -> Result:
    if len(result.coef) == 1:
        return result
    own, moments = slice(target, target + 1), result.moments
    return replace(
        result,
        coef=result.coef[own],
        paths=(paths := result.paths[own]),
        alpha=float(paths[0].alphas[paths[0].chosen]) if paths else result.alpha,
        intercept=result.intercept[own],
        objective=None if result.objective is None else result.objective[own],
        moments=moments and moments.select(np.arange(moments.columns), target),
    )
