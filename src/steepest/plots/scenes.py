"""The ground under a path, for a function or for a linear model, and the path in its two coordinates."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy import ndarray

from steepest.core import options as checks
from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Shape
from steepest.errors import InputError
from steepest.optimize import Outcome
from steepest.optimize.function import Function
from steepest.plots import style
from steepest.plots.drawing import Ground, frame
from steepest.plots.fits import Fit
from steepest.plots.surface import loss_surface

Pair = Sequence[int | str] | None


def choose_pair(parameters: Pair, names: list[str], importance: ndarray) -> list[int]:
    """The positions of the two parameters asked for, or else of the two most important."""
    if len(names) < 2:
        raise InputError("Contours need two parameters, and this fit has one.")
    if parameters is None:
        return sorted(np.argsort(-importance, kind="stable")[:2].tolist())
    pair = []
    for key in [parameters] if isinstance(parameters, str | int) else parameters:
        if isinstance(key, int | np.integer) and 0 <= key < len(names):
            pair.append(int(key))
        else:
            checks.one_of("A parameter", key, names if key in names or len(names) < 30 else names[:30])
            pair.append(names.index(str(key)))
    if len(set(pair)) != 2 or len(pair) != 2:
        raise InputError(f"parameters must name two different parameters; got {parameters!r}.")
    return pair


def gains(paths: list[ndarray], optimum: ndarray, spread: ndarray) -> ndarray:
    """How far each coefficient came towards its optimum, in z-scores. The intercept ranks last."""
    closed = [np.abs(path[0] - optimum) - np.abs(path[-1] - optimum) for path in paths]
    gain = np.max([np.zeros(optimum.size), *closed], axis=0) + 1e-9 * np.abs(optimum)
    return np.append(gain[:-1] * spread, -1)


def of_function(
    found: list[Outcome], f: Any, parameters: Pair, ax: Axes | None, args: tuple = ()
) -> tuple[Axes, list[list[ndarray]]]:
    sign = -1.0 if found[0].maximized else 1.0
    best = min(found, key=lambda outcome: (not outcome.success, sign * outcome.fun))
    function, anchor = Function(f, None, np.shape(best.x), args, sign), np.ravel(best.x)
    function.value(anchor)
    function.forgiving = True
    runs = [[run for run in outcome.runs or [outcome] if run.status != "diverged"] for outcome in found]
    groups = [[np.asarray(run.path) for run in own] for own in runs]
    optima = np.array([np.ravel(own.x) for outcome in found for own in outcome.optima]).reshape(
        -1, anchor.size
    )
    if anchor.size == 1:
        return _on_a_curve(function, groups, optima, ax)
    points = np.vstack([own for group in groups for own in group])
    names = [f"x[{at}]" for at in range(anchor.size)]
    pair = choose_pair(parameters, names, np.ptp(points, axis=0))

    def surface(places: ndarray) -> ndarray:
        full = np.tile(anchor, (len(places), 1))
        full[:, pair] = places
        return np.array([function.value(x) for x in full])

    ax = Ground.of(surface, frame(points[:, pair], optima[:, pair]), optima[:, pair]).draw(ax)
    style.label(ax, *(names[at] for at in pair))
    return ax, [[own[:, pair] for own in group] for group in groups]


@np.errstate(all="ignore")
def _on_a_curve(
    function: Function, groups: list[list[ndarray]], optima: ndarray, ax: Axes | None
) -> tuple[Axes, list[list[ndarray]]]:
    def lifted(xs: ndarray) -> ndarray:
        return np.column_stack([xs, [function.sign * function.value(x) for x in xs]])

    points = np.vstack([own for group in groups for own in group])
    view, ax = frame(np.tile(points, 2), np.tile(optima, 2))[:, :1], style.axes(ax)
    ax.plot(*lifted(np.linspace(view[0], view[1], 300)).T, color=style.GREY, linewidth=1.5)
    ax.plot(*lifted(optima).T, **style.STAR)
    style.label(ax, "x", "f(x)")
    return ax, [[lifted(own) for own in group] for group in groups]


def of_model(
    fits: list[Fit], data: Any, y: Any, parameters: Pair, ax: Axes | None, options: dict[str, Any]
) -> tuple[Axes, list[list[ndarray]]]:
    from steepest.data.spill import Spill
    from steepest.data.streamed import BLOCK_BYTES, Streamed
    from steepest.data.variances import survey
    from steepest.design.outcomes import less_offset
    from steepest.fitting import fit as solve

    fit, paths, cleanup = fits[0], [np.asarray(own.history.path) for own in fits], ExitStack()
    objective, size = fit.model.objective, len(fit.names)

    def keep(blocks: Iterator[Block]) -> tuple[Shape, Spill]:
        spill = cleanup.enter_context(closing(Spill()))
        for block in blocks:
            spill.append(less_offset(block.with_columns(fit.fitted_columns), objective.family))
        if not spill.rows:
            raise InputError("There are no rows to draw.")
        dense = block.dense.shape[1]
        return Shape(spill.rows, dense, size - dense, spill.entries), spill

    with cleanup, fit.reading(data, y, options) as read:
        shape, spill = read(keep)
        rows = Streamed(shape, spill)
        best, moments = solve(rows, objective, Settings()), survey(rows)
        anchor = np.append(best.coef[0], best.intercept[0])
        names = [*fit.names, "intercept"][: size + objective.intercept]
        pair = choose_pair(parameters, names, gains(paths, anchor, moments.deviations()))
        blocks = (spill.read([span]) for span in spill.spans(BLOCK_BYTES))
        axes = np.zeros((anchor.size, 2))
        axes[pair, [0, 1]] = 1
        if size not in pair:  # The intercept follows, so that the mean prediction stays put.
            axes[-1] = -moments.centre(objective.intercept)[pair]
        surface = loss_surface(blocks, objective, objective.penalty(moments), anchor, axes)
    groups, optimum = [[own[:, pair]] for own in paths], anchor[None, pair]
    view = frame(np.vstack([group[0] for group in groups]), optimum)
    ax = Ground.of(lambda places: surface(places - optimum), view, optimum).draw(ax)
    style.label(ax, *(style.coefficient(names[at], at == size) for at in pair))
    return ax, groups
