"""The way from the first pass's provisional columns to the design's, for its rows and for its sums."""

from dataclasses import dataclass, replace

import numpy as np

from steepest.data.blocks import Block
from steepest.data.moments import Moments
from steepest.data.sums import Sums
from steepest.design.indicators import renumbered


@dataclass(frozen=True)
class Finish:
    sources: np.ndarray
    """For each of the design's sparse columns, the provisional one."""
    lookup: np.ndarray
    """The inverse, with −1 for baselines and columns left out."""
    moves: dict[int, tuple[float, float]]
    """For each number with gaps, the provisional value in them and the mean. Its indicator has its number."""
    ranks: np.ndarray | None
    """Each provisional class's number, if any changes."""

    def block(self, block: Block) -> Block:
        dense, sparse = block.dense, block.sparse
        if sparse and self.moves:
            dense, (_, columns, starts, _) = dense.copy(), sparse.trimmed()
            means = np.zeros(dense.shape[1])
            means[list(self.moves)] = [mean for _, mean in self.moves.values()]
            gaps = np.flatnonzero(columns < dense.shape[1])
            dense[np.searchsorted(starts, gaps, "right") - 1, columns[gaps]] = means[columns[gaps]]
        sparse = sparse and renumbered(sparse, self.lookup, self.sources.size)
        y = block.y if self.ranks is None else self.ranks[block.y.astype(np.intp)]
        return replace(block, dense=dense, sparse=sparse, y=y)

    def moments(self, sums: Sums) -> Moments | None:
        """None where filling in the means would cost digits."""
        if self.moves:
            before, sums = sums, self._filled(sums)
            if (_scatter(sums) < 0.1 * _scatter(before))[list(self.moves)].any():
                return None
        if len(sums.cross):
            # Columns are picked while the products of levels are still sparse.
            pairs = sums.pairs[self.sources][:, self.sources]
            sums = replace(sums, cross=sums.cross[self.sources], pairs=pairs)
        return sums.moments()

    def _filled(self, sums: Sums) -> Sums:
        """The sums once each number with gaps has gained its indicator times (mean − provisional value)."""
        moved = list(self.moves)
        steps = np.array([mean - provisional for provisional, mean in self.moves.values()])
        flags = sums.pairs[:, moved]
        inner, cross = sums.inner.copy(), sums.cross.copy()
        cross[:, moved] += (flags if isinstance(flags, np.ndarray) else flags.toarray()) * steps
        inner[:, moved] += sums.cross[moved].T * steps
        inner[moved] += steps[:, None] * cross[moved]
        return replace(sums, inner=inner, cross=cross)


def _scatter(sums: Sums) -> np.ndarray:
    return sums.inner.diagonal() - sums.inner[-1] ** 2 / sums.weight
