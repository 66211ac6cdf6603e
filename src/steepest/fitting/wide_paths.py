"""Lasso paths on far more columns than rows, for all folds at once.

Each fold takes proximal Newton steps on a working set of columns. One product of the rows with all folds'
slopes then shows each whether a column outside its set should come in, or it may go on to the next alpha.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import starmap

import numpy as np
from numpy import ndarray

from steepest.core.threads import in_lanes
from steepest.core.tiles import share_out
from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.variances import survey
from steepest.fitting.sides import Folds
from steepest.penalties import coordinate_descent
from steepest.penalties.elastic_net import Penalty
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Problem

_LAST_GAIN = 3e-5
"""After a Newton step that gains this share of J, under a hundredth of that is left."""
_MOST_STEPS, _MOST_HALVINGS = 100, 40


class _Columns:
    """The rows, and a centred copy of each column that any fold has used."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.blocks = problem, problem.data.reduce(lambda block: [block])
        self.y = np.concatenate([block.y[:, 0] for block in self.blocks]) - problem.level
        self.weights = np.concatenate([block.row_weights() for block in self.blocks])
        offsets = [block.offset for block in self.blocks if block.offset is not None]
        self.offset = np.concatenate(offsets) if offsets else np.zeros(self.y.size)
        self._held: dict[int, ndarray] = {}
        """Threads that gather a column at the same time store the same values."""

    def take(self, chosen: ndarray) -> ndarray:
        """Columns × rows."""
        if new := [column for column in chosen.tolist() if column not in self._held]:
            found = np.concatenate([block.dense[:, new] for block in self.blocks]) - self.problem.centre[new]
            found[self.weights == 0] = 0
            self._held.update(zip(new, np.ascontiguousarray(found.T), strict=True))
        return np.array([self._held[column] for column in chosen.tolist()]).reshape(chosen.size, self.y.size)

    def gradients(self, slopes: ndarray) -> ndarray:
        """From rows × folds to folds × columns."""
        origin, threads = (
            self.problem.predictor(np.zeros((1, self.problem.size + 1))).centre,
            self.problem.data.threads,
        )
        parts = list(
            zip(self.blocks, np.split(slopes, np.cumsum([len(own) for own in self.blocks])[:-1]), strict=True)
        )

        def product(block: Block, own: ndarray) -> ndarray:
            if origin is None and block.dense.dtype == np.float64:
                return own.T @ block.dense - np.outer(own.sum(axis=0), self.problem.centre)
            return arithmetic(block).transposed_times(own, self.problem.centre).T

        shares = [parts[lane::threads] for lane in range(min(threads, len(parts)))]
        return reduce(np.add, in_lanes(lambda _, own: reduce(np.add, starmap(product, own)), shares))


