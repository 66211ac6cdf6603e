"""The path of a descent over the contours of what it descends."""

from itertools import cycle
from os import PathLike
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from steepest.core import options as checks
from steepest.errors import InputError
from steepest.optimize import Outcome
from steepest.plots import style
from steepest.plots.drawing import Trail
from steepest.plots.film import write_gif
from steepest.plots.fits import Fit, labelled, no_descent
from steepest.plots.scenes import Pair, of_function, of_model


def path(
    fits: Any, data: Any, y: Any = None, *, parameters: Pair = None, ax: Axes | None = None, **options: Any
) -> Axes:
    """An arrow for each step, over contours on which all other parameters are held at their optimum.

    `fits` is one fit, a list, or a dict from label to fit. `parameters` are two names or positions from 0,
    or "intercept"; by default, the two that gain most. A function of one variable is drawn as a curve.
    """
    ax, trails = _scene(fits, data, y, parameters, ax, options)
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
    from steepest.readers.output import atomic, check_destination

    checks.number("seconds", seconds, strict=True)
    if not str(file).lower().endswith(".gif"):
        raise InputError(f"An animation is written as a GIF, so its name must end in .gif; got {file}.")
    check_destination(file, ())
    ax = ax or Figure((5.6, 5.2), layout="constrained").subplots()
    ax, trails = _scene(fits, data, y, parameters, ax, options)
    figure = ax.figure.figure
    with atomic(file) as stream:
        write_gif(figure, trails, stream, seconds)
    for trail in trails:
        trail.draw()
    return ax


def _scene(
    fits: Any, data: Any, y: Any, parameters: Pair, ax: Axes | None, options: dict[str, Any]
) -> tuple[Axes, list[Trail]]:
    named = labelled(fits)
    for name, fit in named:
        if fit.history.path is None:
            if isinstance(fit, Fit) and not len(fit.history):
                raise no_descent(name, fit)
            raise InputError(f"The fit {name!r} has no path, which is kept for up to 100 parameters.")
    found: list[Any] = [fit for _, fit in named]
    if len({fit.history.path.shape[1] for fit in found}) > 1:
        raise InputError("Fits that share a picture need the same parameters.")
    if isinstance(found[0], Outcome):
        ax, groups = of_function(found, data, parameters, ax, **options)
    else:
        ax, groups = of_model(found, data, y, parameters, ax, options)
    colours = list(zip(named, groups, cycle(style.COLOURS)))
    keys = [(Line2D([], [], color=colour, lw=2), style.short(name)) for (name, _), _, colour in colours]
    style.legend(ax, keys if len(named) > 1 else [], loc="best")
    return ax, [
        Trail(ax, own, colour, len(group) > 1 or len(own) > 200)
        for _, group, colour in colours
        for own in group
    ]
