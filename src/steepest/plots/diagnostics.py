"""How a fit's predictions miss, in the pictures that suit its loss."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.model.misses import TAIL, gather
from steepest.model.sampling import Sample
from steepest.plots import style
from steepest.plots.fits import as_fit
from steepest.plots.style import AMBER, BLUE, DASHED, DOTS, GREY, INK, LINE, RED

MOST_DOTS = 1_500


def predicted(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Predicted against actual. For two classes, the predicted probability against the share observed."""
    return _diagnostics(fit, data, y, options).predicted(ax)


def residuals(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Residuals against predictions: Pearson's for counts, and means of groups for two classes."""
    return _diagnostics(fit, data, y, options).residuals(ax)


def qq(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Quantiles of the residuals against the normal's. Counts and classes use quantile residuals."""
    return _diagnostics(fit, data, y, options).qq(ax)


def roc(fit: Any, data: Any, y: Any = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """For two classes: the share of each that is called positive, as the cut-off falls."""
    return _diagnostics(fit, data, y, options).roc(ax)


def _diagnostics(given: Any, data: Any, y: Any, options: dict[str, Any]) -> "Diagnostics":
    fit = as_fit(given)
    with fit.reading(data, y, options, shared=True) as read:
        found = read(partial(gather, fit.model))
    return Diagnostics(fit.model.family, found.pool.sample(), style.short(fit.target))


@dataclass(frozen=True)
class Diagnostics:
    family: Family
    sample: Sample
    """Of predictions and targets, with the largest misses of all the rows."""
    target: str = ""

    @lazy
    def _group(self) -> ndarray:
        """Each row's, among groups of equal weight by prediction."""
        mean, weights = self.sample.columns[0], self.sample.weights
        count, order = int(np.clip(np.sqrt(mean.size) / 2, 2, 20)), mean.argsort()
        edges = np.interp(np.arange(1, count) / count, weights[order].cumsum() / weights.sum(), mean[order])
        group = edges.searchsorted(mean)
        return (np.bincount(group) > 0).cumsum()[group] - 1

    def _by_group(self, *values: ndarray) -> list[ndarray]:
        """Each group's size, and its means of these values."""
        group, weights = self._group, self.sample.weights
        total = np.bincount(group, weights)
        sizes = total**2 / np.bincount(group, weights**2)
        return [sizes, *(np.bincount(group, weights * value) / total for value in values)]

    def _dots(self, ax: Axes, x: ndarray, y: ndarray) -> list[Artist]:
        shown, ends = np.flatnonzero(~self.sample.extreme)[:MOST_DOTS], np.flatnonzero(self.sample.extreme)
        few = shown.size < 300
        (dots,) = ax.plot(x[shown], y[shown], color=BLUE, alpha=0.6 if few else 0.3, ms=4 + few, **DOTS)
        if shown.size == self.sample.rows:
            return [dots]
        if not ends.size:
            order = self.family.residuals(*self.sample.columns[::-1]).argsort()
            ends = np.append(order[:TAIL], order[-TAIL:])
        dots.set_label(f"{shown.size:,} sampled rows")
        return [dots, *ax.plot(x[ends], y[ends], color=AMBER, label="largest misses", ms=4, **DOTS)]

    def predicted(self, ax: Axes | None) -> Axes:
        ax = style.axes(ax)
        mean, y = self.sample.columns
        if self.family.has_classes:
            sizes, centres, shares = self._by_group(mean, y)
            # Wilson's 95% interval, which stays wide where a group is all of one class.
            half = 1.96 * np.sqrt(np.abs(shares * (1 - shares)) / sizes + 0.96 / sizes**2)
            low, high = (shares + 1.92 / sizes + np.outer([-1, 1], half)) / (1 + 3.84 / sizes)
            drawn: list[Artist] = [ax.vlines(centres, low, high, color=BLUE, alpha=0.4, label="95% interval")]
            ax.plot(centres, shares, color=BLUE, ms=5, **DOTS)
            several = self.family.predictors > 1
            names = ("Probability of the likeliest class", "Share right") if several else ()
            style.label(ax, *(names or ("Predicted probability", "Actual share")))
        else:
            drawn = self._dots(ax, mean, y)
            style.label(ax, f"Predicted {self.target}", f"Actual {self.target}")
        middle = float(np.median(mean))
        end = middle + ((mean.max() - middle) or (mean.min() - middle) or abs(middle) / 100 or 1.0)
        perfect = ax.axline((middle, middle), (end, end), color=INK, label="perfect prediction", **DASHED)
        style.key_above(ax, [*drawn, perfect])
        return ax

    def residuals(self, ax: Axes | None) -> Axes:
        ax, (mean, y) = style.axes(ax), self.sample.columns
        residual, what = self.family.residuals(y, mean), self.target
        centres, means = self._by_group(mean, residual)[1:]
        if self.family.has_classes:
            sizes, variances = self._by_group(mean * (1 - mean))
            reach, what = 2 * np.sqrt(variances / sizes), "probability"
            drawn: list[Artist] = [
                *ax.plot(centres, means, color=BLUE, label="mean of a group", ms=5, **DOTS),
                ax.fill_between(
                    centres, -reach, reach, color=BLUE, alpha=0.12, lw=0, label="expected by chance"
                ),
            ]
        else:
            drawn = self._dots(ax, mean, residual)
            if mean.size >= 30:
                drawn += ax.plot(centres, means, color=RED, label="local mean", marker="o", ms=3, **LINE)
        for label, heights in self.family.landmarks().items():
            first, *_ = (ax.axhline(height, color=GREY, label=label, **DASHED) for height in heights)
            drawn.append(first)
        ax.axhline(0, color=INK, **DASHED)
        style.label(ax, f"Predicted {what}", self.family.residual_name)
        style.key_above(ax, drawn)
        return ax

    def qq(self, ax: Axes | None) -> Axes:
        from scipy.special import ndtri

        values = self.family.normal_scores(*self.sample.columns[::-1])
        order = values.argsort()
        values, weights = values[order], self.sample.weights[order]
        normal = ndtri(np.clip((weights.cumsum() - weights / 2) / weights.sum(), 1e-16, 1 - 1e-16))
        # Evenly spread along the axis, so that the tails keep all their points.
        shown = np.unique(normal.searchsorted(np.linspace(normal[0], normal[-1], 400)))
        shown = shown if normal.size > 400 else np.arange(normal.size)
        plain, quartiles = self.family.is_location, np.array([-0.6745, 0.6745])
        through = np.interp(quartiles, normal, values) if plain else quartiles
        ax = style.axes(ax)
        ax.plot(normal[shown], values[shown], color=BLUE, alpha=0.6, ms=4, **DOTS)
        rule = ax.axline(*zip(quartiles, through, strict=True), color=INK, **DASHED)
        style.label(ax, "Normal quantile", "Residual" if plain else "Quantile residual")
        style.legend(ax, [(rule, "normal residuals" if plain else "if the model is right")], loc="best")
        return ax

    def roc(self, ax: Axes | None) -> Axes:
        if not self.family.has_classes:
            raise InputError(f"A ROC curve needs two classes, and this fit's loss is {self.family.name}.")
        if self.family.predictors > 1:
            raise InputError(f"A ROC curve needs two classes, and this fit has {self.family.predictors:,}.")
        (mean, y), weights = self.sample.columns, self.sample.weights
        if y.min() == y.max():
            raise InputError("A ROC curve needs rows of both classes.")
        place = np.unique(-mean, return_inverse=True)[1]
        false, true = (np.append(0, np.bincount(place, weights * own).cumsum()) for own in (1 - y, y))
        ax = style.axes(ax)
        (curve,) = ax.plot(false / false[-1], true / true[-1], color=BLUE, **LINE)
        rule = ax.axline((0, 0), (1, 1), color=INK, **DASHED)
        style.label(ax, "False positive rate", "True positive rate")
        style.legend(ax, [(curve, "this model"), (rule, "guessing")], loc="lower right")
        return ax
