"""Notice a last row that sums the others, whatever its label. As data it would outweigh them all."""

import numpy as np

from steepest.tables.readers.part import RowError
from steepest.tables.scan import Place

SHEET_ROWS = 1 << 20
"""A longer table did not come from a spreadsheet."""
_FEWEST_ROWS = 8
_MOST_COLUMNS = 12
_NEIGHBOURS = 256
"""Rows at the end of each piece, which show how large the terms of a total are."""


class Totals:
    """Follows the last few numeric columns of each part."""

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


def _sums(numbers: np.ndarray) -> np.ndarray:
    sums = np.einsum("ij->j", numbers)
    if (gaps := np.isnan(sums)).any():
        sums[gaps] = np.nansum(numbers[:, gaps], axis=0)
    return sums


@np.errstate(over="ignore", invalid="ignore")
def _agree(totals: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """A sheet shows its numbers rounded."""
    return np.abs(totals - sums) <= 1e-4 * np.abs(sums)
