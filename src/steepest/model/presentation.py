"""The summary of a table's model."""

from functools import partial
from typing import Any

import numpy as np

from steepest.design.encoding import Category
from steepest.errors import InputError
from steepest.families.common.links import LOG
from steepest.inference.restated import Ratios
from steepest.inference.summary import Summary, score_line, solver_line
from steepest.inference.text import printable
from steepest.model.named_penalties import described
from steepest.model.record import Record
from steepest.readers.names import counted
from steepest.solvers.result import AlphaPath

_MOST_LEVELS = 100
"""A term with more is printed as one line."""


def summarise(model: Record, level: float, all_levels: bool = False) -> Summary:
    places, terms, baselines = (
        {name: at for at, name in enumerate(model.encoder.names)},
        dict[str, int](),
        dict[int, list[str]](),
    )
    folded = dict[str, str]()
    for term in model.encoder.terms:
        names, omitted = term.names, getattr(term, "omitted", None)
        if len(names) > _MOST_LEVELS and not all_levels and (label := _categories_in(term)):
            folded |= dict.fromkeys(names, f"{label} ({len(names) + bool(omitted):,} levels)")
        elif omitted:
            baselines.setdefault(model.objective.intercept + len(terms), []).append(omitted)
        terms |= {name: places[name] for name in names}
    subject = model.response + (
        f" = {model.classes[1]} (against {model.classes[0]})" if len(model.classes) == 2 else ""
    )
    by_class = partial(model.fitted.class_summary, labels=model.classes)
    return (model.fitted.summary if model.family.predictors == 1 else by_class)(
        model.inference,
        terms,
        subject,
        _about(model),
        notes=(
            *model.notes,
            *["summary(all_levels=True), or --all-levels, shows each level."] * bool(folded),
        ),
        level=level,
        baselines=baselines,
        folded=folded,
        absent=dict.fromkeys(model.left_out, "left out") | dict.fromkeys(model.separated, "separated"),
        scores=_scores(model),
    )


def ratios(model: Record, level: float) -> Summary:
    family, summary = model.family, summarise(model, level)
    if (response := model.formula and model.formula.response) and response.unit and not family.link.phrase:
        return Ratios.of(summary, "Ratio", response.unit)
    if not (label := family.link.ratio):
        raise InputError(
            f"Ratios need a logit or a logarithm, and this model's link is {family.link.name}. "
            "Its margins give the effects in the target's units."
        )
    if family.link == LOG and (family.weights_are_precisions or family.limits[1] == 1):
        label = "Mean ratio" if family.weights_are_precisions else "Risk ratio"
    return Ratios.of(summary, label)


def _categories_in(term: Any) -> str:
    """The name of a term whose columns are levels; else nothing."""
    if isinstance(term, Category):
        return term.column
    axes = [axis.category.column for axis in getattr(term, "axes", ())]
    return ":".join([*axes, *(own.text for own in term.numbers)]) if axes else ""


def _about(model: Record) -> list[str]:
    objective = model.objective
    counts = {"used": model.rows_used, "dropped": model.rows_dropped, "held out": model.rows_held_out}
    absorbed = [f"{own.levels.name} ({counted(len(own.levels), 'level')})" for own in model.absorbed]
    lines = [
        *([f"Formula: {model.formula.text}"] if model.formula else []),
        "Rows: "
        + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count or what == "dropped"),
        *([f"Absorbed: {', '.join(absorbed)}"] if absorbed else []),
        solver_line(model.solver, model.n_iter, model.converged),
    ]
    if model.alpha or model.cv:
        line = f"Penalty: alpha {model.alpha:.6g}, l1 ratio {objective.l1_ratio:g}"
        if objective.standardize:
            line += ", on standardised coefficients" + " (indicators as they are)" * bool(
                objective.indicators
            )
        if model.cv:
            count, folds = model.cv.fold_losses.shape
            line += f"; the best of {counted(count, 'value')} in {folds}-fold cross-validation"
        elif model.path:
            line += f"; the last of a path of {counted(model.path.alphas.size, 'value')}"
        lines.append(line)
    lines += described(objective, model.encoder.names)
    if model.threshold is not None:
        lines.append(f"Threshold: {model.threshold:.6g}")
    if model.dispersion is not None and not model.inference.errors:
        lines.append(f"Dispersion k: {model.dispersion:.6g}")
    roles = {
        role: getattr(model.design, role) for role in ("weights", "frequency", "trials", "offset", "exposure")
    }
    if roles["weights"] and model.inference.errors:
        roles["weights"] += " (degrees of freedom count rows, whatever their weights)"
    if roles["frequency"]:
        roles["frequency"] += f" (the rows used stand for {model.copies:,})"
    return lines + [f"{role.capitalize()}: {column}" for role, column in roles.items() if column]


def _scores(model: Record) -> list[str]:
    own, test = model.scores, model.test_scores
    if test is not None:
        return [f"Rows used: {score_line(own)}", f"Held out:  {score_line(test)}"]
    return [] if model.inference.errors and "r2" in model.inference.statistics else [score_line(own)]


def path_table(path: AlphaPath, names: list[str]) -> str:
    """The first alpha, the last, and those at which features enter or leave."""
    used = (path.coefs != 0).reshape(path.alphas.size, -1, len(names)).any(axis=1)
    lines, before = [f"{'alpha':>10}  {'In use':>7}  Change"], np.zeros(len(names), bool)
    for at, (alpha, now) in enumerate(zip(path.alphas, used, strict=True)):
        changes = [
            f"{'+' if now[own] else '-'}{printable(names[own])}" for own in np.flatnonzero(now != before)
        ]
        if changes or at in (0, len(used) - 1):
            more = f" and {len(changes) - 4:,} more" * (len(changes) > 4)
            lines.append(f"{alpha:>10.4g}  {now.sum():>7,}  {', '.join(changes[:4])}{more}".rstrip())
        before = now
    return "\n".join(lines)
