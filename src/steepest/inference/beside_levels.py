"""Standard errors beside large categories, from the rows with their levels taken out.

One category's classical errors have a closed form: a level's mean is independent of the other coefficients.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.dataset import Dataset
from steepest.data.variances import survey
from steepest.families.common.family import Family
from steepest.fitting import eliminating
from steepest.fitting.aliasing import leave_out
from steepest.fitting.large_categories import Eliminated
from steepest.inference.covariance import Covariance
from steepest.inference.freedom import Freedom
from steepest.inference.uncertainty import ROBUST, Inference
from steepest.solvers.result import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class Narrowed:
    """A fit as one of its other columns alone."""

    data: Dataset
    result: Result
    freedom: Freedom
    eliminated: Eliminated
    effects: ndarray
    information: ndarray
    """These two are by level."""

    @classmethod
    def of(cls, data: Dataset, result: Result, family: Family) -> Narrowed:
        eliminated: Eliminated = result.eliminated
        within, others, narrow = eliminated.demeaned, eliminated.categories.others, eliminated.narrow
        rows, effects, information = within.data, within.effects, within.connectivity.system.weights
        if not family.is_quadratic:
            rows, effects, information = eliminating.at_optimum(
                data, eliminated.categories, family, result, within
            )
            coef = result.coef[:, others] * ~np.isin(np.arange(others.size), within.emptied)
            narrow = replace(
                result, coef=coef, moments=survey(rows), curvature=None, eliminated=None, dependent=()
            )
        freedom = Freedom.of(data, within, clustered=False)
        return cls(
            data=rows,
            result=leave_out(rows, replace(narrow, left_out=None, culprits=()), True, np.arange(others.size)),
            freedom=replace(freedom, are_features=True),
            eliminated=eliminated,
            effects=effects[:, : others.size],
            information=information,
        )

    def widened(self, found: Inference, result: Result, intercept: bool) -> Inference:
        """Of all the columns."""
        categories, narrow = self.eliminated.categories, found.covariance
        shape, others, columns = categories.shape, categories.others, categories.columns
        std_errors = np.full(shape.columns + 1, np.nan)
        std_errors[others] = found.std_errors[:-1]
        if narrow is None:
            return replace(found, std_errors=std_errors)
        root, own, probe = (
            np.zeros((shape.columns + 1, narrow.root.shape[1])),
            np.empty(0),
            np.zeros(std_errors.size),
        )
        root[others], centre, notes = narrow.root[:-1], narrow.centre[: shape.dense], list(found.notes)
        if len(categories.runs) > 1 or found.errors in ROBUST:
            probe[-1] = 1
            notes.append(
                "No standard error for the levels of large categories, or for the intercept: those levels "
                "are eliminated, which gives errors only if they are classical ones of a single category."
            )
        else:
            own = self._fill_levels(root, narrow, intercept)
            squares = np.einsum("ij,ij->i", root, root) + np.append(own, 0)
            squares[-1] = np.sum((root[-1] - centre @ root[: centre.size]) ** 2) if intercept else np.nan
            levels = np.append(columns[columns >= 0], -1)
            std_errors[levels] = np.sqrt(np.where(squares[levels] > 0, squares[levels], np.nan))
            std_errors[list(result.culprits)], own = np.nan, own[shape.dense :]
            probe = self.eliminated.probe()
            probe[-1] += centre @ probe[: centre.size]
        covariance = replace(
            narrow, centre=centre, root=root, own=own, probe=probe[:, None][:, : int(probe.any())]
        )
        return replace(found, std_errors=std_errors, covariance=covariance, notes=tuple(notes))

    def _fill_levels(self, root: ndarray, narrow: Covariance, intercept: bool) -> ndarray:
        """The rows of the levels and of the constant. Returns each column's own variance."""
        categories = self.eliminated.categories
        live, dense = np.flatnonzero(self.information), categories.shape.dense
        # The last coordinate is the mean's of all rows, and becomes that of the baseline's.
        noise = narrow.root[-1, -1] ** 2 * self.information.sum() / self.information[live]
        rows = -(self.effects[live] + narrow.centre) @ narrow.root[:-1]
        root[-1] = narrow.centre[:dense] @ narrow.root[:dense]
        if intercept:  # The last level with rows is the baseline.
            rows[-1, -1], noise[-1] = np.sqrt(noise[-1]), 0
            root[-1] += rows[-1]
            rows -= rows[-1].copy()
        own, columns = np.zeros(len(root)), categories.columns[live]
        root[columns[columns >= 0]], own[columns] = rows[columns >= 0], noise
        return own[:-1]
