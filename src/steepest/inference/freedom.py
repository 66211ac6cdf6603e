"""What inference must know of effects that were taken out of its rows beforehand."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.keys import ways_of
from steepest.data.level_sums import codes_of
from steepest.families.common.statistics import f_test
from steepest.fitting.demeaning import Demeaned

_GLANCE = 4096


@dataclass(frozen=True, kw_only=True)
class Freedom:
    """Degrees of freedom are counted beside the intercept's."""

    absorbed: int = 0
    clustered: int = 0
    """Of those, the ones that count in the small-sample factor of clustered errors."""
    rows: Dataset | None = None
    """As they were, if any effect was taken out."""
    share: float = 1.0
    """Of the target's variance, what the effects left."""
    are_features: bool = False
    """Whether they are the levels of ordinary categories, which the test of all coefficients includes."""

    @classmethod
    def of(cls, rows: Dataset, within: Demeaned, clustered: bool) -> Freedom:
        """An effect that is nested in clusters costs them nothing (Cameron and Miller, 2015)."""
        levels, before = within.connectivity, within.variances[-1]
        every = range(len(levels.counts))
        nested = _nested(rows, levels.system.firsts[-1]) if clustered else set()
        return cls(
            absorbed=levels.rank_of(every) - 1,
            clustered=max(1, levels.rank_of([at for at in every if at not in nested])) - 1,
            rows=rows,
            share=float(within.moments.variance[-1] / before) if before else np.nan,
        )

    def r2(self, within: float) -> float:
        """With the effects' part, from that of the demeaned rows."""
        return 1 - (1 - within) * self.share if self.share else 1.0

    def restated(self, found: dict[str, float]) -> dict[str, float]:
        """From the statistics of the demeaned rows."""
        if self.rows is None or "r2" not in found:
            return found
        whole: dict[str, float] = {
            name: self.r2(found[name]) for name in ("r2", "adjusted_r2") if name in found
        }
        if not self.are_features:
            return found | whole | {"within_r2": found["r2"]}
        if "f" in found:
            tested, df = int(found["df_model"]), int(found["df_residual"])
            with np.errstate(all="ignore"):
                whole |= f_test(np.divide(whole["r2"], 1 - whole["r2"]) * df / tested, tested, df)
        return found | whole


@dataclass
class _Reach:
    """The least and the greatest key of each level's clusters, for the ways and effects still in question."""

    levels: int
    bounds: dict[tuple[int, int], ndarray] | None = None

    def add(self, block: Block) -> _Reach:
        ways, codes, live = ways_of(block.extras), codes_of(block), block.row_weights() > 0
        if not live.all():
            ways, codes = [keys[live] for keys in ways], codes[live]
        if self.bounds is None:
            blank = np.array([[2**64 - 1], [0]], np.uint64)
            pairs = np.ndindex(len(ways), codes.shape[1])
            self.bounds = {
                (way, at): blank.repeat(self.levels, axis=1)
                for way, at in pairs
                if _may_nest(codes[:_GLANCE, at], ways[way][:_GLANCE])
            }
        for (way, at), (least, most) in self.bounds.items():
            np.minimum.at(least, own := codes[:, at].astype(np.intp), ways[way])
            np.maximum.at(most, own, ways[way])
        return self

    def __add__(self, other: _Reach) -> _Reach:
        left, right = self.bounds or {}, other.bounds or {}
        bounds = {
            pair: np.array(
                [np.minimum(left[pair][0], right[pair][0]), np.maximum(left[pair][1], right[pair][1])]
            )
            for pair in left.keys() & right.keys()
        }
        return _Reach(self.levels, bounds)


def _may_nest(codes: ndarray, keys: ndarray) -> bool:
    _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    return bool((keys[firsts][places] == keys).all())


def _nested(data: Dataset, levels: int) -> set[int]:
    """The effects each of whose levels lies in one cluster, in some way of clustering."""
    bounds = data.accumulate(lambda: _Reach(levels), _Reach.add).bounds or {}
    return {at for (_, at), (least, most) in bounds.items() if (least >= most).all()}
