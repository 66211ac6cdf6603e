"""From an open table to its model."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from steepest.core.scores import Scores
from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.design.preparation import Purpose, Training
from steepest.fitting import fit
from steepest.inference.infer import Fit, infer
from steepest.inference.uncertainty import ROBUST
from steepest.model.features import read_features
from steepest.model.model import Model
from steepest.model.record import Values, finite
from steepest.model.requests import read_errors
from steepest.model.scoring import score_table, values_of
from steepest.model.sections import MOST_SAVED
from steepest.readers.names import listing
from steepest.readers.roles import Choices, Roles
from steepest.readers.rows import Selection
from steepest.readers.sources import Table
from steepest.solvers.objective import Objective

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
    model = _for_new_rows(model)
    if choices.test_size is None:
        return model
    tested, _, surprises = score_table(model, table, roles, replace(selection, held_out=True))
    notes = [f"In the held-out rows: {note}" for note in surprises.notes()]
    if tested is None:
        notes.append("The table is too small for --test-size to hold out any row.")
    return replace(model, test_scores=tested, notes=(*model.notes, *notes))


def _fitted(
    table: Table,
    choices: Choices,
    objective: Objective,
    settings: Settings,
    errors: str | None,
    formula_text: str | None,
) -> tuple[Model, Roles, Selection]:
    errors, choices = read_errors(errors, choices)
    direct = objective.loss == "squared" and settings.solver in ("auto", "exact")
    direct &= not objective.cross_validated
    purpose = Purpose(objective.loss, objective.intercept, direct, settings.seed, errors in ROBUST)
    with ExitStack() as cleanup:
        features = read_features(table, choices, objective, purpose, formula_text, cleanup)
        training, formula, objective = features.training, features.formula, features.objective
        design, ledger, encoder = training.design, training.ledger, features.encoder
        data, moments = features.data, features.moments
        result = fit(data, objective, settings, moments=moments, names=encoder.names)
        coef, intercept = result.coef[0], float(result.intercept[0])
        scores = _own_scores(data, moments, objective.loss, coef, intercept)
        subject = formula.response.expression.text if formula else repr(design.target.column)
        known = Fit(
            result,
            objective,
            encoder.names,
            encoder.dense,
            ledger.log_weights,
            subject,
            not design.pairs,
            (design.offset, design.exposure) != (None, None),
        )
        inference = infer(known, data, errors)
        if formula:
            formula = replace(formula, response=formula.response.corrected(data, coef, intercept))
    notes = [*training.notes, *result.notes, *_column_notes(training, formula), *inference.notes]
    if objective.l1_ratio and not objective.alpha:
        notes.append("There is no penalty, since --l1-ratio does nothing without --alpha. Try --alpha cv.")
    model = Model(
        design,
        coef,
        intercept,
        replace(objective, alpha=float(result.alpha), threshold=result.threshold),
        result.solver,
        bool(result.converged),
        int(result.n_iter),
        ledger.used,
        ledger.incomplete + ledger.weightless,
        inference,
        formula,
        ledger.other_side,
        scores,
        cv=result.cv,
        na=table.reading.na,
        notes=tuple(notes),
        history=result.history[0] if result.history else None,
        inputs=tuple(table.paths),
    )
    return model, training.roles, training.selection


def _column_notes(training: Training, formula: Formula | None) -> list[str]:
    notes, roles = formula.response.notes() if formula else [], training.roles
    if single := [term.column for term in training.design.categories if not term.names]:
        notes.append(f"Columns with a single level have no coefficient: {listing(single)}.")
    if both := [column for column in roles.clusters if column in roles.features]:
        notes.append(f"Columns that make the clusters are features too: {listing(both)}. --drop ends that.")
    return notes


def _for_new_rows(model: Model) -> Model:
    """With a covariance that covers the average levels, and that is small even if one category is not."""
    inference, encoder = model.inference, model.encoder
    if inference.spread is None or not (groups := encoder.rivals()):
        return model
    spread = inference.spread.recoded(encoder.with_averages)
    rivals = max(groups, key=len)
    height, width = spread.root.shape
    if height - rivals.size < min(0.75 * width, MOST_SAVED / height):
        spread = spread.narrowed(rivals)
    return replace(model, inference=replace(inference, spread=spread))


def _block_scores(loss: str, coef: np.ndarray, intercept: float, block: Block) -> Scores:
    return Scores.of(loss, block.y[:, 0], block.predict(coef, intercept), block.weights, block.offset)


def _own_scores(
    data: Dataset, moments: Moments | None, loss: str, coef: np.ndarray, intercept: float
) -> Values:
    """On the rows used. Least squares has no MAE here, which would take a second reading of a large file."""
    if moments is not None:
        residual, scatter = np.append(-coef, 1.0), moments.squares(intercept=True)[-1]
        error = (
            max(0.0, residual @ moments.covariance @ residual) + (residual @ moments.mean - intercept) ** 2
        )
        # The error is a difference of terms this large, so that of a close fit has few digits.
        reach = np.abs(residual) @ np.sqrt(moments.squares(intercept=True))
        if error > (1e-4 if data.in_memory else 1e-12) * reach**2:
            return {"r2": finite(1 - error / scatter) if scatter else None, "rmse": finite(np.sqrt(error))}
    scores = values_of(data.reduce(partial(_block_scores, loss, coef, intercept)))
    return {name: value for name, value in scores.items() if (loss, name) != ("squared", "mae")}