class _Descent:
    """One fold's way down the path."""

    def __init__(self, columns: _Columns, weights: ndarray, penalty: Penalty, start: ndarray) -> None:
        self.columns, self.family, self.unit = columns, columns.problem.family, penalty
        self.live = np.flatnonzero(weights)
        self.weights, self.y = weights[self.live] / weights.sum(), columns.y[self.live]
        self.coef, self.level = start[0, :-1].copy(), float(start[0, -1])
        self.chosen = np.flatnonzero(self.coef)
        self.eta = (self.coef[self.chosen] @ columns.take(self.chosen) + columns.offset)[
            self.live
        ] + self.level
        self.found: list[ndarray] = []
        self._z, self._gram, self._is_solved = np.empty((0, self.live.size)), np.empty((0, 0)), False
        self.chosen = self.chosen[:0]

    def slopes(self) -> ndarray:
        slopes = np.zeros(self.columns.y.size)
        slopes[self.live] = self.weights * self.family.terms(self.y, self.eta).slope
        return slopes

    def advance(self, alphas: ndarray, gradient: ndarray) -> None:
        """Keep the fit if no other column is wanted, and solve on a new working set."""
        squares, penalty = self.columns.problem.squares, self.unit.scaled(alphas[len(self.found)])
        wanted = penalty.subgradient(gradient + penalty.l2 * self.coef, self.coef) * squares != 0
        wanted[self.chosen] = False
        before = self.chosen
        if self._is_solved and not wanted.any():
            self.found.append(np.append(self.coef, self.level))
            if len(self.found) == alphas.size:
                return
            penalty, before = self.unit.scaled(alphas[len(self.found)]), before[:0]
        own = gradient + penalty.l2 * self.coef
        # At one alpha the set only grows, so that this ends.
        chosen = np.union1d(
            coordinate_descent.working_set(self.coef, own, penalty, squares, squares.size), before
        )
        self._choose(np.union1d(chosen, np.flatnonzero(wanted)[:1]))
        self._solve(penalty.of_columns(self.chosen))
        self._is_solved = True

    def _choose(self, chosen: ndarray) -> None:
        """Under a quadratic loss, only the new columns' products need to be made."""
        kept = np.isin(self.chosen, chosen)
        new, count = np.setdiff1d(chosen, self.chosen), int(kept.sum())
        self.chosen = np.append(self.chosen[kept], new)
        self._z = z = np.vstack([self._z[kept], self.columns.take(new).take(self.live, axis=1)])
        if self.family.is_quadratic:
            gram, fresh = np.empty((chosen.size, chosen.size)), self._centred(z[count:], self.weights)[0]
            gram[:count, :count] = self._gram.compress(kept, axis=0).compress(kept, axis=1)
            gram[count:] = (fresh * self.weights) @ z.T
            gram[:count, count:], self._gram = gram[count:, :count].T, gram

    def _centred(self, z: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
        """A column that is constant on this fold's rows becomes exactly 0."""
        if not self.columns.problem.intercept:
            return z.copy(), np.zeros(len(z))
        apart = z - z[:, :1]
        shift = apart @ weights / weights.sum()
        apart -= shift[:, None]
        return apart, z[:, 0] + shift

    def _solve(self, penalty: Penalty) -> None:
        z, coef, weights, intercept = (
            self._z,
            self.coef[self.chosen],
            self.weights,
            self.columns.problem.intercept,
        )
        terms, gram, curved = self.family.terms(self.y, self.eta), self._gram, weights
        shift = z @ weights * intercept
        for count in range(_MOST_STEPS):
            if not self.family.is_quadratic and count % 3 == 0:
                curved = weights * np.maximum(terms.curvature, 1e-12 * (weights @ terms.curvature) + 1e-300)
                rooted, shift = self._centred(z, curved)
                gram = _rough_gram(np.multiply(rooted, np.sqrt(curved), out=rooted))
            slopes, value = weights * terms.slope, weights @ terms.value + penalty.value(coef)
            total = slopes.sum() * intercept
            step = coordinate_descent.minimise(gram, shift * total - z @ slopes, penalty, coef)[0] - coef
            lift = -total / curved.sum() - shift @ step
            move = step @ z + lift
            gain = -(slopes @ move + penalty.rise(coef, step) + (penalty.l2 * coef) @ step)
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                there, tried = (
                    penalty.moved(coef, length * step),
                    self.family.terms(self.y, self.eta + length * move),
                )
                if weights @ tried.value + penalty.value(there) <= value - 1e-4 * length * gain:
                    break
            else:
                break
            coef, terms, self.eta, self.level = (
                there,
                tried,
                self.eta + length * move,
                self.level + length * lift,
            )
            if self.family.is_quadratic or gain <= _LAST_GAIN * value:
                break
        self.coef[self.chosen] = coef


def _rough_gram(z: ndarray) -> ndarray:
    """z·zᵀ in float32, which is enough to steer by. Its diagonal is raised to outweigh the rounding."""
    sizes = np.sqrt(np.einsum("ij,ij->i", z, z))
    unit = np.divide(z, np.where(sizes > 0, sizes, 1)[:, None], out=np.empty(z.shape, np.float32))
    gram = (unit @ unit.T) * sizes
    gram *= sizes[:, None]
    gram.flat[:: len(gram) + 1] *= 1 + 2e-6
    return gram


def descend_together(
    problem: Problem, objective: Objective, alphas: ndarray, folds: Folds, start: ndarray
) -> tuple[ndarray, ndarray]:
    """Alphas × folds of held-out losses, and the parameters of all the rows at each alpha."""
    columns, data, family = _Columns(problem), problem.data, problem.family

    def side(fold: int, held_out: bool) -> ndarray:
        return columns.weights * np.concatenate([folds.mask(own, fold, held_out) for own in columns.blocks])

    def penalty(rows: Dataset) -> Penalty:
        own = survey(rows) if objective.standardize and rows is not data else problem.moments
        return objective.penalty(own, 1.0)

    descents = [
        _Descent(columns, side(fold, False), penalty(folds.part(data, fold, False)), start)
        for fold in range(folds.count)
    ]
    everything = _Descent(columns, columns.weights, penalty(data), start)
    while going := [own for own in (everything, *descents) if len(own.found) < alphas.size]:
        _advance(going, columns, alphas)
    losses = np.empty((alphas.size, folds.count))
    for fold, descent in enumerate(descents):
        found, rows = np.array(descent.found), np.flatnonzero(weights := side(fold, True))
        used = np.flatnonzero(found[:, :-1].any(axis=0))
        etas = found[:, used] @ columns.take(used)[:, rows] + found[:, -1:] + columns.offset[rows]
        with np.errstate(all="ignore"):
            losses[:, fold] = [
                np.average(family.terms(columns.y[rows], eta).value, weights=weights[rows]) for eta in etas
            ]
    return losses, problem.to_user(np.array(everything.found))


def _advance(descents: Sequence[_Descent], columns: _Columns, alphas: ndarray) -> None:
    gradients = columns.gradients(np.column_stack([own.slopes() for own in descents]))
    tasks = [
        partial(own.advance, alphas, gradient) for own, gradient in zip(descents, gradients, strict=True)
    ]
    share_out(lambda task: task(), tasks, columns.problem.data.threads)
