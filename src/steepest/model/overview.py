"""What the report needs from the fitted rows. It is gathered in one pass, wherever they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block, one_block
from steepest.model.importance import features_of
from steepest.model.misses import Gathered, gather
from steepest.model.record import Record
from steepest.model.sampling import row_keys

_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 10_000, 500, 4_000_000


@dataclass(frozen=True)
class Overview:
    gathered: Gathered
    parts: list[Block]
    classes: ndarray
    """The weight of each."""

    def __add__(self, other: Overview) -> Overview:
        return Overview(
            self.gathered + other.gathered, self.parts + other.parts, self.classes + other.classes
        )

    def sample(self) -> Block:
        """As the design encodes them. Any first few rows are a fair sample too."""
        rows = one_block(self.parts)
        return rows.take(row_keys(rows.row_ids()).argsort())


def overview(model: Record, raws: Iterable[Block]) -> Overview:
    wanted = np.clip(
        _SAMPLE_CELLS / max(1, model.encoder.dense + len(model.design.terms)), _FEWEST_ROWS, _SAMPLE_ROWS
    )
    wanted *= not model.design.pairs  # They are no columns to rank.
    parts, classes = [], np.zeros(len(model.classes))

    def blocks() -> Iterator[Block]:
        for raw in raws:
            parts.append(
                raw.take(np.flatnonzero(row_keys(raw.row_ids()) * 2.0**-64 <= wanted / model.rows_used))
            )
            if classes.size:
                classes[:] += np.bincount(raw.y[:, 0].astype(np.intp), raw.weights, classes.size)
            yield features_of(model, raw)

    return Overview(gather(model.for_new_rows, blocks(), model.rows_used), parts, classes)
