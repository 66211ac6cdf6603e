"""Descents side by side, an arrow for every update."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy import ndarray

from steepest.core.update_rules import Update
from steepest.plots import style
from steepest.plots.drawing import Ground, Trail, frame, in_sight
from steepest.plots.heights import loss_surface
from steepest.plots.scenes import Pair, choose_pair, gains
from steepest.plots.updates import UPDATES, Course, Walk
from steepest.readers.names import counted

COLOURS = {"gd": style.BLUE, "minibatch": style.GREEN, "sgd": style.RED}
_WILD = ("diverges", "too large")


def side_by_side(
    figure: Figure,
    course: Course,
    names: list[str],
    rates: Sequence[float],
    parameters: Pair,
    entrants: Sequence[tuple[str, Update | None, float | None]] = (),
) -> list[Trail]:
    """A panel for each entrant: a solver, a rule and a rate.

    Without any, the three descents: in a row for each rate or, with none, at rates that suit each.
    """
    if entrants:
        flat, width = [course.of(*own) for own in entrants], 2 if len(entrants) == 4 else 3
        walks = [flat[begin : begin + width] for begin in range(0, len(flat), width)]
    else:
        walks = [course.at_rate(rate) for rate in rates] or [course.at_suitable_rates()]
    problem, size = course.problem, course.problem.size
    names = [*names, "intercept"][: size + problem.intercept]
    spread = problem.moments.deviations()
    calm = [walk.points for row in walks for walk in row if walk.verdict not in _WILD]
    pair = choose_pair(parameters, names, gains(calm, course.optimum, spread))
    unit, centre = (spread, problem.centre) if course.z_scores else (np.ones(size), np.zeros(size))

    def place(points: ndarray) -> ndarray:
        """In the coordinates in which the steps are taken."""
        return np.column_stack([points[:, :-1] * unit, points[:, -1] + points[:, :-1] @ centre])[:, pair]

    axes = np.zeros((size + 1, 2))
    axes[pair, [0, 1]] = 1
    axes[:-1] /= unit[:, None]
    axes[-1] -= centre @ axes[:-1]
    surface = loss_surface(iter([course.rows]), course.objective, problem.penalty, course.optimum, axes)
    optimum = place(course.optimum[None])
    view = frame(np.vstack([np.zeros((1, 2)), *map(place, calm)]), optimum)

    @cache
    def ground_at(zoom: int) -> Ground:
        wider = view.mean(axis=0) + zoom * (view - view.mean(axis=0))
        return Ground.of(lambda places: surface(places - optimum), wider, optimum)

    columns = len(walks[0]) + (has_losses := bool(entrants) or len(walks) > 1)
    figure.set_size_inches(3.5 * columns + 0.5, 3.9 * len(walks) + 0.7)
    figure.set_layout_engine("constrained", h_pad=0.1, w_pad=0.08)
    panels, trails = figure.subplots(len(walks), columns, squeeze=False), []
    x, y = (style.coefficient(names[at], at == size) for at in pair)
    palette = cycle(style.COLOURS)
    for row, own in zip(panels, walks, strict=True):
        ground = ground_at(3 if own[0].verdict in _WILD and not entrants else 1)
        colours = [next(palette) if entrants else COLOURS[walk.solver] for walk in own]
        for ax, walk, colour in zip(row, own, colours, strict=False):
            ground.draw(ax)
            _title(ax, walk, colour)
            style.label(ax, x if ax in panels[-1] else "", y if ax is row[0] else "")
            ax.tick_params(labelleft=ax is row[0])
            points = in_sight(place(walk.points), ground.view)
            trails.append(Trail(ax, points, colour, thin=len(points) > 120))
        for ax in row[len(own) : columns - has_losses]:
            ax.set_axis_off()
        if has_losses:
            _losses(row[-1], own, colours)
            style.label(row[-1], "Steps" if row[-1] in panels[-1] else "", "")
    figure.supxlabel(
        _caption(course, bool(rates) and not entrants, len(names) > 2), fontsize=9, color=style.GREY
    )
    return trails


def _title(ax: Axes, walk: Walk, colour: str) -> None:
    steps = counted(len(walk.points) - 1, "step")
    if walk.solver not in COLOURS:
        title, words = walk.solver, steps
    else:
        name = {"gd": "Batch", "minibatch": "Mini-batch", "sgd": "Stochastic"}[walk.solver]
        rows = {"gd": "all rows", "minibatch": f"{walk.batch_size} rows", "sgd": "1 row"}[walk.solver]
        title = f"{walk.update or name}: {rows} a step"
        words = f"rate {walk.rate:g}" + (f": {walk.verdict}" if walk.verdict else f", {steps}")
    ax.set_title(title, loc="left", pad=20, fontsize=12, weight="bold", color=colour)
    ax.text(0, 1.025, words, transform=ax.transAxes, fontsize=10, color=style.INK)


def _losses(ax: Axes, walks: list[Walk], colours: list[str]) -> None:
    style.axes(ax)
    for walk, colour in zip(walks[::-1], colours[::-1], strict=True):
        gaps = walk.gaps / (walk.gaps[0] or 1.0)
        ax.plot(np.clip(gaps, 1e-9, 1e9), color=colour, linewidth=1.5)
    ax.set(ylim=(1e-5, 1e3 if any(walk.verdict for walk in walks) else 10), box_aspect=1)
    style.log_scale(ax)
    ax.set_title("Loss above the optimum", loc="left", pad=20, fontsize=12, weight="bold", color=style.INK)
    ax.text(
        0, 1.025, "as a multiple of that at the start", transform=ax.transAxes, fontsize=10, color=style.INK
    )


def _caption(course: Course, given: bool, sliced: bool) -> str:
    rows = f"{len(course.rows):,} rows" + f" drawn from {course.drawn_from:,}" * (
        course.drawn_from > len(course.rows)
    )
    steps, units = f"{UPDATES} steps" if given else "Steps", "as z-scores" if course.z_scores else "unscaled"
    goal = "the optimum (★)" if course.has_optimum else "the best fit found (★; there may be no optimum)"
    words = f"{steps} from zero (○) towards {goal}, on {rows}, {units}."
    return words + " Contours hold the rest at their optimum." * sliced
