"""Which rows each fold of a cross-validation trains on, and which it holds out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.deals import Deal, Equally, deal, deal_rows
from steepest.data.extents import Layout, layout_of, united
from steepest.data.keys import GROUP
from steepest.data.variances import survey
from steepest.errors import InputError
from steepest.fitting.checks import check_moments


class Folds(ABC):
    count: int
    is_partition: bool
    """Whether each row is held out once, and trained on in all the other folds."""

    @abstractmethod
    def mask(self, block: Block, fold: int, held_out: bool) -> ndarray:
        """Which of these rows are on that side of the fold."""

    def part(self, data: Dataset, fold: int, held_out: bool) -> Dataset:
        return data.reweighted(lambda block: self.mask(block, fold, held_out))


@dataclass(frozen=True)
class Dealt(Folds):
    deal: Deal
    count: int
    is_partition = True

    def mask(self, block: Block, fold: int, held_out: bool) -> ndarray:
        return (self.deal.of(block) == fold) == held_out


@dataclass(frozen=True, eq=False)
class Listed(Folds):
    """As a splitter gave them."""

    bits: ndarray
    """Folds × (trained on, held out) × a bit for each row's number."""
    count: int
    is_partition: bool

    def mask(self, block: Block, fold: int, held_out: bool) -> ndarray:
        ids = block.row_ids()
        return (self.bits[fold, int(held_out)][ids >> 3] & (128 >> (ids & 7))) > 0


NO_FOLDS = Listed(np.empty((0, 2, 0), np.uint8), 0, False)
"""Of a path that is not cross-validated."""


def folds_of(data: Dataset, settings: Settings, has_classes: bool) -> Folds:
    if not isinstance(count := settings.folds, int):
        return _listed(data, settings.folds)
    layout = layout_of(data, has_classes)
    if not layout.rows:
        check_moments(survey(data))
    units, what = (united(layout.groups).keys.size, "groups") if layout.groups else (layout.rows, "rows")
    if units < count:
        advice = f"Set folds to {units} or fewer" if units > 1 else "Give alpha a number"
        raise InputError(f"There are too few {what} for {count}-fold cross-validation: {units}. {advice}.")
    return Dealt(deal_rows(data, layout, Equally(count), settings.seed), count)


def presumed(rows: int, settings: Settings) -> Folds | None:
    """What `folds_of` would find for numbers as targets if every block `is_plain`, without its passes."""
    if not isinstance(count := settings.folds, int) or rows < count:
        return None
    return Dealt(deal(Layout(rows), Equally(count), settings.seed), count)


def is_plain(block: Block, rows: int) -> bool:
    """Whether it has no groups and no weights of 0, and its rows are numbered as so many without gaps."""
    weightless = block.weights is not None and not block.weights.all()
    return not (weightless or GROUP in block.extras or block.row_ids()[-1] >= rows)


def _listed(data: Dataset, given: Any) -> Listed:
    """A splitter sees the targets, the groups' keys, and an X without columns."""

    def labels(block: Block) -> list[tuple]:
        return [(block.row_ids(), block.row_weights() > 0, block.y[:, 0], block.extras.get(GROUP))]

    *columns, keys = zip(*data.reduce(labels), strict=True)
    ids, live, y = map(np.concatenate, columns)
    groups = None if keys[0] is None else np.concatenate(keys).view(np.int64)
    pairs = given.split(np.empty((ids.size, 0)), y, groups) if hasattr(given, "split") else given
    bits, times_held, complete = [], np.zeros(ids.size, np.int64), True
    for number, pair in enumerate(pairs):
        train, test = _masks(pair, ids.size, number)
        if not ((train & live).any() and (test & live).any()):
            raise InputError(
                f"Fold {number} (counting from 0) has no row of weight above 0 to "
                f"{'hold out' if (train & live).any() else 'train on'}. Give folds a number instead."
            )
        times_held, complete = times_held + test, complete and bool((train != test).all())
        sides = np.zeros((2, ids.max() + 1), bool)
        sides[:, ids] = train, test
        bits.append(np.packbits(sides, axis=1))
    if not bits:
        raise InputError("folds gave no splits. A generator serves one fit: pass the splitter, or a list.")
    return Listed(np.array(bits), len(bits), complete and bool((times_held == 1).all()))


def _masks(pair: Any, rows: int, number: int) -> ndarray:
    masks = np.zeros((2, rows), bool)
    try:
        for mask, chosen in zip(masks, pair, strict=True):
            if len(chosen):
                mask[np.asarray(chosen)] = True
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"Fold {number} (counting from 0) is not a pair of positions among the fit's {rows:,} rows. "
            f"{error}"
        ) from None
    return masks
