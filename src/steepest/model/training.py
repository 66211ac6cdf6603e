"""From an open table to its model."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from steepest.core.settings import Settings
from steepest.data.dataset import Dataset, add_each
from steepest.data.moments import Moments
from steepest.data.pointwise import Predictor
from steepest.design.preparation import Purpose, Training
from steepest.fitting import fit
from steepest.inference.freedom import Freedom
from steepest.inference.identification import assess
from steepest.inference.infer import Fit, infer
from steepest.inference.uncertainty import ROBUST
from steepest.model import estimable
from steepest.model.absorption import Absorption
from steepest.model.completion import single_level_notes, with_average_levels, with_test_scores
from steepest.model.features import read_features
from steepest.model.fitted import Fitted
from steepest.model.model import Model
from steepest.model.offset_advice import offset_notes
from steepest.model.record import Values, finite
from steepest.model.requests import read_errors
from steepest.model.scoring import values_of
from steepest.readers.names import listing
from steepest.readers.roles import Choices, Roles
from steepest.readers.rows import Selection
from steepest.readers.sources import Table
from steepest.solvers.objective import Objective
from steepest.solvers.result import Result

if TYPE_CHECKING:
    from steepest.formulas.encoder import Formula


def fit_table(
    table: Table,
    choices: Choices,
    objective: Objective,
    settings: Settings,
    errors: str | None = None,
    formula_text: str | None = None,
) -> Model:
    # The fit's own matrices are freed before the covariance is copied for new rows.
    model, roles, selection = _fitted(table, choices, objective, settings, errors, formula_text)
    model = replace(with_average_levels(model), selection=selection)
    return model if choices.test_size is None else with_test_scores(model, table, roles, selection)


def purpose_of(objective: Objective, settings: Settings, robust: bool) -> Purpose:
    direct = objective.family.is_quadratic and settings.solver in ("auto", "exact")
    direct &= not objective.cross_validated
    return Purpose(
        family=objective.family,
        intercept=objective.intercept,
        from_moments=direct,
        seed=settings.seed,
        robust=robust,
    )


def _fitted(
    table: Table,
    choices: Choices,
    objective: Objective,
    settings: Settings,
    errors: str | None,
    formula_text: str | None,
    baselines: Mapping[str, str] | None = None,
) -> tuple[Model, Roles, Selection]:
    request = choices, objective, settings, errors, formula_text
    errors, choices = read_errors(errors, choices)
    purpose = replace(purpose_of(objective, settings, errors in ROBUST), baselines=baselines or {})
    with ExitStack() as cleanup:
        features = read_features(table, choices, objective, purpose, formula_text, cleanup)
        stage = absorption = None
        if features.parsed and features.parsed.endogenous:
            from steepest.model.instrumented import staged

            features, stage, absorption = staged(features, settings, errors)
        elif features.training.effects:
            absorption = Absorption.of(features, settings, errors)
        training, formula, objective = features.training, features.formula, features.objective
        design, ledger, encoder = training.design, training.ledger, features.encoder
        data, moments = features.data, features.moments
        if absorption:
            result, data, moments = (
                absorption.found.result,
                absorption.found.data,
                absorption.found.demeaned.moments,
            )
        else:
            result = fit(
                data,
                objective,
                settings,
                moments=moments,
                names=encoder.names,
                dispensable=encoder.dispensable(),
            )
        # A bound on a level is measured from its baseline, which must then stay.
        pinned = objective.bounds is not None and np.isfinite(objective.bounds[:, data.shape.dense :]).any()
        if not pinned and (
            better := estimable.other_baselines(design, encoder.names, result, purpose.baselines)
        ):
            return _fitted(table, *request, {**purpose.baselines, **better})
        settled = (result.chosen or objective).settled(float(result.alpha), result.parameter)
        own_scores = partial(
            _own_scores,
            data,
            moments,
            Fitted(objective=settled, coef=result.coef, intercept=result.intercept),
        )
        scores = absorption.scores(settled, own_scores) if absorption else own_scores()
        known = Fit(
            result=result,
            objective=objective,
            names=encoder.names,
            dense=data.shape.dense,
            log_weights=(absorption or ledger).log_weights,
            copies=(absorption or ledger).copies,
            target=formula.response.expression.text if formula else repr(design.target.column),
            levels=not design.pairs,
            splines=formula.spline_names if formula else frozenset(),
            lags=choices.lags,
            freedom=absorption.freedom if absorption else Freedom(),
        )
        inference = infer(known, data, errors)
        if stage:
            inference = assess(stage, known, inference)
            r2 = stage.r2(centred=True)
            scores |= {"r2": None} if r2 is None else known.freedom.restated({"r2": r2})
        if formula:
            formula = replace(
                formula, response=formula.response.corrected(data, Predictor(result.coef, result.intercept))
            )
        advice = offset_notes(training.data, design, objective.family)
    notes = [*advice, *training.notes, *result.notes, *_column_notes(training, formula), *inference.notes]
    if (settings.rule and settings.rate is None) or "from pass" in result.reason:
        notes.append(f"{result.solver} took {result.reason.partition(': ')[2]}.")
    notes += idle_notes(choices, objective, tuned=bool(result.cv))
    model = Model(
        design=design,
        **_parameters(result),
        objective=settled,
        solver=result.solver,
        converged=bool(result.converged),
        n_iter=int(result.n_iter),
        rows_used=ledger.used,
        rows_dropped=ledger.incomplete + ledger.weightless,
        inference=inference,
        formula=formula,
        rows_held_out=ledger.other_side,
        copies=ledger.copies,
        scores=scores,
        path=result.path,
        na=table.reading.na,
        notes=tuple(notes),
        history=result.history[0] if result.history else None,
        inputs=tuple(table.paths),
    )
    model = estimable.marked(model, result)
    return absorption.added_to(model) if absorption else model, training.roles, training.selection


def idle_notes(choices: Choices, objective: Objective, tuned: bool) -> list[str]:
    """On options that need another one."""
    notes = []
    if choices.groups and choices.test_size is None and not tuned:
        notes.append(
            "--groups does nothing without --alpha cv or --test-size. For errors, see --errors cluster."
        )
    if objective.penalty_weights is not None and not objective.alpha:
        notes.append("--unpenalised and --penalty-weights do nothing without --alpha. Try --alpha cv.")
    if objective.l1_ratio and not objective.alpha:
        notes.append("There is no penalty, since --l1-ratio does nothing without --alpha. Try --alpha cv.")
    return notes


def _parameters(result: Result) -> dict[str, Any]:
    """Without a penalty, only the classes' differences mean anything, so the first is the baseline."""
    if len(result.coef) == 1:
        return {"coef": result.coef[0], "intercept": float(result.intercept[0])}
    own = {"coef": result.coef, "intercept": result.intercept}
    return own if result.alpha else {name: values - values[0] for name, values in own.items()}


