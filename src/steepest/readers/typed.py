"""A piece's cells as arrays of floats and codes. A cell that does not fit its column is reported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from steepest.data.blocks import Sparse
from steepest.readers.cells import as_levels
from steepest.readers.evidence import examine
from steepest.readers.floats import as_floats, as_text
from steepest.readers.formats.part import RowError, Slab, Want
from steepest.readers.formats.svmlight import PAIRS
from steepest.readers.limits import MAX_INDEX
from steepest.readers.numbers import PLAIN, numeric_markers
from steepest.readers.reading import Reading
from steepest.readers.roles import Roles
from steepest.readers.scan import UnsettledRow


class Labels(NamedTuple):
    """Row i has the level `levels[codes[i]]`. Each piece numbers its own levels."""

    levels: pl.Series
    codes: np.ndarray


@dataclass(frozen=True)
class Typed:
    numbers: np.ndarray
    """Rows × numeric columns, NaN where missing. Unless there are gaps, it may be the user's own memory."""
    gaps: Mapping[int, np.ndarray]
    """Which rows are missing, for each numeric column that had any."""
    labels: Mapping[str, Labels]
    pairs: Sparse | None = None
    sums: np.ndarray | None = None
    """Of each numeric column, if they are at hand."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> Typed:
        return Typed(
            self.numbers.T.take(rows, axis=1).T,
            {at: gap[rows] for at, gap in self.gaps.items()},
            {column: Labels(levels, codes[rows]) for column, (levels, codes) in self.labels.items()},
            self.pairs and Sparse.of(self.pairs.to_scipy()[rows]),
        )


def want_of(roles: Roles, carry: Sequence[str]) -> Want:
    """Columns to `carry` come as they are written."""
    kinds, carried = roles.kinds, set(carry)
    numbers = [column for column, kind in kinds.items() if kind.name == "number" and column not in carried]
    floats = [own for own in numbers if kinds[own].spelling in (".", PLAIN) and not kinds[own].unit]
    columns = [*kinds, *(column for column in carry if column not in kinds)]
    return Want(columns, frozenset(floats) - roles.codes, roles.target is None, numbers)


def convert(slab: Slab, roles: Roles, reading: Reading) -> Typed:
    numbers, labels, pairs = _numbers(slab, roles, reading), {}, None
    # A sum is the quickest way to see that a column has neither NaN nor infinity.
    sums = np.einsum("ij->j", numbers)
    gaps = _gaps(numbers, np.isfinite(sums), roles, reading.na)
    if gaps:
        numbers = numbers.copy("F") if slab.numbers and numbers is slab.numbers.values else numbers
        for at, gap in gaps.items() if reading.na else ():
            numbers[gap, at] = np.nan
    for cells in slab.frame.iter_columns():
        match roles.kinds[cells.name].name if cells.name in roles.kinds else None:
            case "category":
                labels[cells.name] = _labels(cells, reading.na)
            case "key":
                labels[cells.name] = labels_of(cells, reading.na)
            case "number" if cells.name in roles.codes and as_text(cells).str.contains("^0[0-9]").any():
                raise UnsettledRow(0, "some of its numbers begin with zeros, as codes do.", cells.name)
            case "pairs":
                pairs = _pairs(cells)
            case "empty":
                _check_empty(cells, reading.na)
    return Typed(numbers, gaps, labels, pairs, None if gaps else sums)


def _numbers(slab: Slab, roles: Roles, reading: Reading) -> np.ndarray:
    places, (names, values) = roles.numeric, slab.numbers or ((), None)
    if values is not None and len(names) == len(places):
        return values
    numbers, ready = np.empty((len(slab), len(places)), order="F"), set(names)
    if values is not None:
        numbers[:, [places[column] for column in names]] = values
    rest = [column for column in places if column not in ready]
    found = as_floats([slab.frame.get_column(column) for column in rest], roles.kinds, reading)
    for column, floats in zip(rest, found, strict=True):
        numbers[:, places[column]] = floats.to_numpy()
    return numbers


def _gaps(numbers: np.ndarray, sound: np.ndarray, roles: Roles, na: tuple[str, ...]) -> dict[int, np.ndarray]:
    if not na and sound.all():
        return {}
    gaps = {}
    for column, at in roles.numeric.items():
        kind, values = roles.kinds[column], numbers[:, at]
        markers = numeric_markers(na, kind.spelling) if kind.name == "number" else []
        if sound[at] and not markers:
            continue
        gap = np.isnan(values) | np.isin(values, markers) if markers else np.isnan(values)
        if (infinite := np.isinf(values) & ~gap).any():
            row = int(infinite.argmax())
            message = f"{values[row]} is not a finite number. If it means missing, add --na={values[row]}."
            raise RowError(row, message, column)
        if gap.any():
            gaps[at] = gap
    return gaps


def labels_of(cells: pl.Series, na: tuple[str, ...] = ()) -> Labels:
    """If all are whole numbers, each row has a level of its own, of that type."""
    if (
        len(cells)
        and not (na or cells.has_nulls())
        and (cells.dtype.is_numeric() or cells.dtype == pl.String)
    ):
        whole = cells.cast(pl.Int64, strict=False)
        if not whole.has_nulls() and (cells.dtype.is_integer() or whole.cast(cells.dtype).equals(cells)):
            return Labels(whole, np.arange(len(cells)))
    if cells.dtype.is_float():  # Floats are how pandas holds whole numbers with gaps.
        cells = cells.fill_nan(None)
        whole = cells.cast(pl.Int64, strict=False)
        cells = whole if whole.cast(cells.dtype).equals(cells) else cells
    return _labels(cells, na)


def _labels(cells: pl.Series, na: tuple[str, ...]) -> Labels:
    distinct, codes = _distinct(cells)
    names = as_levels(distinct, na)
    if names is distinct:
        return Labels(names, codes)
    levels, merged = _distinct(names)
    return Labels(levels, codes if len(levels) == len(names) else merged.take(codes))


def _distinct(cells: pl.Series) -> Labels:
    """The texts that occur, and perhaps some more. A missing one is empty."""
    dtype = cells.dtype
    if isinstance(dtype, pl.Enum) and not cells.has_nulls() and len(dtype.categories) <= len(cells):
        return Labels(dtype.categories, _codes(cells))
    if isinstance(dtype, pl.Categorical | pl.Enum | pl.Boolean):
        return _coded(cells)
    text = as_text(cells)
    text = text.fill_null("") if text.has_nulls() else text
    distinct = text.unique(maintain_order=True) if len(text) > 1 else text
    if len(distinct) == len(text):
        return Labels(distinct, np.arange(len(text)))
    return Labels(distinct, _codes(text.cast(pl.Enum(distinct))))


def _coded(cells: pl.Series) -> Labels:
    """For cells that are codes already, so that only the distinct ones become text."""
    distinct = cells.unique(maintain_order=True) if len(cells) > 1 else cells
    names, positions = _distinct(distinct.cast(pl.String))
    if distinct is cells:
        return Labels(names, positions)
    keys = _codes(distinct)
    lookup = np.empty(keys.max() + 2, np.intp)
    lookup[keys] = positions
    return Labels(names, lookup.take(_codes(cells)))


def _codes(cells: pl.Series) -> np.ndarray:
    """The numbers by which the cells are held, and −1 for a missing one."""
    codes = cells.to_physical()
    return (codes.cast(pl.Int64).fill_null(-1) if codes.has_nulls() else codes).to_numpy().astype(np.intp)


def _pairs(cells: pl.Series) -> Sparse:
    if cells.dtype != PAIRS:
        raise RowError(0, "it does not hold the index:value pairs of svmlight text.", cells.name)
    lengths = cells.list.len()
    index, value = cells.filter(lengths > 0).explode().struct.unnest()
    starts = np.append(0, lengths.to_numpy().cumsum()).astype(np.int32)
    return Sparse(value.to_numpy(), index.to_numpy().astype(np.int32), starts, MAX_INDEX + 1)


def _check_empty(cells: pl.Series, na: tuple[str, ...]) -> None:
    slab = Slab(cells.to_frame(), len(cells))
    if cells.null_count() < len(cells) and examine(slab, na)[cells.name].counts["filled"]:
        raise UnsettledRow(0, "the column was empty at the first reading, and is not now.", cells.name)
