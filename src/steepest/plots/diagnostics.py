"""How a fit's predictions miss, in the pictures that suit its loss."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy import ndarray

from steepest.core.losses import LOSSES
from steepest.errors import InputError
from steepest.inference.misses import TAIL, gather, normal_scores, residuals_of
from steepest.inference.sampling import Sample
from steepest.plots import style
from steepest.plots.fits import as_fit

DOTS = 1_500


def predicted(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Predicted against actual. For two classes, the predicted probability against the share observed."""
    return _misses(fit, data, y, options).predicted(ax)


def residuals(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Residuals against predictions: Pearson's for counts, and means of groups for two classes."""
    return _misses(fit, data, y, options).residuals(ax)


def qq(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Quantiles of the residuals against the normal's. Counts and classes use quantile residuals."""
    return _misses(fit, data, y, options).qq(ax)


def roc(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """For two classes: the share of each that is called positive, as the cut-off falls."""
    return _misses(fit, data, y, options).roc(ax)


def _misses(given: Any, data: Any, y: Any, options: dict[str, Any]) -> Misses:
    fit = as_fit(given)
    with fit.reading(data, y, options) as read:
        found = read(partial(gather, fit.objective.loss, fit.block_coef, fit.intercept))
    return Misses(fit.objective.loss, fit.objective.threshold, found.pool.sample(), style.short(fit.target))


def _key(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    """A legend in room made for it above the dots."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.1 * -(-len(entries) // 2) * (high - low))
    style.legend(
        ax, entries, loc="upper left", ncols=2, columnspacing=0.8, handlelength=1.4, borderaxespad=0.1
    )


@dataclass(frozen=True)
class Misses:
    """A sample of predictions and targets, with the largest misses of all the rows."""

    loss: str
    threshold: float | None
    sample: Sample
    target: str = ""

    def _groups(self, *values: ndarray) -> list[ndarray]:
        """Rows in groups of equal weight by prediction: each group's size, and its means of these values."""
        mean, weights = self.sample.columns[0], self.sample.weights
        count, order = int(np.clip(np.sqrt(mean.size) / 2, 2, 20)), mean.argsort()
        edges = np.interp(np.arange(1, count) / count, weights[order].cumsum() / weights.sum(), mean[order])
        group = np.unique(edges.searchsorted(mean), return_inverse=True)[1]
        total = np.bincount(group, weights)
        sizes = total**2 / np.bincount(group, weights**2)
        return [sizes, *(np.bincount(group, weights * value) / total for value in values)]

    def _dots(self, ax: Axes, x: ndarray, y: ndarray) -> list[tuple[Any, str]]:
        extreme, rows = self.sample.extreme, self.sample.rows
        shown = np.flatnonzero(~extreme)[:DOTS]
        look: dict[str, Any] = {"linestyle": "", "marker": "o", "markeredgewidth": 0}
        few = shown.size < 300
        (dots,) = ax.plot(x[shown], y[shown], color=style.BLUE, alpha=0.6 if few else 0.3, ms=4 + few, **look)
        if shown.size == rows:
            return []
        ends = np.flatnonzero(extreme)
        if not ends.size:
            order = residuals_of(self.loss, *self.sample.columns[::-1]).argsort()
            ends = np.append(order[:TAIL], order[-TAIL:])
        (worst,) = ax.plot(x[ends], y[ends], color=style.AMBER, ms=4, **look)
        return [(dots, f"{shown.size:,} sampled rows"), (worst, "largest misses")]

    def predicted(self, ax: Axes | None) -> Axes:
        ax, (mean, y) = style.axes(ax), self.sample.columns
        if self.loss == "logistic":
            sizes, centres, shares = self._groups(mean, y)
            # Wilson's 95% interval, which stays wide where a group is all of one class.
            middle = (shares + 1.92 / sizes) / (1 + 3.84 / sizes)
            half = (
                1.96 * np.sqrt(np.abs(shares * (1 - shares)) / sizes + 0.96 / sizes**2) / (1 + 3.84 / sizes)
            )
            bars = ax.vlines(centres, middle - half, middle + half, color=style.BLUE, alpha=0.4)
            (dots,) = ax.plot(centres, shares, "o", color=style.BLUE, markersize=5)
            entries, names = (
                [((bars, dots), "95% interval")],
                ("Predicted probability", "Actual share"),
            )
        else:
            entries, names = self._dots(ax, mean, y), (f"Predicted {self.target}", f"Actual {self.target}")
        start = float(np.median(mean))
        line = ax.axline((start, start), slope=1, color=style.INK, linewidth=1, linestyle="--")
        style.label(ax, *names)
        _key(ax, [*entries, (line, "perfect prediction")])
        return ax

    def residuals(self, ax: Axes | None) -> Axes:
        ax, (mean, y) = style.axes(ax), self.sample.columns
        residual = residuals_of(self.loss, y, mean)
        sizes, centres, means, variances = self._groups(mean, residual, mean * (1 - mean))
        entries: list[tuple[Any, str]] = []
        if self.loss == "logistic":
            reach = 2 * np.sqrt(variances / sizes)
            band = ax.fill_between(centres, -reach, reach, color=style.BLUE, alpha=0.12, linewidth=0)
            (dots,) = ax.plot(centres, means, "o", color=style.BLUE, markersize=5)
            entries += [(dots, "mean of a group"), (band, "expected by chance")]
        else:
            entries += self._dots(ax, mean, residual)
            if mean.size >= 30:
                entries.append(
                    (ax.plot(centres, means, ".-", color=style.RED, linewidth=1.6)[0], "local mean")
                )
        if self.loss == "huber" and self.threshold:
            lines = [ax.axhline(way * self.threshold, color=style.GREY, lw=1, ls=":") for way in (1, -1)]
            entries.append((lines[0], "Huber's threshold"))
        ax.axhline(0, color=style.INK, linewidth=1, linestyle="--")
        what = "probability" if self.loss == "logistic" else self.target
        style.label(
            ax, f"Predicted {what}", "Pearson residual" if self.loss == "poisson" else "Actual − predicted"
        )
        _key(ax, entries)
        return ax

    def qq(self, ax: Axes | None) -> Axes:
        from scipy.special import ndtri

        ax, values = style.axes(ax), normal_scores(self.loss, *self.sample.columns)
        order = values.argsort()
        values, weights = values[order], self.sample.weights[order]
        normal = ndtri(np.clip((weights.cumsum() - weights / 2) / weights.sum(), 1e-16, 1 - 1e-16))
        # Evenly spread along the axis, so that the tails keep all their points.
        shown = np.unique(normal.searchsorted(np.linspace(normal[0], normal[-1], 400)))
        shown = shown if normal.size > 400 else np.arange(normal.size)
        ax.plot(normal[shown], values[shown], "o", color=style.BLUE, alpha=0.6, ms=4, markeredgewidth=0)
        on_residuals, quartiles = LOSSES[self.loss].on_residuals, np.array([-0.6745, 0.6745])
        through = np.interp(quartiles, normal, values) if on_residuals else quartiles
        line = ax.axline(*zip(quartiles, through, strict=True), color=style.INK, linewidth=1, linestyle="--")
        style.label(ax, "Normal quantile", "Residual" if on_residuals else "Quantile residual")
        style.legend(
            ax, [(line, "normal residuals" if on_residuals else "if the model is right")], loc="upper left"
        )
        return ax

    def roc(self, ax: Axes | None) -> Axes:
        if self.loss != "logistic":
            raise InputError(f"A ROC curve needs two classes, and this fit's loss is {self.loss}.")
        (mean, y), weights = self.sample.columns, self.sample.weights
        if y.min() == y.max():
            raise InputError("A ROC curve needs rows of both classes.")
        ax, place = style.axes(ax), np.unique(-mean, return_inverse=True)[1]
        false, true = (np.append(0, np.bincount(place, weights * own).cumsum()) for own in (1 - y, y))
        (line,) = ax.plot(false / false[-1], true / true[-1], color=style.BLUE, linewidth=1.8)
        (chance,) = ax.plot([0, 1], [0, 1], color=style.INK, linewidth=1, linestyle="--")
        style.label(ax, "False positive rate", "True positive rate")
        style.legend(ax, [(line, "this model"), (chance, "guessing")], loc="lower right")
        return ax
