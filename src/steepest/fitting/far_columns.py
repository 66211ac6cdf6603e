"""Sparse columns that are in fact full and far from 0, such as timestamps.

Only dense columns are centred exactly, so fits and standard errors work with these moved among them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.variances import far_from_zero
from steepest.solvers.result import Result


@dataclass(frozen=True, eq=False)
class Reordering:
    order: ndarray
    """The columns' old places, in their new order."""
    dense: int = 0
    count: int = 0
    """How many columns were dense before, and how many join them."""

    @classmethod
    def needed_by(cls, moments: Moments | None, dense: int) -> Reordering | None:
        if moments is None or moments.columns == dense:
            return None
        far = far_from_zero(moments, dense)
        if not (far := far[moments.squares(intercept=True)[far] > 0]).size:
            return None
        return cls(np.r_[:dense, far, np.setdiff1d(np.arange(dense, moments.columns), far)], dense, far.size)

    @property
    def inverse(self) -> Reordering:
        return Reordering(np.argsort(self.order))

    def data(self, data: Dataset) -> Dataset:
        far, rest = np.split(self.order[self.dense :] - self.dense, [self.count])

        def change(block: Block) -> Block:
            assert block.sparse
            matrix = block.sparse.to_scipy()
            dense = np.hstack([block.dense, matrix[:, far].toarray()])
            return replace(block, dense=dense, sparse=Sparse.of(matrix[:, rest]) if rest.size else None)

        entries = max(0, data.shape.entries - self.count * data.shape.rows)
        return data.view(
            change,
            data.shape._replace(
                dense=self.dense + self.count, sparse=rest.size, entries=entries, categories=()
            ),
        )

    def parameters(self, values: Any) -> Any:
        """Of the coefficients and then the intercept, along the last axis. None stays None."""
        if values is None:
            return None
        return values.reshape(-1, self.order.size + 1)[:, np.append(self.order, -1)].reshape(values.shape)

    def result(self, result: Result) -> Result:
        order, places = self.order, np.argsort(self.order)
        return replace(
            result,
            coef=result.coef[:, order],
            history=tuple(replace(own, path=self.parameters(own.path)) for own in result.history),
            dependent=tuple(tuple(sorted(places[list(group)].tolist())) for group in result.dependent),
            paths=tuple(
                replace(
                    own, coefs=own.coefs[..., order], units=None if own.units is None else own.units[order]
                )
                for own in result.paths
            ),
            moments=result.moments and result.moments.select(order),
            curvature=result.curvature and result.curvature.select(order),
            factor=None,
            culprits=tuple(np.append(places, places.size)[list(result.culprits)].tolist()),
            left_out=result.left_out and result.left_out.reordered(order),
        )
