"""The loss as a descent goes on, and as the penalty changes."""

from itertools import cycle
from typing import Any

import numpy as np

from steepest.charts.chart import COLOURS, GREY, RED, Chart, Mark, short
from steepest.charts.fits import Fit, as_fit, labelled, no_descent
from steepest.core import options
from steepest.data.moments import EPS
from steepest.errors import InputError
from steepest.optimize import Outcome


def loss(fits: Any, against: str = "passes", optimum: Any = None) -> Chart:
    options.one_of("against", against, ("passes", "time"))
    named = labelled(fits)
    for name, fit in named:
        if isinstance(fit, Fit) and not len(fit.history) and (len(named) == 1 or fit.value is None):
            raise no_descent(name, fit)
    first = named[0][1]
    what, unit = ("f", "Steps") if isinstance(first, Outcome) else ("Loss", "Passes over the data")
    sign = -1 if isinstance(first, Outcome) and first.maximized else 1
    curves = [fit.history.loss if len(fit.history) else np.array([_final(fit)]) for _, fit in named]
    if optimum is not None:
        floor, what = _final(optimum), f"{what}, distance from the optimum"
    elif what == "f" and (sign < 0 or min(map(np.min, curves)) < 0):
        floor, what = sign * min((sign * curve).min() for curve in curves), "f, distance from the best found"
    else:
        floor = 0.0
    marks = []
    for (name, fit), curve, colour in zip(named, curves, cycle(COLOURS)):
        gap, label = np.abs(curve - floor), short(name) * (len(named) > 1)
        gap = np.where(gap > 8 * EPS * abs(floor), gap, np.nan)
        if len(fit.history):
            x = fit.history.seconds if against == "time" else np.arange(1, gap.size + 1)
            marks.append(Mark("line", x, gap, colour, label, size=5 * (gap.size <= 40)))
        elif np.isfinite(gap[0]):
            marks.append(Mark("level", (), gap, GREY, label))
    return Chart(marks, "Seconds" if against == "time" else unit, what, "y", against == "passes")


def _final(fit: Any) -> float:
    if isinstance(fit, Outcome):
        return fit.fun
    if isinstance(fit, int | float | np.number):
        return float(fit)
    fit = fit if isinstance(fit, Fit) else as_fit(fit)
    if fit.value is None and not len(fit.history):
        raise InputError("This model does not record its objective. Give the optimum as a number.")
    return float(fit.history.loss[-1]) if fit.value is None else fit.value


def cross_validation(fit: Any) -> Chart:
    path = as_fit(fit).cv
    if path is None:
        raise InputError("This fit was not cross-validated. Fit with alpha='cv'.")
    error, best = (
        path.fold_losses.std(axis=1, ddof=1) / np.sqrt(path.fold_losses.shape[1]),
        path.loss.argmin(),
    )
    marks = [
        Mark(
            "band", path.alphas, path.loss + np.outer([-1, 1], error), label="± standard error", opacity=0.15
        ),
        Mark("line", path.alphas, path.loss),
        Mark("dots", [path.alphas[best]], [path.loss[best]], RED, f"chosen: {path.alphas[best]:.3g}", size=7),
    ]
    return Chart(marks, "Penalty, alpha", "Loss on held-out folds", "x")
