"""How a fit's predictions miss, in the charts that suit its loss."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.charts.chart import AMBER, GREY, INK, RED, Chart, Mark
from steepest.charts.misses import TAIL, normal_scores, residuals_of
from steepest.charts.sampling import Sample
from steepest.core.lazy import lazy
from steepest.core.losses import LOSSES
from steepest.errors import InputError

DOTS = 1_500


@dataclass(frozen=True)
class Diagnostics:
    loss: str
    threshold: float | None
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

    def _dots(self, x: ndarray, y: ndarray) -> list[Mark]:
        shown, ends = np.flatnonzero(~self.sample.extreme)[:DOTS], np.flatnonzero(self.sample.extreme)
        few = shown.size < 300
        dots = Mark("dots", x[shown], y[shown], opacity=0.6 if few else 0.3, size=4 + few)
        if shown.size == self.sample.rows:
            return [dots]
        if not ends.size:
            order = residuals_of(self.loss, *self.sample.columns[::-1]).argsort()
            ends = np.append(order[:TAIL], order[-TAIL:])
        worst = Mark("dots", x[ends], y[ends], AMBER, "largest misses", size=4)
        return [dots._replace(label=f"{shown.size:,} sampled rows"), worst]

    def predicted(self) -> Chart:
        mean, y = self.sample.columns
        middle = float(np.median(mean))
        ends = [middle, middle + ((mean.max() - middle) or (mean.min() - middle) or abs(middle) / 100 or 1.0)]
        perfect = Mark("rule", ends, ends, INK, "perfect prediction")
        if self.loss != "logistic":
            names = f"Predicted {self.target}", f"Actual {self.target}"
            return Chart([*self._dots(mean, y), perfect], *names, key_above=True)
        sizes, centres, shares = self._by_group(mean, y)
        # Wilson's 95% interval, which stays wide where a group is all of one class.
        half = 1.96 * np.sqrt(np.abs(shares * (1 - shares)) / sizes + 0.96 / sizes**2)
        bounds = (shares + 1.92 / sizes + np.outer([-1, 1], half)) / (1 + 3.84 / sizes)
        marks = [
            Mark("bars", centres, bounds, label="95% interval", opacity=0.4),
            Mark("dots", centres, shares, size=5),
        ]
        return Chart([*marks, perfect], "Predicted probability", "Actual share", key_above=True)

    def residuals(self) -> Chart:
        mean, y = self.sample.columns
        residual, what = residuals_of(self.loss, y, mean), self.target
        centres, means = self._by_group(mean, residual)[1:]
        if self.loss == "logistic":
            sizes, variances = self._by_group(mean * (1 - mean))
            bounds, what = np.outer([-2, 2], np.sqrt(variances / sizes)), "probability"
            marks = [
                Mark("dots", centres, means, label="mean of a group", size=5),
                Mark("band", centres, bounds, label="expected by chance", opacity=0.12),
            ]
        else:
            marks = self._dots(mean, residual)
            marks += [Mark("line", centres, means, RED, "local mean", size=3)] * (mean.size >= 30)
        if self.loss == "huber" and self.threshold:
            marks.append(Mark("level", (), [-self.threshold, self.threshold], GREY, "Huber's threshold"))
        kind = "Pearson residual" if self.loss == "poisson" else "Actual − predicted"
        return Chart([*marks, Mark("level", (), [0], INK)], f"Predicted {what}", kind, key_above=True)

    def qq(self) -> Chart:
        from scipy.special import ndtri

        values = normal_scores(self.loss, *self.sample.columns)
        order = values.argsort()
        values, weights = values[order], self.sample.weights[order]
        normal = ndtri(np.clip((weights.cumsum() - weights / 2) / weights.sum(), 1e-16, 1 - 1e-16))
        # Evenly spread along the axis, so that the tails keep all their points.
        shown = np.unique(normal.searchsorted(np.linspace(normal[0], normal[-1], 400)))
        shown = shown if normal.size > 400 else np.arange(normal.size)
        plain, quartiles = LOSSES[self.loss].on_residuals, np.array([-0.6745, 0.6745])
        through = np.interp(quartiles, normal, values) if plain else quartiles
        marks = [
            Mark("dots", normal[shown], values[shown], opacity=0.6, size=4),
            Mark("rule", quartiles, through, INK, "normal residuals" if plain else "if the model is right"),
        ]
        return Chart(marks, "Normal quantile", "Residual" if plain else "Quantile residual")

    def roc(self) -> Chart:
        if self.loss != "logistic":
            raise InputError(f"A ROC curve needs two classes, and this fit's loss is {self.loss}.")
        (mean, y), weights = self.sample.columns, self.sample.weights
        if y.min() == y.max():
            raise InputError("A ROC curve needs rows of both classes.")
        place = np.unique(-mean, return_inverse=True)[1]
        false, true = (np.append(0, np.bincount(place, weights * own).cumsum()) for own in (1 - y, y))
        marks = [
            Mark("line", false / false[-1], true / true[-1], label="this model"),
            Mark("rule", [0, 1], [0, 1], INK, "guessing"),
        ]
        return Chart(marks, "False positive rate", "True positive rate")
