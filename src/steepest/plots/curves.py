"""The loss as a descent goes on, and as the penalty changes."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steepest.core import options
from steepest.data.moments import EPS
from steepest.errors import InputError
from steepest.optimize import Outcome
from steepest.plots import style
from steepest.plots.fits import Fit, as_fit, labelled, no_descent


def loss(fits: Any, against: str = "passes", *, optimum: Any = None, ax: Axes | None = None) -> Axes:
    """The objective after each pass, on a log scale, against "passes" or "time".

    `fits` is one fit, a list, or a dict from label to fit. A `DivergenceError` or a `History` is a fit.
    A direct solve is a dashed level. With `optimum`, a number or a fit, it shows the distance from that
    value, which tells methods apart near the end.
    """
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
    ax, entries = style.axes(ax), []
    for (name, fit), curve, colour in zip(named, curves, cycle(style.COLOURS)):
        gap = np.abs(curve - floor)
        gap = np.where(gap > 8 * EPS * abs(floor), gap, np.nan)
        if len(fit.history):
            x = fit.history.seconds if against == "time" else np.arange(1, gap.size + 1)
            (line,) = ax.plot(x, gap, color=colour, marker="o" * (gap.size <= 40), ms=5, **style.LINE)
            entries.append((line, style.short(name)))
        elif np.isfinite(gap[0]):
            entries.append((ax.axhline(gap[0], color=style.GREY, **style.DASHED), style.short(name)))
    style.log_scale(ax)
    if against == "passes":
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    style.label(ax, "Seconds" if against == "time" else unit, what)
    style.legend(ax, entries if len(named) > 1 else [], loc="best")
    return ax


def _final(fit: Any) -> float:
    if isinstance(fit, Outcome):
        return fit.fun
    if isinstance(fit, int | float | np.number):
        return float(fit)
    fit = fit if isinstance(fit, Fit) else as_fit(fit)
    if fit.value is None and not len(fit.history):
        raise InputError("This model does not record its objective. Give the optimum as a number.")
    return float(fit.history.loss[-1]) if fit.value is None else fit.value


def cross_validation(fit: Any, *, ax: Axes | None = None) -> Axes:
    """The loss on held-out folds for each alpha, with a band of one standard error, and the alpha chosen."""
    path = as_fit(fit).cv
    if path is None:
        raise InputError("This fit was not cross-validated. Fit with alpha='cv'.")
    error = path.fold_losses.std(axis=1, ddof=1) / np.sqrt(path.fold_losses.shape[1])
    ax, best = style.axes(ax), path.loss.argmin()
    band = ax.fill_between(
        path.alphas, path.loss - error, path.loss + error, color=style.BLUE, alpha=0.15, lw=0
    )
    ax.plot(path.alphas, path.loss, color=style.BLUE, **style.LINE)
    (chosen,) = ax.plot(path.alphas[best], path.loss[best], color=style.RED, ms=7, **style.DOTS)
    style.log_scale(ax, "x")
    style.label(ax, "Penalty, alpha", "Loss on held-out folds")
    style.legend(ax, [(band, "± standard error"), (chosen, f"chosen: {path.alphas[best]:.3g}")], loc="best")
    return ax
