"""The levels of absorbed effects: discovered as rows go by, then numbered.

There may be millions, so they stay in arrays, and rows carry them as keys until the numbers are known.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.key_index import KeyIndex, each_once, one_of_each
from steepest.data.keys import joint_keys
from steepest.data.level_sums import LEVELS, first_codes
from steepest.data.pieces import held
from steepest.errors import InputError
from steepest.readers.limits import MAX_ABSORBED_LEVELS
from steepest.readers.rows import Rows
from steepest.readers.typed import Labels, labels_of


def key_name(effect: int) -> str:
    """Among a block's extras."""
    return f"effect {effect}"


def label_keys(labels: pl.Series) -> ndarray:
    """A whole number is its own key, also as text, so that it is one level in every container."""
    if labels.dtype == pl.Int64:
        return labels.to_numpy().view(np.uint64)
    whole = _as_whole(labels)
    return np.where(whole.is_null().to_numpy(), labels.hash().to_numpy(), label_keys(whole.fill_null(0)))


def _as_whole(labels: pl.Series) -> pl.Series:
    """Null but for text that is just how a whole number is written: 007 is not 7."""
    whole = labels.cast(pl.Int64, strict=False)
    return (
        whole
        if whole.null_count() == len(whole)
        else whole.set(whole.cast(pl.String).ne_missing(labels), None)
    )


def labels_in(rows: Rows, column: str) -> Labels:
    """Of a column that may be read as numbers, for another role."""
    return rows.typed.labels.get(column) or labels_of(pl.Series(rows.number(column), nan_to_null=True))


def keys_in(rows: Rows, columns: Sequence[str]) -> ndarray:
    """Of each row's combination of these columns."""
    return joint_keys(_row_keys(labels_in(rows, name)) for name in columns)


def _row_keys(labels: Labels) -> ndarray:
    keys = label_keys(labels.levels)
    # Whole numbers come as a level for each row.
    return (
        keys
        if labels.levels.dtype == pl.Int64 and keys.size == labels.codes.size
        else keys.take(labels.codes)
    )


@dataclass(frozen=True, eq=False)
class EffectLevels:
    labels: pl.DataFrame
    """A row for each level, and whole numbers or text for each of the effect's columns."""

    @property
    def name(self) -> str:
        return "^".join(self.labels.columns)

    def __len__(self) -> int:
        return self.labels.height

    @lazy
    def index(self) -> KeyIndex:
        return KeyIndex(joint_keys(map(label_keys, self.labels)))

    def names(self, levels: ndarray | None = None) -> list[str]:
        """Of these levels, or of all."""
        labels = self.labels if levels is None else self.labels[levels]
        return labels.select(pl.concat_str(pl.all(), separator="^")).to_series().to_list()


@dataclass(frozen=True)
class SeenLevels:
    """Of one effect. Parts are joined only when the later ones outgrow the first, which takes linear time."""

    columns: tuple[str, ...]
    parts: tuple[tuple[ndarray, pl.DataFrame | None], ...] = ()
    """Distinct keys, with their labels unless they are those themselves."""

    def add(self, rows: Rows, keys: ndarray) -> SeenLevels:
        own = {column: labels_in(rows, column) for column in self.columns}
        if [labels.levels.dtype for labels in own.values()] == [pl.Int64]:
            return self + SeenLevels(self.columns, ((each_once(keys), None),))
        places = one_of_each(keys)
        labels = pl.DataFrame({name: levels.gather(codes[places]) for name, (levels, codes) in own.items()})
        return self + SeenLevels(self.columns, ((keys[places], labels),))

    def __add__(self, other: SeenLevels) -> SeenLevels:
        both = replace(self, parts=self.parts + other.parts)
        sizes = [keys.size for keys, _ in both.parts]
        return replace(self, parts=(both._joined(),)) if sizes and sum(sizes) > 3 * sizes[0] else both

    def _joined(self) -> tuple[ndarray, pl.DataFrame | None]:
        keys, labels = np.concatenate([keys for keys, _ in self.parts]), None
        if all(own is None for _, own in self.parts):
            keys = each_once(keys)
        else:
            places, parts = one_of_each(keys), starmap(self._labels, self.parts)
            keys, labels = keys[places], pl.concat(parts, how="vertical_relaxed")[places]
        if keys.size > MAX_ABSORBED_LEVELS:
            raise InputError(
                f"The effect {'^'.join(self.columns)!r} has more than {MAX_ABSORBED_LEVELS:,} levels, "
                "which is the limit. Group its levels, or leave it out."
            )
        return keys, labels

    def _labels(self, keys: ndarray, labels: pl.DataFrame | None) -> pl.DataFrame:
        return pl.DataFrame({self.columns[0]: keys.view(np.int64)}) if labels is None else labels

    def levels(self) -> EffectLevels:
        """In an order that depends on the labels alone."""
        found = self._labels(*self._joined())
        whole = [_as_whole(own) for own in found if own.dtype == pl.String]
        found = found.with_columns(own for own in whole if not own.has_nulls())
        return EffectLevels(found.sort(pl.all()))


def by_size(effects: Sequence[EffectLevels]) -> list[int]:
    """The order of the effects' codes: the largest first."""
    return sorted(range(len(effects)), key=lambda at: -len(effects[at]))


def coded(data: Dataset, effects: Sequence[EffectLevels]) -> tuple[Dataset, list[int]]:
    """The rows with codes in place of their keys, and the numbers of levels in the codes' order."""
    order = by_size(effects)
    sizes, indexes = [len(effects[at]) for at in order], {key_name(at): effects[at].index for at in order}
    firsts = first_codes(sizes)

    def code(block: Block) -> Block:
        codes, extras = np.empty((len(block), len(sizes)), np.int32), dict(block.extras)
        for at, (name, index) in enumerate(indexes.items()):
            if (found := index.find(extras.pop(name))).min(initial=0) < 0:
                raise InputError("The table changed during the fit: it has a level that it did not have.")
            np.add(found, firsts[at], out=codes[:, at])
        return replace(block, extras=extras | {LEVELS: codes})

    return held(data.view(code)), sizes
