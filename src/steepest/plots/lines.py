"""The rows with the fitted line, at rest and as a descent moves it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy import ndarray

from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.errors import InputError
from steepest.plots import style
from steepest.plots.diagnostics import MOST_DOTS
from steepest.plots.film import Growing
from steepest.plots.fits import RAW, Fit, as_fit, last_step, some_rows
from steepest.plots.paths import check_film, draw_scene, save_film
from steepest.plots.scenes import position_of

_GRID = 300
_GHOSTS = 12


def line(
    fit: Any,
    data: Any,
    y: Any = None,
    *,
    feature: int | str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The rows as dots, and the fit's mean against one feature: by default, that with the largest effect.

    A pipeline or a formula that expands a single column is drawn as a curve. Otherwise the other features
    are held at their means and, under a loss of the residual, their effects are taken out of the dots.
    """
    final, expand = last_step(fit)
    own = with_one_predictor(final)
    raw = own.only_source if feature is None else None
    rows = some_rows(own, expand(data), y, options, MOST_DOTS, raw)
    if final is not fit and np.shape(data)[1:] == (1,) and feature is None:
        x, y = np.ravel(data), own.source.as_block(expand(data), y, None, None).y[:, 0]
        grid = np.linspace(x.min(), x.max(), _GRID)
        named = list(getattr(data, "columns", []))
        places = expand(type(data)({named[0]: grid}) if named else grid[:, None])
        curve = own.model.mean(Block(np.asarray(places, float), np.zeros((_GRID, 1))))[0]
        every = slice(None, None, 1 + x.size // MOST_DOTS)
        ax = _dots(ax, x[every], y[every], str(named[0]) if named else "x", "y")
    elif raw:
        order = rows.extras[RAW].argsort()
        grid, curve = rows.extras[RAW][order], own.model.mean(rows)[0][order]
        ax = _dots(ax, grid, rows.y[order, 0], raw, own.target)
    else:
        section = _Section.of(own, rows, feature)
        ax, grid, curve = section.dots(ax), section.grid, section.curve(own.parameters)
    ax.plot(grid, curve, color=style.RED, **style.LINE)
    return ax


def descent(
    fit: Any,
    data: Any,
    y: Any = None,
    *,
    feature: int | str | None = None,
    file: str | PathLike[str] | None = None,
    seconds: float = 6.0,
    axes: Sequence[Axes] | None = None,
    **options: Any,
) -> tuple[Axes, Axes]:
    """The line as descent moves it through the rows, beside its path. `file` is for a GIF of the two."""
    if file is not None:
        check_film(file, seconds)
    own = with_one_predictor(fit)
    section = _Section.of(own, some_rows(own, data, y, dict(options), MOST_DOTS), feature)
    if axes is None:
        from matplotlib import pyplot

        figure = (Figure if file else pyplot.figure)(figsize=(10.4, 4.8), layout="constrained")
        axes = list(figure.subplots(1, 2, width_ratios=(1.15, 1)))
    left, right = axes
    _, trails = draw_scene(fit, data, y, None, right, options)
    section.dots(left)
    path = np.asarray(own.history.path)
    low, high = left.get_ylim()
    start = np.clip(section.curve(path[0]), 2 * low - high, 2 * high - low)
    margin = 0.04 * (high - low)
    left.set_ylim(min(low, start.min() - margin), max(high, start.max() + margin))
    for ax, title in ((left, "Each guess is a line"), (right, "Each line is a point")):
        ax.set_title(title, loc="left", color=style.INK)
    moving: list[Growing] = [_Moving(left, path, section), *trails]
    if file is not None:
        save_film(left, moving, file, seconds)
    for part in moving:
        part.draw()
    return left, right


def with_one_predictor(given: Any) -> Fit:
    if (fit := as_fit(given)).model.family.predictors > 1:
        raise InputError("This picture is drawn for up to two classes. For more, see plots.loss.")
    return fit


def _dots(ax: Axes | None, x: ndarray, y: ndarray, across: str, up: str) -> Axes:
    """The rows fix the view, which a wild line may leave."""
    ax = style.axes(ax)
    few = x.size < 300
    ax.plot(x, y, color=style.GREY, ms=5 if few else 3, alpha=0.7 if few else 0.4, **style.DOTS)
    ax.margins(0.04, 0.1)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    style.label(ax, style.short(across), up)
    return ax


@dataclass(frozen=True)
class _Section:
    """Along one feature, with the others at their means."""

    fit: Fit
    rows: Block
    column: int
    x: ndarray
    centre: ndarray
    rest: float
    """The mean of what offsets and absorbed effects add."""

    @classmethod
    def of(cls, fit: Fit, rows: Block, feature: int | str | None) -> "_Section":
        if not fit.names:
            raise InputError("This fit has no feature to draw a line along.")
        own, coef = arithmetic(rows.with_columns(fit.fitted_columns)), fit.parameters[:-1]
        centre, squares = own.column_sums(np.zeros(coef.size + 1)) / rows.row_weights().sum()
        effects = coef * coef * (squares - centre * centre)
        column = int(effects.argmax()) if feature is None else position_of(feature, fit.names, "feature")
        rest = fit.model.linear_predictor(rows)[0] - own.times(coef) - fit.parameters[-1]
        return cls(fit, rows, column, own.times(np.eye(1, coef.size, column)[0]), centre, float(rest.mean()))

    @property
    def grid(self) -> ndarray:
        return np.linspace(self.x.min(), self.x.max(), _GRID)

    @np.errstate(all="ignore")
    def curve(self, parameters: ndarray, x: ndarray | None = None) -> ndarray:
        along = (self.grid if x is None else x) - self.centre[self.column]
        eta = parameters[-1] + parameters[:-1] @ self.centre + self.rest + parameters[self.column] * along
        return np.clip(self.fit.model.family.link.inverse(eta), -1e100, 1e100)

    def dots(self, ax: Axes | None) -> Axes:
        fit, y, up = self.fit, self.rows.y[:, 0], style.short(self.fit.target or "y")
        if len(fit.names) > 1:
            up += ", with the other features at their means"
            if fit.model.family.is_location:
                y = y - fit.model.mean(self.rows)[0] + self.curve(fit.parameters, self.x)
            else:
                up = up.replace(", with the", "; the line has the")
        return _dots(ax, self.x, y, fit.names[self.column], up)


@dataclass(frozen=True)
class _Moving:
    ax: Axes
    points: ndarray
    section: _Section

    def _ghosts(self) -> Iterator[int]:
        """Steps that are about evenly spaced along the way that the line moves."""
        curves = np.array([self.section.curve(point)[:: _GRID // 4] for point in self.points])
        height = np.ptp(self.ax.get_ylim())
        moves = np.minimum(np.abs(np.diff(curves, axis=0)).mean(axis=1), height)
        travelled = np.append(0, moves.cumsum())
        yield from np.unique(travelled.searchsorted(np.linspace(0, travelled[-1], _GHOSTS, endpoint=False)))

    def draw(self, steps: int | None = None) -> list[Artist]:
        """The line after so many steps, over fainter ones from before."""
        last = len(self.points) - 1 if steps is None else min(steps, len(self.points) - 1)
        ghosts, drawn = list(self._ghosts()), list[Artist]()
        looks = [(at, 0.15 + 0.35 * rank / len(ghosts), 1.0) for rank, at in enumerate(ghosts) if at < last]
        for at, alpha, width in [*looks, (last, 1.0, 2.4)]:
            curve = self.section.curve(self.points[at])
            drawn += self.ax.plot(self.section.grid, curve, color=style.BLUE, alpha=alpha, linewidth=width)
        return drawn
