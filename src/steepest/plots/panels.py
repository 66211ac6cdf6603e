"""The three descents side by side, an arrow for every update."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy import ndarray

from steepest.plots import style
from steepest.plots.drawing import Ground, Trail, frame
from steepest.plots.scenes import Pair, choose_pair, gains
from steepest.plots.surface import loss_surface
from steepest.plots.updates import UPDATES, Course, Walk

COLOURS = {"gd": style.BLUE, "minibatch": style.GREEN, "sgd": style.RED}
_WILD = ("diverges", "too large")


def side_by_side(
    figure: Figure, course: Course, names: list[str], rates: Sequence[float], parameters: Pair
) -> list[Trail]:
    """A row of panels for each rate or, with none, one row at rates that suit each descent."""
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

    columns = 3 + (len(walks) > 1)
    figure.set_size_inches(3.5 * columns + 0.5, 3.9 * len(walks) + 0.7)
    figure.set_layout_engine("constrained", h_pad=0.1, w_pad=0.08)
    panels, trails = figure.subplots(len(walks), columns, squeeze=False), []
    x, y = (style.coefficient(names[at], at == size) for at in pair)
    for row, own in zip(panels, walks, strict=True):
        ground = ground_at(3 if own[0].verdict in _WILD else 1)
        for ax, walk in zip(row, own, strict=False):
            ground.draw(ax)
            _title(ax, walk, bool(rates))
            style.label(ax, x if ax in panels[-1] else "", y if ax is row[0] else "")
            ax.tick_params(labelleft=ax is row[0])
            points = _in_sight(place(walk.points), ground.view)
            trails.append(Trail(ax, points, COLOURS[walk.solver], thin=len(points) > 120))
        if columns > 3:
            _losses(row[3], own)
            style.label(row[3], "Steps" if row[3] in panels[-1] else "", "")
    figure.supxlabel(_caption(course, bool(rates), len(names) > 2), fontsize=9, color=style.GREY)
    return trails


def _in_sight(points: ndarray, view: ndarray) -> ndarray:
    """Up to the first point that is far out of the picture, which is brought nearer along its step."""
    reach = (np.abs(points - view.mean(axis=0)) / np.ptp(view, axis=0)).max(axis=1)
    for at in np.flatnonzero(reach > 3)[:1]:
        last = points[at - 1] + (points[at] - points[at - 1]) * min(1, 10 / reach[at])
        return np.vstack([points[:at], last])
    return points


def _title(ax: Axes, walk: Walk, judged: bool) -> None:
    name = {"gd": "Batch", "minibatch": "Mini-batch", "sgd": "Stochastic"}[walk.solver]
    rows = {"gd": "all rows", "minibatch": f"{walk.batch_size} rows", "sgd": "1 row"}[walk.solver]
    ax.set_title(
        f"{name}: {rows} a step", loc="left", pad=20, fontsize=12, weight="bold", color=COLOURS[walk.solver]
    )
    words = (
        f"rate {walk.rate:g}: {walk.verdict}"
        if judged
        else f"rate {walk.rate:g}, {len(walk.points) - 1:,} steps"
    )
    ax.text(0, 1.025, words, transform=ax.transAxes, fontsize=10, color=style.INK)


def _losses(ax: Axes, walks: list[Walk]) -> None:
    style.axes(ax)
    for walk in reversed(walks):
        gaps = walk.gaps / (walk.gaps[0] or 1.0)
        ax.plot(np.clip(gaps, 1e-9, 1e9), color=COLOURS[walk.solver], linewidth=1.5)
    ax.set(ylim=(1e-5, 1e3), box_aspect=1)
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
