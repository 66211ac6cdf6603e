"""Notice rows that sum the others. As data they would outweigh them all."""

import numpy as np

from steepest.errors import InputError
from steepest.readers.cells import containing
from steepest.readers.formats.margins import SUBTOTAL
from steepest.readers.formats.part import RowError
from steepest.readers.scan import Place
from steepest.readers.typed import Typed

SHEET_ROWS = 1 << 20
"""A longer table did not come from a spreadsheet."""
_FEWEST_ROWS = 8
_MOST_COLUMNS = 12
_NEIGHBOURS = 256
"""Rows at the end of each piece, which show how large the terms of a total are."""


class Totals:
    """A last row of sums, whatever its label. It follows the last few numeric columns of each part."""

    def __init__(self) -> None:
        self.place: Place | None = None
        self.rows = self.last_row = 0
        self.sums = self.largest = self.last = np.zeros(0)

    def add(self, numbers: np.ndarray, place: Place) -> None:
        if not len(numbers):
            return
        numbers = numbers[:, -_MOST_COLUMNS:]
        if self.place is None or place.part != self.place.part:
            self.check()
            self.rows, self.sums = 0, np.zeros(numbers.shape[1])
            self.largest = self.last = self.sums
        self.place, self.rows, self.last_row = place, self.rows + len(numbers), len(numbers) - 1
        if self.rows <= SHEET_ROWS:
            above = numbers[:-1]
            with np.errstate(over="ignore", invalid="ignore"):
                self.sums = self.sums + self.last + _sums(above)
            near = np.fmax.reduce(above[-_NEIGHBOURS:], initial=0.0)
            self.largest = np.fmax(np.fmax(self.largest, self.last), near)
            self.last = np.where(np.isnan(numbers[-1]), 0.0, numbers[-1])

    def check(self) -> None:
        """After the last rows. A total dwarfs its terms, unlike the end of a series that doubles."""
        if self.place is None or not _FEWEST_ROWS <= self.rows <= SHEET_ROWS:
            return
        summed = _agree(self.last, self.sums) & (self.last / 3 > self.largest)
        if summed.sum() >= 2:
            message = (
                "its numbers are the sums of the rows above. Remove it; in a sheet, you can label it Total."
            )
            raise self.place.fault(RowError(self.last_row, message))


class Subtotals:
    """Rows labelled as totals, anywhere in the table, whose numbers show that they are."""

    def __init__(self) -> None:
        self.rows = self.marked = 0
        self.sums = self.totals = np.zeros(1)
        self.larger = np.zeros(1, bool)
        self.first: InputError | None = None

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, typed: Typed, used: np.ndarray, place: Place) -> None:
        self.rows += len(typed)
        if not typed.labels or self.rows > SHEET_ROWS:
            return
        numbers, marked = typed.numbers[:, -_MOST_COLUMNS:], np.zeros(len(typed), bool)
        self.sums = self.sums + (_sums(numbers) if typed.sums is None else typed.sums[-_MOST_COLUMNS:])
        for column, (levels, codes) in typed.labels.items():
            if (named := containing(levels, SUBTOTAL)).any():
                marked |= (own := named[codes])
                for row in np.flatnonzero(own & used)[: self.first is None].tolist():
                    message = f"rows such as {levels[int(codes[row])]!r} add up the others. Remove them."
                    self.first = place.fault(RowError(row, message, column))
        if marked.any():
            self.marked, self.totals = self.marked + int(marked.sum()), self.totals + _sums(numbers[marked])
            ours, others = (np.fmax.reduce(numbers[rows], initial=0.0) for rows in (marked, ~marked))
            self.larger = self.larger | (ours > others)

    def check(self) -> None:
        """After the last rows. With a grand total among them, they hold each other row twice."""
        if self.first is None or self.rows > SHEET_ROWS or 5 * self.marked > 2 * self.rows:
            return
        rest = self.sums - self.totals
        summed = (_agree(self.totals, rest) | _agree(self.totals, 2 * rest)) & self.larger
        if summed.sum() >= max(1, min(2, summed.size - 1)):
            raise self.first


def _sums(numbers: np.ndarray) -> np.ndarray:
    sums = np.einsum("ij->j", numbers)
    if (gaps := np.isnan(sums)).any():
        sums[gaps] = np.nansum(numbers[:, gaps], axis=0)
    return sums


@np.errstate(over="ignore", invalid="ignore")
def _agree(totals: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """A sheet shows its numbers rounded."""
    return np.abs(totals - sums) <= 1e-4 * np.abs(sums)