def _column_notes(training: Training, formula: Formula | None) -> list[str]:
    notes, roles = formula.notes() if formula else [], training.roles
    notes += single_level_notes(training.design)
    if both := [column for column in roles.clusters if column in roles.features]:
        notes.append(f"Columns that make the clusters are features too: {listing(both)}. --drop ends that.")
    return notes


def _own_scores(data: Dataset, moments: Moments | None, fitted: Fitted) -> Values:
    """On the rows used. Least squares has no MAE here, which would take a second reading of a large file."""
    if moments is not None:
        (coef,), (intercept,) = fitted.coef, fitted.intercept
        residual, scatter = np.append(-coef, 1.0), moments.squares(intercept=True)[-1]
        error = (
            max(0.0, residual @ moments.covariance @ residual) + (residual @ moments.mean - intercept) ** 2
        )
        # The error is a difference of terms this large, so that of a close fit has few digits.
        reach = np.abs(residual) @ np.sqrt(moments.squares(intercept=True))
        if error > (1e-4 if data.in_memory else 1e-12) * reach**2:
            return {"r2": finite(1 - error / scatter) if scatter else None, "rmse": finite(np.sqrt(error))}
    scores = values_of(data.reduce(fitted.scores, add_each)[0])
    return {
        name: value for name, value in scores.items() if not (fitted.family.is_quadratic and name == "mae")
    }
