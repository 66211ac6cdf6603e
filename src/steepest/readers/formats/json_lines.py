"""JSON Lines: one object on each line, whose keys are the columns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from steepest.errors import InputError
from steepest.readers.formats.part import PIECE_CELLS, Part, Piece, Slab, Want, readable
from steepest.readers.formats.streams import Chunk, chunks, line_encoding
from steepest.readers.reading import Reading


class JsonLines(Part):
    def __init__(self, path: Path, name: str, head: list[str], reading: Reading) -> None:
        """Any line may bring a new key or another type, so all are read for them."""
        self.watch(path)
        self.name, self._skip = name, reading.skip or 0
        self._encoding = line_encoding(head, reading.encoding)
        self._types: dict[str, Any] = {}
        for chunk in self._chunks():
            try:
                schema = pl.scan_ndjson(chunk.text, infer_schema_length=None).collect_schema()
            except pl.exceptions.PolarsError as error:
                raise InputError(
                    f"{name} has a line that is not one JSON object: {str(error).splitlines()[0]}. "
                    "JSON has no NaN or Infinity; write null."
                ) from None
            for key, dtype in schema.items():
                types = {dtype, self._types.get(key, dtype)} - {pl.Null()} or {dtype}
                mixed = pl.Float64() if all(own.is_numeric() for own in types) else pl.String()
                self._types[key] = types.pop() if len(types) == 1 else mixed
        super().__init__(name, list(self._types))

    def _chunks(self) -> Iterator[Chunk]:
        found = chunks(self.path, self.name, self._encoding, self._skip, 4 * PIECE_CELLS)
        return (chunk for chunk in found if not chunk.text.isspace())

    def _pieces(self, want: Want) -> Iterator[Piece]:
        types = list(self._types.items())
        schema = dict(types[at] for at in self.places(want) or [0])

        def read(text: bytes) -> Slab:
            with readable(self.name):
                frame = pl.read_ndjson(text, schema=schema)
            return Slab(pl.DataFrame(dict(zip(want.columns, frame, strict=False))), frame.height)

        return (Piece(partial(read, chunk.text), chunk.reached) for chunk in self._chunks())
