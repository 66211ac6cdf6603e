"""A pass of textbook updates, in sequence: by any rule, on all the rows, on batches or on single rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest import kernels
from steepest.core.history import PATH_SIZE, History
from steepest.core.lazy import lazy
from steepest.core.schedules import Rate, rates
from steepest.core.settings import Settings
from steepest.core.update_rules import AdaGrad, Plain
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, one_block
from steepest.data.compiled_arithmetic import CompiledArithmetic, class_model, kernel_model
from steepest.data.dataset import Visit
from steepest.errors import InputError
from steepest.kernels.memory import PADDING, Model, Rows
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.rule_state import RuleState

_BATCH_SIZE = 32
_TRAIL_CELLS = 5_000_000
"""A path holds this many numbers from within passes, and then only their ends."""
_EAGER_COLUMNS = 32
"""This many columns are updated in the time that one takes to catch up."""
_NO_BATCH = np.empty(0), np.empty(0, np.intp), np.empty(0), np.empty(0)
"""Steps on single rows keep nothing but the totals."""


class Pass(NamedTuple):
    x: ndarray
    loss: float = np.nan
    """The mean of those met on the way."""
    gradient: ndarray | None = None
    """The mean of those followed."""


class Updater:
    """Steps are taken in the columns less `centre`, times `unit`. The rate may be changed between passes."""

    def __init__(
        self, problem: Problem, settings: Settings, rate: Rate, centre: ndarray, unit: ndarray
    ) -> None:
        self.problem, self.rate, self.centre, self.unit = problem, rate, centre, unit
        self.first_rate = 0.0
        """Where a rate that was chosen began."""
        self.rule, self.shuffle = settings.rule or Plain(), settings.shuffle
        self.constants, self.apart = self.rule.constants, problem.centre - centre
        given = settings.batch_size if isinstance(settings.batch_size, int) else _BATCH_SIZE
        self.batch_size = {"gd": 0, "sgd": 1, "minibatch": given}[settings.solver]
        self.state = RuleState.fresh((problem.family.predictors, problem.size + 1))
        self.unit_weight = problem.moments.rows / problem.moments.weight
        self.trails: list[ndarray] | None = [] if settings.every_update and self.batch_size else None
        """For each pass, the parameters after each update, in the user's units."""
        self._trail: list[ndarray] | None = None
        self._room = _TRAIL_CELLS
        self._trail_cells = -(-problem.data.shape.rows // max(self.batch_size, 1)) * self.state.means.size
        if self.trails is not None and (self.state.means.size > PATH_SIZE or self._trail_cells > self._room):
            raise InputError(
                f"every_update keeps up to {PATH_SIZE} parameters, and {_TRAIL_CELLS:,} numbers in a pass; "
                f"this fit has {self.state.means.size:,} and {self._trail_cells:,}. Leave it out."
            )
        self._rows: tuple[Block, Rows] | None = None
        self._model: tuple[Problem, Model] | None = None

    @property
    def last_rate(self) -> float:
        rate = self.rate
        return float(rates(rate, max(self.state.updates - 1, 0), 1)[0] if callable(rate) else rate)

    def advance(self, problem: Problem, point: Evaluation, seed: int) -> Pass:
        """`problem` may have another nuisance parameter than it had."""
        self.problem = problem
        if not self.batch_size:
            return Pass(self._step(point))
        self._trail = [] if self.trails is not None and self._room >= self._trail_cells else None
        walk = self._compiled
        if problem.family.predictors > 1:
            walk = self._by_class if isinstance(self.rule, Plain) and self._trail is None else self._in_numpy
        if problem.penalty.bounds is not None:
            walk = self._in_numpy
        if not problem.size:  # Kernels need a column.
            walk = self._in_numpy
        if self.shuffle:  # A single lane runs in this process, so it can update the state where it lies.
            (done,) = problem.data.sweep(lambda visits, _: walk(point.x, visits), seed, in_sequence=True)
        else:
            done = walk(point.x, problem.data.in_order())
        if self.trails is not None and self._trail:
            self.trails.append(np.vstack(self._trail))
            self._room -= self._trail_cells
        return done

    def take_back(self, before: RuleState) -> None:
        """Forget the last pass, and the momentum that led into it."""
        self.state = before._replace(means=np.zeros(before.means.shape))
        if self.trails and self._trail:
            self._room += self.trails.pop().size

    def with_every_update(self, history: History) -> History:
        """With the updates within each pass put into the path, if they were asked for."""
        if not self.trails or history.path is None:
            return history
        parts = [history.path[:1]] + [end[None] for end in history.path[1:]]
        for at, trail in enumerate(self.trails, 1):
            parts[at] = np.vstack([trail[:-1], parts[at]])
        passes = [at - 1 + np.arange(1, len(part) + 1) / len(part) for at, part in enumerate(parts)]
        return replace(history, path=np.vstack(parts), passes=np.concatenate(passes))

    def _step(self, point: Evaluation) -> ndarray:
        """One update, on the gradient of whatever rows the point was evaluated on."""
        gradient, before = point.gradient.copy(), point.x[:, :-1]
        gradient[:, :-1] = self.unit * (gradient[:, :-1] + self.apart * gradient[:, -1:])
        along, steady, self.state = self.state.after(self.constants, gradient)
        rate, steady = self.last_rate, steady[:, :-1] if self.constants.share else steady
        coef = self.problem.penalty.proximal(
            before - rate * self.unit * along[:, :-1], rate * steady * self.unit**2
        )
        return np.hstack(
            [coef, point.x[:, -1:] - rate * along[:, -1:] + (coef - before) @ self.apart[:, None]]
        )

    def _in_numpy(self, x: ndarray, visits: Iterable[Visit]) -> Pass:
        """For several predictors in a row, by a rule that has a memory; and within bounds."""
        problem, loss, followed, count = self.problem, 0.0, np.zeros(x.shape), 0
        for batch in _batches(visits, self.batch_size):
            own = replace(problem, data=Arrays(batch, 1), weight=len(batch) / self.unit_weight)
            point = own.evaluate(x)
            loss += len(batch) * (point.value - problem.penalty.value(x[:, :-1]))
            x, followed, count = self._step(point), followed + point.gradient, count + 1
            if self._trail is not None:
                self._trail.append(problem.to_user(x).reshape(1, -1))
        return Pass(x, loss / (self.unit_weight * problem.weight), followed / max(count, 1))

    @lazy
    def _mean(self) -> ndarray:
        """The part of the centre that kernels cannot take from the rows."""
        mean = self.centre.copy()
        mean[: self.problem.data.shape.dense] = 0
        return mean

    def _compiled(self, x: ndarray, visits: Iterable[Visit]) -> Pass:
        problem, book, size = self.problem, kernels.sgd, self.problem.size
        if self._model is None or self._model[0] is not problem:
            split = problem.data.shape.dense
            predictor = problem.predictor(x, self.centre[:split])
            self._model = problem, kernel_model(problem.family, predictor, split)
        model, totals, before = self._model[1], np.zeros(book.TOTALS), self.state.updates
        model.coef[:size] = start = x[0, :-1]
        totals[book.BIAS], totals[book.GAIN] = x[0, -1] - self.apart.dot(start), 1
        totals[book.MEAN_COEF], totals[book.UPDATES] = self._mean.dot(start), before
        plain, followed = isinstance(self.rule, Plain) and self._trail is None, np.zeros(size + 1)
        step = self._plain_steps(model, totals) if plain else self._rule_steps(model, totals, followed)

        self._walk(visits, step, totals)
        end = model.coef[None, : size + 1].copy()
        end[0, -1] = totals[book.BIAS] + self.apart.dot(end[0, :-1])
        if plain:
            gradient = (x - end) * self._inverse_scale / max(totals[book.RATES], 1e-300)
        else:
            gradient = followed[None] * np.sqrt(self._inverse_scale) / max(self.state.updates - before, 1)
        return Pass(end, totals[book.LOSS] / (self.unit_weight * problem.weight), gradient)

    def _by_class(self, x: ndarray, visits: Iterable[Visit]) -> Pass:
        """Plain steps with a predictor for each class, each of which keeps its own running totals."""
        problem, book, size, coef = self.problem, kernels.sgd, self.problem.size, x[:, :-1]
        split, totals = problem.data.shape.dense, np.zeros((len(x), book.TOTALS))
        model, rule = class_model(problem.predictor(x, self.centre[:split]), split), self._plain[1]
        totals[:, book.BIAS], totals[:, book.GAIN] = x[:, -1] - coef @ self.apart, 1
        totals[:, book.MEAN_COEF], totals[:, book.UPDATES] = coef @ self._mean, self.state.updates
        state = book.fresh_state(totals, size)
        self._walk(visits, lambda *rows: book.step_by_classes(*rows, model, rule, state), totals[0])
        end = model.coef[:, : size + 1].copy()
        end[:, -1] = totals[:, book.BIAS] + end[:, :-1] @ self.apart
        gradient = (x - end) * self._inverse_scale / max(totals[0, book.RATES], 1e-300)
        return Pass(end, totals[0, book.LOSS] / (self.unit_weight * problem.weight), gradient)

    def _walk(self, visits: Iterable[Visit], step: Callable[..., None], totals: ndarray) -> None:
        book = kernels.sgd

        def run(rows: Rows, order: ndarray) -> None:
            waiting = int(totals[book.ROWS])
            count = (waiting + order.size) // self.batch_size if order.size else int(waiting > 0)
            step(rows, order, rates(self.rate, int(totals[book.UPDATES]), count))

        for block, order in visits:
            if self._rows is None or self._rows[0] is not block:
                self._rows = block, CompiledArithmetic(block).rows()
            run(rows := self._rows[1], order)
        run(rows, order[:0])
        self.state = RuleState(int(totals[book.UPDATES]), *self.state[1:])

    @lazy
    def _inverse_scale(self) -> ndarray:
        return np.concatenate([1 / np.where(self.unit > 0, self.unit, np.inf) ** 2, [1.0]])

    @lazy
    def _plain(self) -> tuple[Callable[..., None], Any]:
        """The quickest kernel for plain steps, and its settings."""
        book, penalty, scale, nothing = kernels.sgd, self.problem.penalty, self.unit**2, np.empty(0)
        mean = self._mean if self._mean.any() else nothing
        decay, shrink = penalty.l2 * scale, nothing if penalty.is_smooth else penalty.l1 * scale
        uniform = bool(decay.max() - decay.min() <= 1e-12 * decay[0] and not (mean.size and shrink.size))
        by_rows = self.batch_size == 1 and uniform and not (mean.size or shrink.size) and (scale == 1).all()
        basics = self.batch_size, self.unit_weight, bool(self.problem.intercept)
        rule = book.Rule(*basics, scale, mean, decay, shrink, uniform)
        return book.step_by_rows if by_rows else book.step_by_batches, rule

    def _plain_steps(self, model: Model, totals: ndarray) -> Callable[[Rows, ndarray, ndarray], None]:
        (step, rule), book = self._plain, kernels.sgd
        by_rows = step is book.step_by_rows
        state = book.State(totals, *_NO_BATCH) if by_rows else book.fresh_state(totals, self.problem.size)

        def steps(rows: Rows, order: ndarray, own: ndarray) -> None:
            if order.size or not by_rows or totals[book.GAIN] != 1:  # Or else there is nothing to settle.
                step(rows, order, own, model, rule, state)

        return steps

    def _rule_steps(
        self, model: Model, totals: ndarray, followed: ndarray
    ) -> Callable[[Rows, ndarray, ndarray], None]:
        problem, book, size, trail = self.problem, kernels.rule_steps, self.problem.size, self._trail
        penalty, shape, centred = problem.penalty, problem.data.shape, bool(self._mean.any())
        lazy = isinstance(self.rule, AdaGrad) and shape.sparse > 0 and not centred and trail is None
        if penalty.l2.any():  # Its missed steps have a closed form only at one rate, and with no L1 term.
            worth_it = shape.sparse > _EAGER_COLUMNS * self.batch_size * shape.entries / shape.rows
            lazy = lazy and worth_it and penalty.is_smooth and not callable(self.rate)
        basics = self.constants, self.batch_size, self.unit_weight, bool(problem.intercept)
        columns = self.unit, self._mean, penalty.l2, penalty.l1
        plan = book.Plan(*basics, *columns, centred, lazy, 0.0 if callable(self.rate) else float(self.rate))
        self.state = state = RuleState(self.state.updates, *(own.copy() for own in self.state[1:]))
        marks = np.zeros(size, np.intp), np.full(size, float(state.updates)), np.zeros(size)
        sums = np.zeros(size + PADDING), state.means[0], state.squares[0], followed
        memory = book.Memory(totals, *sums, *marks)

        def step(rows: Rows, order: ndarray, own: ndarray) -> None:
            points = np.empty((0 if trail is None else own.size, size + 1))
            points = points[: book.step_by_rule(rows, order, own, model, plan, memory, points)]
            if trail is not None:
                points[:, -1] += problem.level - points[:, :-1] @ self.centre
                trail.append(points)

        return step


def _batches(visits: Iterable[Visit], size: int) -> Iterator[Block]:
    """The rows whose weight is not 0, so many at a time."""
    pieces, wanted = [], size
    for block, order in visits:
        order = order if block.weights is None else order[block.weights[order] > 0]
        while order.size:
            pieces.append(block.take(order[:wanted]))
            order, wanted = order[wanted:], wanted - len(pieces[-1])
            if not wanted:
                yield one_block(pieces)
                pieces, wanted = [], size
    if pieces:
        yield one_block(pieces)
