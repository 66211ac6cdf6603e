"""The ground under a path, for a function or for a linear model, and the path in its two coordinates."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core import options as checks
from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Shape
from steepest.errors import InputError
from steepest.optimize import Outcome
from steepest.optimize.function import Function
from steepest.plots import style
from steepest.plots.drawing import frame, in_sight
from steepest.plots.fits import Fit
from steepest.plots.heights import Surface, loss_surface

Pair = Sequence[int | str] | None


class Scene(NamedTuple):
    surface: Surface
    """What is descended. For a function of one variable, which has no contours, it takes points × 1."""
    groups: list[list[ndarray]]
    """Each fit's paths."""
    optima: ndarray
    view: ndarray
    labels: tuple[str, ...]
    sign: float = 1.0
    """−1 if the user's function is the surface upside down."""


def position_of(key: int | str, names: list[str], what: str) -> int:
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    checks.one_of(what, key, names if key in names or len(names) < 30 else names[:30])
    return names.index(str(key))


def choose_pair(parameters: Pair, names: list[str], importance: ndarray) -> list[int]:
    """The positions of the two parameters asked for, or else of the two most important."""
    if len(names) < 2:
        raise InputError("Contours need two parameters, and this fit has one.")
    if parameters is None:
        return sorted(np.argsort(-importance, kind="stable")[:2].tolist())
    keys = [parameters] if isinstance(parameters, str | int) else parameters
    pair = [position_of(key, names, "A parameter") for key in keys]
    if len(set(pair)) != 2 or len(pair) != 2:
        raise InputError(f"parameters must name two different parameters; got {parameters!r}.")
    return pair


def gains(paths: list[ndarray], optimum: ndarray, spread: ndarray) -> ndarray:
    """How far each coefficient came towards its optimum, in z-scores. The intercept ranks last."""
    closed = [np.abs(path[0] - optimum) - np.abs(path[-1] - optimum) for path in paths]
    gain = np.max([np.zeros(optimum.size), *closed], axis=0) + 1e-9 * np.abs(optimum)
    return np.append(gain[:-1] * spread, -1)


def of_function(found: list[Outcome], f: Any, parameters: Pair, args: tuple = ()) -> Scene:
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
    points = np.vstack([own for group in groups for own in group])
    names = [f"x[{at}]" for at in range(anchor.size)] if anchor.size > 1 else ["x"]
    pair = choose_pair(parameters, names, np.ptp(points, axis=0)) if anchor.size > 1 else [0]

    def surface(places: ndarray) -> ndarray:
        full = np.tile(anchor, (len(places), 1))
        full[:, pair] = places
        return np.array([function.value(x) for x in full])

    groups, view = (
        [[own[:, pair] for own in group] for group in groups],
        frame(points[:, pair], optima[:, pair]),
    )
    return Scene(surface, groups, optima[:, pair], view, (*(names[at] for at in pair), "f(x)"), sign)


def of_model(fits: list[Fit], data: Any, y: Any, parameters: Pair, options: dict[str, Any]) -> Scene:
    from steepest.data.spill import Spill
    from steepest.data.streamed import BLOCK_BYTES, Streamed
    from steepest.data.variances import survey
    from steepest.design.outcomes import less_offset
    from steepest.fitting import fit as solve

    fit, paths, cleanup = fits[0], [np.asarray(own.history.path) for own in fits], ExitStack()
    objective, size = fit.model.objective, len(fit.names)
    if objective.family.predictors > 1:
        raise InputError("A descent's path is drawn for up to two classes. For more, see plots.loss.")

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
        objective = objective.settled(best.alpha, best.parameter)
        anchor = np.append(best.coef[0], best.intercept[0])
        names = [*fit.names, "intercept"][: size + objective.intercept]
        pair = choose_pair(
            parameters, names, gains([np.nan_to_num(own) for own in paths], anchor, moments.deviations())
        )
        blocks = (spill.read([span]) for span in spill.spans(BLOCK_BYTES))
        axes = np.zeros((anchor.size, 2))
        axes[pair, [0, 1]] = 1
        if size not in pair:  # The intercept follows, so that the mean prediction stays put.
            axes[-1] = -moments.centre(objective.intercept)[pair]
        surface = loss_surface(blocks, objective, objective.penalty(moments), anchor, axes)
    optimum = anchor[None, pair]
    view = frame(np.vstack([_before_it_runs_away(own[:, pair], optimum) for own in paths]), optimum)
    groups = [[in_sight(own[:, pair], view)] for own in paths]
    labels = (*(style.coefficient(names[at], at == size) for at in pair), "Loss")
    return Scene(lambda places: surface(places - optimum), groups, optimum, view, labels)


@np.errstate(all="ignore")
def _before_it_runs_away(points: ndarray, optimum: ndarray) -> ndarray:
    """All of a path that ends nearer than it began; else enough to see its swings grow."""
    distances = np.linalg.norm(points - optimum, axis=1)
    if distances[-1] <= distances[0] or not distances[0]:
        return points[np.isfinite(distances)]
    return points[: int(np.argmin(np.append(distances <= 4 * distances[0], False)))]
