"""The coefficients as the penalty changes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from steepest.errors import InputError
from steepest.plots import style
from steepest.plots.fits import as_fit

_MOST_LINES = 500


def coefficients(fit: Any, *, ax: Axes | None = None) -> Axes:
    """Each coefficient against alpha, per standard deviation of its column. The largest are named."""
    fit = as_fit(fit)
    if (path := fit.path) is None:
        raise InputError("This fit has no path over alpha. Fit with alpha='path' or alpha='cv'.")
    sizes = path.coefs * (1 if path.units is None else path.units)
    if several := sizes.ndim > 2:
        sizes = np.linalg.norm(sizes, axis=1)
    weight = np.abs(sizes).mean(axis=0)
    order = np.argsort(-weight, kind="stable")[: min(np.count_nonzero(weight), _MOST_LINES)]
    ax, entries, named = style.axes(ax), [], len(style.COLOURS)
    others = [np.column_stack([path.alphas, sizes[:, at]]) for at in order[named:]]
    ax.add_collection(LineCollection(others, colors=style.EDGE, linewidths=0.8))
    for at, colour in zip(order, style.COLOURS, strict=False):
        marker = "o" * (path.alphas.size <= 12)
        (line,) = ax.plot(path.alphas, sizes[:, at], color=colour, marker=marker, ms=5, **style.LINE)
        entries.append((line, style.short(fit.names[at])))
    if fit.cv is not None:
        best = path.alphas[path.chosen]
        entries.append((ax.axvline(best, color=style.GREY, **style.DASHED), f"chosen: {best:.3g}"))
    ax.update_datalim([(alpha, 0) for alpha in path.alphas[[0, -1]]])
    style.log_scale(ax, "x")
    ax.autoscale_view()
    what = "Length of the classes' coefficients" if several else "Coefficient"
    style.label(ax, "Penalty, alpha", what + " × standard deviation" * (path.units is not None))
    style.legend(ax, entries, loc="best")
    return ax
