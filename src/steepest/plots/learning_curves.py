"""The loss on the rows of a fit and on rows that it has not seen."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy import ndarray

from steepest.core import options as checks
from steepest.core.settings import Settings
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.design.outcomes import less_offset
from steepest.errors import InputError
from steepest.fitting import fit as solve
from steepest.model.fitted import Fitted
from steepest.plots import style
from steepest.plots.fits import Fit, last_step, no_descent, some_rows
from steepest.plots.lines import with_one_predictor

_ROWS = 100_000
_SIZES, _POINTS = 20, 400
_REFITTED_ROWS = 2000
"""Small samples are drawn again and again, until they have this many rows in all, as each is noisy."""


def learning(
    fit: Any,
    data: Any,
    y: Any = None,
    *,
    held_out: Any,
    against: str = "rows",
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The mean loss, without the penalty, on the training rows and on `held_out`: (X, y), or a table.

    Against "rows", the model is fitted anew to more and more of them. Against "passes", it is the descent's.
    """
    checks.one_of("against", against, ("rows", "passes"))
    final, expand = last_step(fit)
    own = with_one_predictor(final)
    if not (own.is_table or (isinstance(held_out, tuple | list) and len(held_out) == 2)):
        raise InputError("held_out must be a pair, such as held_out=(X_test, y_test).")
    if own.model.effects:
        raise InputError("Learning curves cannot be drawn for a fit with absorbed effects.")
    unseen = (held_out, None, dict(options)) if own.is_table else (expand(held_out[0]), held_out[1], {})
    parts = [
        less_offset(
            some_rows(own, X, target, extra, _ROWS).with_columns(own.fitted_columns), own.model.family
        )
        for X, target, extra in ((expand(data), y, options), unseen)
    ]
    x, losses = _by_rows(own, *parts) if against == "rows" else _by_passes(own, *parts)
    ax, entries = style.axes(ax), []
    for name, curve, colour in zip(("training", "held out"), losses.T, (style.BLUE, style.RED), strict=True):
        (drawn,) = ax.plot(x, curve, color=colour, marker="o" * (x.size <= 40), ms=4, **style.LINE)
        entries.append((drawn, name))
    if against == "rows":  # Too few rows fit themselves exactly, and others as badly as can be.
        ax.set_ylim(0, 2.5 * float(losses[-1].max()) or 1.0)
    else:
        style.log_scale(ax)
    style.label(ax, "Training rows" if against == "rows" else "Passes over the data", "Loss")
    style.legend(ax, entries, loc="best")
    return ax


@np.errstate(all="ignore")
def _loss(model: Fitted, parameters: ndarray, rows: Block) -> float:
    eta = replace(model, coef=parameters[None, :-1], intercept=parameters[-1:]).linear_predictor(rows)
    return float(np.average(model.family.terms(rows.y[:, 0], eta[0]).value, weights=rows.weights))


def _by_passes(fit: Fit, seen: Block, unseen: Block) -> tuple[ndarray, ndarray]:
    if (path := fit.history.path) is None:
        raise no_descent(fit.solver, fit)
    passes = np.arange(len(path)) if fit.history.passes is None else fit.history.passes
    chosen = np.unique(np.linspace(0, len(path) - 1, _POINTS).round().astype(int))
    return passes[chosen], np.array(
        [[_loss(fit.model, x, rows) for rows in (seen, unseen)] for x in path[chosen]]
    )


def _by_rows(fit: Fit, seen: Block, unseen: Block) -> tuple[ndarray, ndarray]:
    """The median over several samples of each size."""
    random, model, found = np.random.default_rng(0), fit.model, []

    def losses(size: int) -> list[float]:
        rows = seen.take(np.sort(random.permutation(len(seen))[:size]))
        with warnings.catch_warnings(action="ignore"):
            result = solve(Arrays(rows), model.objective, Settings())
        return [_loss(model, np.append(result.coef, result.intercept), own) for own in (rows, unseen)]

    sizes = np.unique(np.linspace(0, len(seen), _SIZES + 1)[1:].round().clip(min(2, len(seen))).astype(int))
    for size in sizes:
        repeats = 1 if size == len(seen) else min(max(_REFITTED_ROWS // size, 1), 25)
        found.append(np.median([losses(size) for _ in range(repeats)], axis=0))
    return sizes, np.array(found)
