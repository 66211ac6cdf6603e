"""From an open table to its model."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from steepest.core.blocks import Block
from steepest.core.moments import Moments
from steepest.core.objective import Objective
from steepest.core.scores import Scores
from steepest.core.settings import Settings
from steepest.errors import InputError
from steepest.fitting import fit
from steepest.model.applying import score_rows, values_of
from steepest.model.model import Model
from steepest.model.record import Values, finite
from steepest.tables.design import Surprises
from steepest.tables.names import listing
from steepest.tables.roles import Choices
from steepest.tables.rows import Ledger, read_rows
from steepest.tables.sources import Table
from steepest.tables.training import Purpose, Training, prepare

_PERFECT = 1e-10
"""1 − R² under this is a perfect fit."""


def fit_table(table: Table, choices: Choices, objective: Objective, settings: Settings) -> Model:
    if choices.exposure is not None and objective.loss != "poisson":
        raise InputError("--exposure needs --loss poisson. For other losses, --offset adds a known term.")
    if objective.threshold is not None and objective.loss != "huber":
        raise InputError("--threshold needs --loss huber.")
    direct = (
        objective.loss == "squared" and settings.solver in ("auto", "exact") and not objective.cross_validated
    )
    with ExitStack() as cleanup:
        training = prepare(
            table, choices, Purpose(objective.loss, objective.intercept, direct, settings.seed), cleanup
        )
        design, ledger = training.design, training.ledger
        if not design.names:
            raise InputError(" ".join(["No features are left to fit.", *training.notes]))
        result = fit(training.data, objective, settings, moments=training.moments, names=design.names)
        coef, intercept = result.coef[0], float(result.intercept[0])
        scores = _own_scores(training, objective.loss, coef, intercept)
    notes = [*training.notes, *result.notes]
    if single := [term.column for term in design.categories if not term.names]:
        notes.append(f"Columns with a single level have no coefficient: {listing(single)}.")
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
        ledger.other_side,
        scores,
        cv=result.cv,
        na=table.reading.na,
        history=result.history[0] if result.history else None,
        inputs=tuple(table.paths),
    )
    notes += _perfection(model, result.moments or training.moments)
    if choices.test_size is not None:
        surprises, selection = Surprises(), replace(training.selection, held_out=True)
        held_out = read_rows(table, training.roles, selection, Ledger(), "Scoring held-out rows")
        model = replace(model, test_scores=score_rows(model, held_out, surprises))
        notes += [f"In the held-out rows: {note}" for note in surprises.notes()]
        if model.test_scores is None:
            notes.append("The table is too small for --test-size to hold out any row.")
    return replace(model, notes=tuple(notes))


def _block_scores(loss: str, coef: np.ndarray, intercept: float, block: Block) -> Scores:
    return Scores.of(loss, block.y[:, 0], block.predict(coef, intercept), block.weights, block.offset)


def _own_scores(training: Training, loss: str, coef: np.ndarray, intercept: float) -> Values:
    """On the rows used. Least squares has no MAE here, which would take a second reading of a large file."""
    moments = training.moments
    if moments is None or training.data.in_memory:
        scores = values_of(training.data.reduce(partial(_block_scores, loss, coef, intercept)))
        return {name: value for name, value in scores.items() if (loss, name) != ("squared", "mae")}
    residual = np.append(-coef, 1.0)
    error = max(0.0, residual @ moments.covariance @ residual) + (residual @ moments.mean - intercept) ** 2
    scatter = moments.squares(intercept=True)[-1]
    return {"r2": finite(1 - error / scatter) if scatter else None, "rmse": finite(np.sqrt(error))}


def _perfection(model: Model, moments: Moments | None) -> list[str]:
    if model.r2 is None or model.r2 < 1 - _PERFECT:
        return []
    if model.rows_used <= np.count_nonzero(model.coef) + model.objective.intercept:
        return ["The fit is perfect only because there are no more rows than coefficients."]
    names = "the features"
    if moments is not None:
        spread = np.sqrt(np.maximum(moments.variance, 0))
        matter = np.abs(model.coef) * spread[:-1] > 1e-4 * spread[-1]
        names = listing(model.design.names[at] for at in np.flatnonzero(matter))
    return [
        f"The fit is perfect: {model.target!r} follows exactly from {names}. A column may leak the target."
    ]
