"""The pictures that are plain charts: the loss, cross-validation, and how predictions miss."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steepest.charts import curves
from steepest.charts.chart import Chart, Mark, short
from steepest.charts.diagnostics import Diagnostics
from steepest.charts.fits import as_fit
from steepest.charts.misses import gather
from steepest.plots import style


def loss(fits: Any, against: str = "passes", *, optimum: Any = None, ax: Axes | None = None) -> Axes:
    """The objective after each pass, on a log scale, against "passes" or "time".

    `fits` is one fit, a list, or a dict from label to fit. A direct solve is a dashed level. With `optimum`,
    a number or a fit, it shows the distance from that value, which tells methods apart near the end.
    """
    return _draw(curves.loss(fits, against, optimum), ax)


def cross_validation(fit: Any, *, ax: Axes | None = None) -> Axes:
    """The loss on held-out folds for each alpha, with a band of one standard error, and the alpha chosen."""
    return _draw(curves.cross_validation(fit), ax)


def predicted(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Predicted against actual. For two classes, the predicted probability against the share observed."""
    return _draw(_diagnostics(fit, data, y, options).predicted(), ax)


def residuals(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Residuals against predictions: Pearson's for counts, and means of groups for two classes."""
    return _draw(_diagnostics(fit, data, y, options).residuals(), ax)


def qq(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Quantiles of the residuals against the normal's. Counts and classes use quantile residuals."""
    return _draw(_diagnostics(fit, data, y, options).qq(), ax)


def roc(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """For two classes: the share of each that is called positive, as the cut-off falls."""
    return _draw(_diagnostics(fit, data, y, options).roc(), ax)


def _diagnostics(given: Any, data: Any, y: Any, options: dict[str, Any]) -> Diagnostics:
    fit = as_fit(given)
    with fit.reading(data, y, options, shared=True) as read:
        found = read(partial(gather, fit.objective.loss, fit.block_coef, fit.intercept))
    return Diagnostics(fit.objective.loss, fit.objective.threshold, found.pool.sample(), short(fit.target))


def _draw(chart: Chart, ax: Axes | None) -> Axes:
    ax = style.axes(ax)
    artists = [_artist(ax, mark) for mark in chart.marks]
    entries = [(artist, mark.label) for artist, mark in zip(artists, chart.marks, strict=True) if mark.label]
    if chart.log:
        style.log_scale(ax, chart.log)
    if chart.whole_x:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    style.label(ax, chart.x, chart.y)
    if chart.key_above:
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + 0.1 * -(-len(entries) // 2) * (high - low))
        style.legend(
            ax, entries, loc="upper left", ncols=2, columnspacing=0.8, handlelength=1.4, borderaxespad=0.1
        )
    else:
        style.legend(ax, entries, loc="best")
    return ax


def _artist(ax: Axes, mark: Mark) -> Artist:
    x, y = np.asarray(mark.x), np.asarray(mark.y)
    look: dict[str, Any] = {"color": mark.colour, "alpha": mark.opacity}
    match mark.kind:
        case "band":
            return ax.fill_between(x, *y, linewidth=0, **look)
        case "bars":
            return ax.vlines(x, *y, **look)
        case "rule":
            return ax.axline(*zip(x, y, strict=True), linewidth=1, linestyle="--", **look)
        case "level":
            first, *_ = (ax.axhline(height, linewidth=1, linestyle="--", **look) for height in y)
            return first
    look |= {
        "linestyle": "-" * (mark.kind == "line"),
        "marker": "o" * bool(mark.size),
        "markersize": mark.size,
    }
    return ax.plot(x, y, linewidth=1.8, markeredgewidth=0, **look)[0]
