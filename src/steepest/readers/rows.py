"""The rows of a table that a fit, a score or a prediction uses, and the count of those that it does not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from steepest.data.splits import held_out
from steepest.errors import InputError
from steepest.readers.cells import MISSING_LEVEL
from steepest.readers.formats.part import RowError, Slab, Want
from steepest.readers.names import counted
from steepest.readers.roles import Roles
from steepest.readers.scan import Place, scan
from steepest.readers.sources import Table
from steepest.readers.totals import Subtotals, Totals
from steepest.readers.typed import Typed, convert, want_of


@dataclass(frozen=True)
class Selection:
    missing: str = "drop"
    """What a missing number among the features does to its row: 'drop', 'fill' (keep it) or 'error'."""
    test_size: float | None = None
    seed: int = 0
    held_out: bool = False
    """Which side of the split to give."""


@dataclass
class Ledger:
    """What became of the rows read."""

    used: int = 0
    other_side: int = 0
    incomplete: int = 0
    weightless: int = 0
    empty: int = 0
    totals: int = 0
    log_weights: float = 0.0
    """Σ log w over the rows used, for the likelihood."""
    missing: Counter[str] = field(default_factory=Counter)
    """By column, the rows dropped for lack of a value."""

    def __add__(self, other: Ledger) -> Ledger:
        return Ledger(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @property
    def total(self) -> int:
        """The rows with data."""
        return self.used + self.other_side + self.weightless + self.incomplete

    def by_column(self) -> str:
        listed = ", ".join(f"{column!r} {count:,}" for column, count in self.missing.most_common(10))
        return listed + (f" and {len(self.missing) - 10:,} more columns" if len(self.missing) > 10 else "")

    def notes(self) -> list[str]:
        notes = (
            ("Left out {}.", "empty row", self.empty),
            ("Left out {} of totals, footnotes or repeated headings.", "row", self.totals),
            ("Dropped {} with missing values: {}.", "row", self.incomplete),
            ("Dropped {} of weight 0.", "row", self.weightless),
        )
        return [text.format(counted(count, noun), self.by_column()) for text, noun, count in notes if count]


@dataclass(frozen=True)
class Rows:
    """Typed rows that remember where they came from."""

    typed: Typed
    roles: Roles
    place: Place
    positions: np.ndarray | None = None
    """Among the rows of their piece, unless they are all of those."""
    carried: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.typed)

    def number(self, column: str) -> np.ndarray:
        return self.typed.numbers[:, self.roles.numeric[column]]

    def refuse(self, wrong: np.ndarray, column: str, message: Callable[[int], str]) -> None:
        """Report the first row that is wrong, if there is one."""
        if wrong.any():
            raise self.fault(int(wrong.argmax()), column, message)

    def fault(self, at: int, column: str, message: Callable[[int], str]) -> InputError:
        row = at if self.positions is None else int(self.positions[at])
        return self.place.fault(RowError(row, message(at), column))


def read_rows(
    table: Table, roles: Roles, selection: Selection, ledger: Ledger, label: str, carry: Sequence[str] = ()
) -> Iterator[Rows]:
    """The selected rows, a piece at a time. Without a target no row is dropped."""

    def work(slab: Slab) -> tuple[Typed, pl.DataFrame | None]:
        return convert(slab, roles, table.reading), Want(carry).of(slab.frame) if carry else None

    totals, subtotals = Totals(), Subtotals()
    for (typed, carried), place in scan(table, want_of(roles, carry), work, label):
        ledger.empty += place.empty
        ledger.totals += place.totals
        rows = Rows(typed, roles, place, carried=carried)
        keep = _keep(rows, selection, ledger)
        if roles.target is not None:
            totals.add(typed.numbers, place)
            subtotals.add(typed, keep, place)
        if not keep.all():
            positions = np.flatnonzero(keep)
            rows = replace(rows, typed=rows.typed.take(positions), positions=positions)
        ledger.used += len(rows)
        if roles.weights is not None and roles.target is not None:
            ledger.log_weights += float(np.log(rows.number(roles.weights)).sum())
        if len(rows):
            yield rows
    totals.check()
    subtotals.check()


def _keep(rows: Rows, selection: Selection, ledger: Ledger) -> np.ndarray:
    roles, keep = rows.roles, np.ones(len(rows), bool)
    numeric = list(roles.numeric) if rows.typed.gaps else []
    first = len(roles.dense) if selection.missing == "fill" else 0
    gaps = {numeric[at]: gap for at, gap in rows.typed.gaps.items() if at >= first}
    if roles.target is None and roles.weights is not None:
        gaps.pop(roles.weights, None)  # Only a prediction interval uses it, and can do without.
    if roles.target is not None and roles.target in rows.typed.labels:
        levels, codes = rows.typed.labels[roles.target]
        gaps[roles.target] = (levels == MISSING_LEVEL).to_numpy()[codes]
    for column, gap in gaps.items():
        if selection.missing == "error":
            rows.refuse(gap, column, lambda _: "the value is missing, and --missing is error.")
        if roles.target is None:
            rows.refuse(gap, column, lambda _: "the value is missing, and a prediction needs it.")
        if count := int(np.count_nonzero(gap)):
            ledger.missing[column] += count
            keep &= ~gap
    ledger.incomplete += len(rows) - int(np.count_nonzero(keep))
    if roles.weights is not None:
        weights = rows.number(roles.weights)
        rows.refuse(weights < 0, roles.weights, lambda at: f"the weight {weights[at]:g} is negative.")
        if roles.target is not None:
            ledger.weightless += int(np.count_nonzero(keep & (weights == 0)))
            keep &= weights > 0
    if roles.exposure is not None:
        exposure = rows.number(roles.exposure)
        wrong = exposure < 0 if roles.target is None else exposure <= 0
        rows.refuse(keep & wrong, roles.exposure, lambda at: f"the exposure {exposure[at]:g} is not above 0.")
    if selection.test_size is not None:
        ids = rows.place.first_id + np.arange(len(rows))
        other = keep & (held_out(ids, selection.test_size, selection.seed) != selection.held_out)
        ledger.other_side += int(np.count_nonzero(other))
        keep &= ~other
    return keep
