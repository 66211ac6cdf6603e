"""`minimize` and `maximize`: check the request, descend from each start, and gather the optima."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import options
from steepest.core.history import Progress
from steepest.core.schedules import Rate
from steepest.core.update_rules import Update, rule_of
from steepest.errors import DivergenceError, InputError
from steepest.optimize.function import Function, as_point
from steepest.optimize.outcome import Outcome
from steepest.optimize.probes import same_basin
from steepest.optimize.rules import METHODS
from steepest.optimize.run import TOLERANCE, Plan, Run
from steepest.solvers.driver import Point

_DOC = """Find a local {0} of f by gradient {1}.

    f(x, *args) returns a number, and grad(x, *args) its gradient; without `grad`, finite differences
    stand in. x has the shape of `x0`.

    `method` is "lbfgs", "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", or a rule with its
    constants, such as `Adam(beta2=0.99)`; "auto" is L-BFGS or, given a learning rate, "gd".
    A `learning_rate` (a number or a schedule) is obeyed to the letter. `starts` is a list of points, or a
    count to draw in `box`: one (low, high), or one for each variable. `x0`, if given, is the first start.
    It stops when no part of the gradient exceeds `tol`; with None, a given rate takes all `max_iter` steps.

    Read `success` and `message` on the result. Raises `DivergenceError` if a given rate diverges.
    """


def _optimizer(name: str, sign: float, doc: str) -> Callable[..., Outcome]:
    def optimize(
        f: Callable,
        x0: Any = None,
        grad: Callable | None = None,
        method: Update | str = "auto",
        starts: Any = 1,
        *,
        box: Any = None,
        learning_rate: Rate | str = "auto",
        momentum: float = 0.9,
        max_iter: int = 10_000,
        tol: float | None = TOLERANCE,
        args: tuple = (),
        callback: Callable[[Progress], object] | None = None,
        seed: int = 0,
    ) -> Outcome:
        plan = _plan(method, learning_rate, momentum, max_iter, tol, callback)
        points = _starts(x0, starts, box, options.count("seed", seed, 0))
        with np.errstate(all="ignore"):
            functions = [Function(f, grad, point.shape, args, sign) for point in points]
            ends = [Run(own, x.ravel(), plan).finish() for own, x in zip(functions, points, strict=True)]
            return _gather(functions[0], ends)

    optimize.__name__ = optimize.__qualname__ = name
    optimize.__doc__ = doc
    return optimize


minimize = _optimizer("minimize", 1.0, _DOC.format("minimum", "descent"))
maximize = _optimizer("maximize", -1.0, _DOC.format("maximum", "ascent"))


def _plan(method: Any, rate: Any, momentum: float, max_iter: int, tol: float | None, callback: Any) -> Plan:
    named = isinstance(method, str) and ":" not in method
    if named:
        options.one_of("method", method, METHODS)
    if rate is None or (isinstance(rate, str) and rate == "auto"):
        rate = None
    elif method == "lbfgs":
        raise InputError("The method 'lbfgs' takes no learning rate: choose 'gd', 'momentum' or 'adam'.")
    elif not callable(rate):
        options.number("learning_rate", rate, strict=True, or_else="'auto', a schedule or ")
    if momentum != 0:
        options.number("momentum", momentum, 0, 1, strict=True, or_else="0 or ")
    if tol is not None:
        options.number("tol", tol, or_else="None or ")
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be None or a function; got {callback!r}.")
    if method == "auto":
        method = "lbfgs" if rate is None else "gd"
    update = None if method == "lbfgs" else rule_of("plain" if method == "gd" else method)
    if named and update and update.constants.momentum:
        update = rule_of(f"{method}:{momentum}")
    return Plan(
        method if named else str(update), rate, update, options.count("max_iter", max_iter), tol, callback
    )


def _starts(x0: Any, starts: Any, box: Any, seed: int) -> list[ndarray]:
    given = [] if x0 is None else [as_point("x0", x0)]
    if isinstance(starts, Real | str):
        count = options.count("starts", starts, or_else="a list of points or ") - len(given)
        if count and box is None:
            raise InputError(
                "Give a starting point x0, a list of points as starts, or a count with the box to draw "
                "them in, such as starts=30, box=[(-5, 5), (-5, 5)]."
            )
        if box is not None and not count:
            raise InputError("box is where starts are drawn, and does not confine x. Raise starts above 1.")
        return given + (_draw(count, as_point("box", box), given, seed) if count else [])
    if box is not None:
        raise InputError("box is for drawing a count of starts, but starts is a list of points.")
    points = list(np.atleast_1d(as_point("starts", starts)))
    if given and points[0].shape != given[0].shape:
        raise InputError(f"x0 has the shape {given[0].shape}, but each of starts has {points[0].shape}.")
    return given + [point for point in points if not (given and np.array_equal(point, given[0]))]


def _draw(count: int, box: ndarray, given: list[ndarray], seed: int) -> list[ndarray]:
    """A Latin hypercube: each variable has one start in each of `count` equal parts of its range."""
    shape = given[0].shape if given else box.shape[:-1]
    if box.shape not in ((2,), (*shape, 2)) or not (box[..., 0] <= box[..., 1]).all():
        raise InputError(f"box must be one (low, high), or one for each variable; got {box.tolist()}.")
    random = np.random.default_rng(seed)
    shares = (random.random((count, *shape)).argsort(axis=0) + random.random((count, *shape))) / count
    return list(box[..., 0] + shares * (box[..., 1] - box[..., 0]))


def _gather(function: Function, ends: list[tuple[Outcome, Point]]) -> Outcome:
    runs = tuple(outcome for outcome, _ in ends)
    if all(run.status == "diverged" for run in runs):
        raise DivergenceError(
            f"{runs[0].message} It was plain by step {runs[0].nit + 1}.", None, runs[0].history
        )
    ranked = sorted(
        ends,
        key=lambda end: (
            not end[0].success,
            end[0].status == "diverged",
            np.isnan(end[1].value),
            end[1].value,
        ),
    )
    distinct: list[tuple[Outcome, Point]] = []
    for outcome, point in ranked:
        if outcome.success and not any(same_basin(function, point, other) for _, other in distinct):
            distinct.append((outcome, point))
    best, failures = ranked[0][0], Counter(run.status for run in runs if not run.success)
    message = best.message
    if len(runs) > 1 and failures:
        causes = ", ".join(f"{status} {count}" for status, count in failures.most_common())
        message += f" {failures.total()} of {len(runs)} starts found no optimum: {causes}."
    optima, calls = tuple(outcome for outcome, _ in distinct), sum(run.nfev for run in runs)
    return replace(best, message=message, nfev=calls, optima=optima, runs=runs)
