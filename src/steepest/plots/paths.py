"""The path of a descent over the contours of what it descends."""

from collections.abc import Sequence
from itertools import cycle
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy import ndarray

from steepest.core import options as checks
from steepest.core.history import PATH_SIZE
from steepest.errors import InputError
from steepest.optimize import Outcome
from steepest.plots import style
from steepest.plots.drawing import Ground, Trail
from steepest.plots.film import Growing, write_gif
from steepest.plots.fits import Fit, labelled, no_descent
from steepest.plots.scenes import Pair, Scene, of_function, of_model


def path(
    fits: Any, data: Any, y: Any = None, *, parameters: Pair = None, ax: Axes | None = None, **options: Any
) -> Axes:
    """An arrow for each step, over contours on which all other parameters are held at their optimum.

    `fits` is one fit, a list, or a dict from label to fit. `parameters` are two names or positions from 0,
    or "intercept"; by default, the two that gain most. A function of one variable is drawn as a curve.
    """
    ax, trails = draw_scene(fits, data, y, parameters, ax, options)
    for trail in trails:
        trail.draw()
    return ax


def animate(
    fits: Any,
    data: Any,
    y: Any = None,
    *,
    file: str | PathLike[str],
    parameters: Pair = None,
    seconds: float = 6.0,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """`path`, step by step, written to `file` as a GIF that lasts about this many seconds."""
    check_film(file, seconds)
    ax = ax or Figure((5.6, 5.2), layout="constrained").subplots()
    ax, trails = draw_scene(fits, data, y, parameters, ax, options)
    save_film(ax, trails, file, seconds)
    for trail in trails:
        trail.draw()
    return ax


def check_film(file: str | PathLike[str], seconds: float) -> None:
    from steepest.readers.output import check_destination

    checks.number("seconds", seconds, strict=True)
    if not str(file).lower().endswith(".gif"):
        raise InputError(f"An animation is written as a GIF, so its name must end in .gif; got {file}.")
    check_destination(file, ())


def save_film(ax: Axes, parts: Sequence[Growing], file: str | PathLike[str], seconds: float) -> None:
    from steepest.readers.output import atomic

    with atomic(file) as stream:
        write_gif(ax.figure.figure, parts, stream, seconds)


@np.errstate(all="ignore")
def surface(
    fits: Any, data: Any, y: Any = None, *, parameters: Pair = None, ax: Any = None, **options: Any
) -> Any:
    """`path` in three dimensions, with the loss as the height. `ax` needs `projection="3d"`."""
    names, scene = _scene(fits, data, y, parameters, options)
    if len(scene.labels) < 3:
        raise InputError("A surface needs two variables. For one, plots.path draws the curve.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(6.8, 5.6), layout="constrained").add_subplot(projection="3d")
    if ax.name != "3d":
        raise InputError('A surface needs axes in three dimensions: make them with projection="3d".')

    def height(places: ndarray) -> ndarray:
        return scene.sign * scene.surface(places)

    ax.computed_zorder = False  # Matplotlib would hide a whole path behind the surface that it lies on.
    Ground.of(height, scene.view, scene.optima).raise_in(ax)
    for group, colour in zip(scene.groups, cycle(style.COLOURS)):
        for points in group:
            points = points[((scene.view[0] <= points) & (points <= scene.view[1])).all(axis=1).cumprod() > 0]
            heights, marker = height(points), "o" * (len(points) <= 200)
            ax.plot(*points.T, heights, color=colour, linewidth=1.3, marker=marker, ms=2.8, zorder=3)
            ax.plot(*points[:1].T, heights[:1], "o", color="white", mec=style.INK, ms=5.5, zorder=4)
    ax.plot(*scene.optima.T, height(scene.optima), **style.STAR)
    style.in_depth(ax, *scene.labels)
    _key(ax, names)
    return ax


def _scene(
    fits: Any, data: Any, y: Any, parameters: Pair, options: dict[str, Any]
) -> tuple[list[str], Scene]:
    named = labelled(fits)
    for name, fit in named:
        if fit.history.path is None:
            if isinstance(fit, Fit):
                raise no_descent(name, fit)
            raise InputError(f"The fit {name!r} has no path, which is kept for up to {PATH_SIZE} parameters.")
    found: list[Any] = [fit for _, fit in named]
    if len({fit.history.path.shape[1] for fit in found}) > 1:
        raise InputError("Fits that share a picture need the same parameters.")
    if isinstance(found[0], Outcome):
        return [name for name, _ in named], of_function(found, data, parameters, **options)
    return [name for name, _ in named], of_model(found, data, y, parameters, options)


def _key(ax: Axes, names: list[str]) -> None:
    colours = zip(names, cycle(style.COLOURS))
    keys = [(Line2D([], [], color=colour, lw=2), style.short(name)) for name, colour in colours]
    style.legend(ax, keys if len(names) > 1 else [], loc="upper left" if ax.name == "3d" else "best")


@np.errstate(all="ignore")
def draw_scene(
    fits: Any, data: Any, y: Any, parameters: Pair, ax: Axes | None, options: dict[str, Any]
) -> tuple[Axes, list[Trail]]:
    """The ground, and the trails that are still to be drawn on it."""
    names, scene = _scene(fits, data, y, parameters, options)

    def placed(points: ndarray) -> ndarray:
        return (
            points if points.shape[1] > 1 else np.column_stack([points, scene.sign * scene.surface(points)])
        )

    if len(scene.labels) > 2:
        ax = Ground.of(scene.surface, scene.view, scene.optima).draw(ax)
    else:
        ax = style.axes(ax)
        ax.plot(*placed(np.linspace(scene.view[0], scene.view[1], 300)).T, color=style.GREY, linewidth=1.5)
        ax.plot(*placed(scene.optima).T, **style.STAR)
    style.label(ax, *scene.labels[:2])
    _key(ax, names)
    return ax, [
        Trail(ax, placed(own), colour, len(group) > 1 or len(own) > 200)
        for group, colour in zip(scene.groups, cycle(style.COLOURS))
        for own in group
    ]
