"""Contours, and trails of arrows over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from numpy import ndarray

from steepest.plots import style
from steepest.plots.heights import Surface

_GRID = 90
_LEVELS = 12
_GROUND = LinearSegmentedColormap.from_list("ground", ["#fffdf2", "#e6eff0", "#bdd1e4"])
_RELIEF = LinearSegmentedColormap.from_list("relief", ["#fffbe6", "#cfe0ea", "#7fa3c7"])


def frame(points: ndarray, optima: ndarray) -> ndarray:
    """The lowest and highest corner of a view of these points, with room to see the ground round the optima.

    Where the two ranges are alike they are made equal, so that steps cross the contours at right angles.
    """
    points = np.vstack([points, optima])
    span = np.ptp(points, axis=0)
    span = np.where(span > 0, span, span.max() or np.abs(points).max() or 1.0)
    room = 0.3 if len(optima) == 1 else 0.1
    points = np.vstack([points, optima - room * span, optima + room * span])
    middle, span = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0)
    span = span if span.max() > 4 * span.min() else np.full(span.size, span.max())
    return middle + np.outer([-0.56, 0.56], span)


def in_sight(points: ndarray, view: ndarray) -> ndarray:
    """Up to the first point that is far out of the picture, which is brought nearer along its step."""
    reach = (np.abs(points - view.mean(axis=0)) / np.ptp(view, axis=0)).max(axis=1)
    for at in np.flatnonzero(~(reach <= 3))[:1]:
        last = points[at - 1] + (points[at] - points[at - 1]) * min(1, 10 / reach[at])
        return np.vstack([points[:at], last]) if np.isfinite(last).all() else points[:at]
    return points


@dataclass(frozen=True)
class Ground:
    view: ndarray
    heights: ndarray
    optima: ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, surface: Surface, view: ndarray, optima: ndarray) -> "Ground":
        grid = np.stack(np.meshgrid(*np.linspace(view[0], view[1], _GRID).T), axis=-1)
        return cls(view, surface(grid.reshape(-1, 2)).reshape(_GRID, _GRID), optima)

    def raise_in(self, ax: Any) -> None:
        """As a landscape, with the contours on it."""
        heights = np.where(np.isfinite(self.heights), self.heights, np.nan)
        low, high = np.nanmin(heights), np.nanmax(heights)
        x, y = np.meshgrid(*np.linspace(self.view[0], self.view[1], _GRID).T)
        levels = np.unique(np.nanquantile(heights, np.linspace(0, 1, _LEVELS + 1)[1:-1] ** 2))
        looks = {"cmap": _RELIEF, "norm": PowerNorm(0.5, low, high), "linewidth": 0, "antialiased": False}
        ax.plot_surface(x, y, heights, rcount=_GRID, ccount=_GRID, zorder=1, **looks)
        ax.contour(x, y, heights, levels, colors="#6f8aa5", linewidths=0.6, linestyles="solid", zorder=2)
        ax.set(xlim=self.view[:, 0], ylim=self.view[:, 1], zlim=(low, high))

    def draw(self, ax: Axes | None) -> Axes:
        ax, heights = style.axes(ax, (5.6, 5.2), grid=False), np.ma.masked_invalid(self.heights)
        # Levels that enclose areas growing as squares are evenly spaced rings, however steep the function.
        shares = np.linspace(0, 1, _LEVELS + 1) ** 2
        levels = np.unique(np.quantile(heights.compressed(), shares)) if heights.count() else np.empty(0)
        if levels.size > 2:
            where = (*np.linspace(self.view[0], self.view[1], _GRID).T, heights)
            ax.contourf(*where, levels, colors=_GROUND(np.linspace(0, 1, levels.size - 1)))
            ax.contour(*where, levels[1:-1], colors="#9db1c3", linewidths=0.6, linestyles="solid")
        ax.plot(*self.optima.T, **style.STAR)
        ax.set(xlim=self.view[:, 0], ylim=self.view[:, 1])
        ax.set_box_aspect(1)
        return ax


@dataclass(frozen=True)
class Trail:
    ax: Axes
    points: ndarray
    colour: Any
    thin: bool = False

    def draw(self, steps: int | None = None) -> list[Artist]:
        """The start and an arrow for each step, or for the first few."""
        points = self.points[: None if steps is None else steps + 1]
        width = 0.004 if self.thin else 0.006
        drawn: list[Artist] = [
            *self.ax.plot(*points.T, color=self.colour, linewidth=0.8 if self.thin else 1.1, zorder=3),
            *self.ax.plot(*points[0], "o", color="white", mec=style.INK, ms=5.5, zorder=4),
        ]
        if len(points) > 1:
            arrows = self.ax.quiver(
                *points[:-1].T,
                *np.diff(points, axis=0).T,
                color=self.colour,
                angles="xy",
                scale_units="xy",
                scale=1,
                width=width,
                zorder=3,
                headwidth=4,
                headlength=5,
                headaxislength=4.5,
                minlength=0,
                minshaft=1.2,
            )
            drawn.append(arrows)
        return drawn
