"""Stata, SPSS and SAS files, through ReadStat."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from steepest.readers.formats.part import Part, Piece, Slab, Want, piece_rows, readable
from steepest.readers.names import listing

_ERRORS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError)


class Statistical(Part):
    """A column whose values all have labels is a category, in the order of the values."""

    def __init__(self, path: Path, name: str, form: str, encoding: str | None) -> None:
        self.watch(path)
        self.name, self._encoding = name, encoding
        with path.open("rb") as file:
            sas = "read_xport" if file.read(6) == b"HEADER" else "read_sas7bdat"
        self._reader = {"stata": "read_dta", "spss": "read_sav", "sas": sas}[form]
        _, self._meta = self._read(metadataonly=True)
        super().__init__(name, self._meta.column_names)
        labels = dict(self._meta.variable_value_labels) | (self._catalogue() if form == "sas" else {})
        partly: dict[str, None] = {}
        for frame, _ in self._frames(list(labels)) if labels else ():
            for cells in frame.iter_columns():
                if set(cells.drop_nulls().unique()) - {"", *labels[cells.name]}:
                    partly[cells.name] = None
        # Stata labels its missing values .a to .z too, under those letters.
        self._labels = {
            column: {code: own[code] for code in sorted(own, key=lambda code: (isinstance(code, str), code))}
            for column, own in labels.items()
            if column not in partly
        }
        if partly:
            self.notes.append(
                f"Only some values have labels, so the values count as they are: {listing(partly)}. "
                "--na names a code for missing."
            )

    def _read(self, **options: Any) -> tuple[pl.DataFrame, Any]:
        with readable(self.name, *_ERRORS):
            read = getattr(pyreadstat, self._reader)
            return read(self.path, output_format="polars", encoding=self._encoding, **options)

    def _catalogue(self) -> dict[str, dict[Any, str]]:
        """SAS keeps labels in a file of their own."""
        for path in filter(
            Path.exists, (self.path.with_suffix(".sas7bcat"), self.path.with_name("formats.sas7bcat"))
        ):
            with readable(str(path), *_ERRORS):
                formats = pyreadstat.read_sas7bcat(path, self._encoding, output_format="dict")[1].value_labels
            return {
                own: formats[form] for own, form in self._meta.variable_to_label.items() if form in formats
            }
        return {}

    def _frames(self, names: list[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        # ReadStat goes through the rows before each piece of a compressed file, so pieces are large.
        step, height = 4 * piece_rows(len(names)), self._meta.number_rows
        for begin in count(0, step):
            frame, _ = self._read(
                usecols=names or self._meta.column_names[:1], row_offset=begin, row_limit=step
            )
            last = frame.height < step or begin + step == height
            yield frame, 1.0 if last else (begin + step) / (height or begin + 2 * step)
            if last:
                return

    def order(self, column: str) -> list[str]:
        given = dict(zip(self.own, self._meta.column_names, strict=True))
        return list(self._labels.get(given.get(column, ""), {}).values())

    def _pieces(self, want: Want) -> Iterator[Piece]:
        names = [self._meta.column_names[at] for at in self.places(want)]

        def read(frame: pl.DataFrame) -> Slab:
            columns = map(self._labelled, map(frame.get_column, names))
            return Slab(pl.DataFrame(dict(zip(want.columns, columns, strict=True))), frame.height)

        return (Piece(partial(read, frame), reached) for frame, reached in self._frames(names))

    def _labelled(self, cells: pl.Series) -> pl.Series:
        if not (labels := self._labels.get(cells.name)) or not cells.count():
            return cells
        present = {code: labels.get(code) for code in cells.drop_nulls().unique()}
        return cells.replace_strict(present, default=None, return_dtype=pl.String).cast(pl.Categorical)
