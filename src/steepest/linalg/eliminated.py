"""The whole Hessian, with the levels of large categories eliminated.

Its cost grows with the rows and the levels, and with the cube of the other columns alone.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.data.categories import Categories
from steepest.data.dataset import Dataset
from steepest.data.level_sums import LevelSums, demeaned, first_codes
from steepest.data.moments import Moments
from steepest.data.sums import moments_of
from steepest.linalg.factor import Factor, factorize, projector
from steepest.linalg.hessian import Hessian, Quadratic
from steepest.linalg.level_system import LevelSystem

_ALLOWED = 1e-8
"""The share of a step's gain that solving for the levels may miss."""
_HELD = 1e30
"""A ridge that holds a level at 0, relative to the total weight."""


def curvature_of(categories: Categories, sums: LevelSums, rows: int) -> Moments:
    """The means and variances of all the columns."""
    columns, size, first = categories.columns, sums.centre.size, categories.sizes[0]
    weight, places = sums.squares[size], np.append(categories.others, -1)
    origin, shift, squares = np.zeros((3, categories.shape.columns + 1))
    shift[columns] = squares[columns] = sums.weights / weight
    origin[places], shift[places] = sums.centre, sums.sums[:first, :size].sum(axis=0) / weight
    squares[places] = sums.squares[:size] / weight
    return Moments(rows, weight, 1, origin, shift, np.maximum(squares - shift**2, 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class EliminatedHessian(Hessian):
    categories: Categories
    rows: Dataset
    """Split, and weighted by their curvature. Their target is 1, and stands for the intercept's column."""
    sums: LevelSums
    factored: bool = False
    """As in `LevelSystem`, if that is known already."""

    is_full = is_to_scale = True

    @lazy
    def _unpenalised(self) -> ndarray:
        """For each category, whether its levels can stand in for the intercept, baseline and all."""
        runs, l2 = self.categories.runs, self.penalty.l2
        return np.array([self.scaling.intercept and not l2[run.start : run.stop].any() for run in runs])

    @lazy
    def system(self) -> LevelSystem:
        columns, sizes, weight = self.categories.columns, self.categories.sizes, self.scaling.weight
        held = _HELD * self.curvature.weight * ~np.repeat(self._unpenalised, sizes)
        ridge = np.where(columns < 0, held, weight * self.penalty.l2[columns])
        system = LevelSystem(sizes, self.sums, ridge, self.rows.threads)
        system.factored = self.factored
        return system

    @lazy
    def _effects(self) -> ndarray:
        """Of the levels on each of the other columns."""
        size, allowed = self.sums.centre.size, _ALLOWED * self.sums.squares
        # The levels leave very little of the constant, which must still be measured.
        allowed[size - 1 :] = np.inf if self._unpenalised.any() else allowed[size] * _ALLOWED
        return self.system.solve(self.sums.sums, allowed)

    @lazy
    def factor(self) -> Factor:
        """Of the Schur complement: the other columns and the constant, less what the levels explain."""
        others, weight, centre = self.categories.others, self.scaling.weight, self.sums.centre
        effects, ridge, size = self._effects[:, : centre.size], self.system.ridge, others.size
        rows = demeaned(self.rows, self.categories.sizes, self._effects, hold=False)
        moments = moments_of(rows)
        mean = (moments.origin - centre) + moments.shift
        gram, project = self.typical * (moments.covariance + np.outer(mean, mean)), None
        if ridge[self.categories.columns >= 0].any():
            gram += (effects.T * ridge) @ effects / weight
        else:
            project = projector(rows.view(_with_target, rows.shape._replace(dense=size + 1)), centre, weight)
        squares = np.append(
            (self.scaling.squares * self.free)[others], self.scaling.intercept and not self._unpenalised.any()
        )
        l2, grain = np.append(self.penalty.l2[others], 0), np.sqrt(self.typical) * np.abs(centre)
        return factorize(gram, l2, self.typical * squares, project, grain, 1e9 if project else 1e13)

    @property
    def dependent(self) -> tuple[tuple[int, ...], ...]:
        others = self.categories.others
        groups = (tuple(int(others[at]) for at in own if at < others.size) for own in self.factor.dependent)
        return tuple(group for group in groups if len(group) > 1)

    @property
    def condition(self) -> float:
        return np.inf

    def fallback(self) -> Hessian:
        return self

    def solve(self, downhill: ndarray) -> ndarray:
        categories, system, size = self.categories, self.system, self.sums.centre.size
        # One more place takes what is read and written for the baselines.
        pull, move = np.append(self.separate(downhill)[0], 0.0), np.empty(downhill.shape[1])
        right, spans = pull[categories.columns], list(pairwise(first_codes(categories.sizes)))
        free = [
            span for span, own in zip(spans, self._unpenalised, strict=True) if own and categories.baselines
        ]
        for begin, end in free:
            right[end - 1] = -right[begin:end].sum()
        allowed = _ALLOWED * (right * right) @ system.inverse
        levels = self.scaling.weight * system.solve(right[:, None], np.array([allowed]))[:, 0]
        effects = self._effects[:, :size]
        own = self.factor.solve(np.append(pull[categories.others], 0.0) - right @ effects)
        levels -= effects @ own
        for begin, end in free:
            levels[begin:end] -= levels[end - 1]
        move[categories.columns], move[categories.others] = levels, own[:-1]
        return self.rejoin(move[None, :-1] * self.free, downhill)

    def gap(self, model: Quadratic) -> float:
        """An estimate of J − J*: half the square of Newton's decrement."""
        return 0.5 * abs(model.slope(model.step))


def _with_target(block: Block) -> Block:
    return replace(block, dense=np.hstack([block.dense, block.y]))
