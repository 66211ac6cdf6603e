"""The summary of a table's model."""

import numpy as np

from steepest.inference.summary import INTERCEPT, TITLES, Summary, score_line, solver_line
from steepest.model.record import Record
from steepest.readers.names import counted


def summarise(model: Record, level: float) -> Summary:
    found, places = model.inference, {name: at for at, name in enumerate(model.encoder.names)}
    terms, baselines = [INTERCEPT] * model.objective.intercept, dict[int, list[str]]()
    shown = [-1] * len(terms)
    for term in model.encoder.terms:
        if omitted := getattr(term, "omitted", None):
            baselines.setdefault(len(terms), []).append(omitted)
        terms += term.names
        shown += [places[name] for name in term.names]
    estimates, errors = np.append(model.coef, model.intercept)[shown], found.std_errors[shown]
    return Summary(
        _about(model), terms, estimates, errors, found, model.notes, level, baselines, _scores(model)
    )


def _about(model: Record) -> list[str]:
    objective, subject = model.objective, model.response
    if model.classes:
        subject += f" = {model.classes[1]} (against {model.classes[0]})"
    counts = {"used": model.rows_used, "dropped": model.rows_dropped, "held out": model.rows_held_out}
    lines = [
        f"{TITLES[model.loss]} fit of {subject}",
        *([f"Formula: {model.formula.text}"] if model.formula else []),
        "Rows: "
        + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count or what == "dropped"),
        solver_line(model.solver, model.n_iter, model.converged),
    ]
    if model.alpha or model.cv:
        line = f"Penalty: alpha {model.alpha:.6g}, l1 ratio {objective.l1_ratio:g}"
        line += ", on standardised coefficients" if objective.standardize else ""
        if model.cv:
            count, folds = model.cv.fold_losses.shape
            line += f"; the best of {counted(count, 'value')} in {folds}-fold cross-validation"
        lines.append(line)
    if model.threshold is not None:
        lines.append(f"Threshold: {model.threshold:.6g}")
    roles = {role: getattr(model.design, role) for role in ("weights", "offset", "exposure")}
    if roles["weights"] and model.inference.errors:
        roles["weights"] += " (degrees of freedom count rows, whatever their weights)"
    return lines + [f"{role.capitalize()}: {column}" for role, column in roles.items() if column]


def _scores(model: Record) -> list[str]:
    own, test = model.scores, model.test_scores
    if test is not None:
        return [f"Rows used: {score_line(own)}", f"Held out:  {score_line(test)}"]
    return [] if model.inference.errors and "r2" in model.inference.statistics else [score_line(own)]
