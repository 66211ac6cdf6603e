"""Notice rows that sum the others. As data they would outweigh them all."""

import re

import numpy as np

from steepest.readers.formats.margins import TOTAL, agree
from steepest.readers.formats.part import RowError, Want
from steepest.readers.scan import Place, scan
from steepest.readers.sources import Table

SHEET_ROWS = 1 << 20
"""A longer table did not come from a spreadsheet."""
_SECTION_ROWS = 2000
"""The first subtotal is looked for among so many rows."""
_FEWEST_ROWS, _MOST_COLUMNS, _MOST_SUSPECTS = 8, 12, 5


class Totals:
    """Follows the last few numeric columns of each part, for a total at its end or in its first section."""

    def __init__(self, table: Table) -> None:
        self.table, self.rows, self.last_row = table, 0, 0
        self.place: Place | None = None
        self.head = self.sums = self.largest = self.last = np.zeros(0)

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, numbers: np.ndarray, place: Place) -> None:
        if not numbers.size:
            return
        numbers = numbers[:, -_MOST_COLUMNS:]
        if self.place is None or place.part != self.place.part:
            self.check()
            self.rows, self.head = 0, numbers[:0]
            self.sums = self.largest = self.last = np.zeros(numbers.shape[1])
        if self.rows < _SECTION_ROWS:
            self.head = np.vstack([self.head, numbers[: _SECTION_ROWS - self.rows]])
        self.place, self.rows, self.last_row = place, self.rows + len(numbers), len(numbers) - 1
        if self.rows <= SHEET_ROWS:
            sums = np.einsum("ij->j", numbers[:-1])
            self.sums = (
                self.sums + self.last + (np.nansum(numbers[:-1], axis=0) if np.isnan(sums).any() else sums)
            )
            near = np.fmax.reduce(numbers[-256:-1], initial=0.0)
            self.largest = np.fmax(np.fmax(self.largest, self.last), near)
            self.last = np.where(np.isnan(numbers[-1]), 0.0, numbers[-1])

    @np.errstate(over="ignore", invalid="ignore")
    def check(self) -> None:
        """After a part's last rows. A total dwarfs its terms, unlike the end of a series that doubles."""
        if self.place is None:
            return
        head = np.where(np.isnan(self.head), 0.0, self.head)
        running, enough = head.cumsum(axis=0), max(1, min(2, head.shape[1] - 1))
        # A total stands below the two or more rows that it sums, or first, above them.
        below = (agree(head[2:], running[1:-1]) & (head[2:] != head[1:-1])).sum(axis=1) >= enough
        rest = np.vstack([running[2:], self.sums + self.last]) - head[0]
        first = ((agree(head[0], rest) & (head[:1] != head[1:2]).all(axis=0)).sum(axis=1) >= enough).any()
        if suspects := [0] * int(first) + (2 + np.flatnonzero(below)[:_MOST_SUSPECTS]).tolist():
            self._refuse_labelled(suspects, self.place.part)
        summed = agree(self.last, self.sums) & (self.last / 3 > self.largest)
        if _FEWEST_ROWS <= self.rows <= SHEET_ROWS and summed.sum() >= 2:
            message = (
                "its numbers are the sums of the rows above. Remove it; in a sheet, you can label it Total."
            )
            raise self.place.fault(RowError(self.last_row, message))

    def _refuse_labelled(self, rows: list[int], name: str) -> None:
        """A few rows may add up by chance, so it takes a label such as 'East Total' too, in any column."""
        part = next(part for part in self.table.parts if part.name == name)
        for frame, place in scan(
            Table([part], self.table.reading), Want(part.columns), lambda slab: slab.frame, ""
        ):
            for row in (row - place.first_id for row in rows if 0 <= row - place.first_id < frame.height):
                for column, cell in frame[row].to_dict().items():
                    if (
                        not cell.dtype.is_temporal()
                        and isinstance(text := cell[0], str)
                        and re.search(TOTAL, text)
                    ):
                        raise place.fault(
                            RowError(row, f"rows such as {text!r} add up the others. Remove them.", column)
                        )
            if place.first_id + frame.height > rows[-1]:
                return
