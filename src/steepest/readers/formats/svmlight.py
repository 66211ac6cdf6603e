"""svmlight (LIBSVM) text, as a table of two columns: each row's index:value pairs, and its label."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from steepest.readers.formats.part import PIECE_CELLS, Part, Piece, RowError, Slab, Want
from steepest.readers.formats.streams import chunks, decoded, line_encoding
from steepest.readers.limits import MAX_INDEX
from steepest.readers.reading import Reading

PAIRS = pl.List(pl.Struct({"index": pl.Int64, "value": pl.Float64}))
_LINE = re.compile(r"\s*[-+.\deE]+(?:\s+(?:qid|[1-9]\d*|0):[-+.\deE]+)*\s*")


def looks_like_svmlight(head: list[str]) -> bool:
    lines = [text for line in head[:20] if (text := line.partition("#")[0].strip())]
    return all(map(_LINE.fullmatch, lines)) and any(line.count(":") > 1 for line in lines)


class Svmlight(Part):
    typed = False

    def __init__(self, path: Path, name: str, head: list[str], reading: Reading) -> None:
        super().__init__(name, ["features", "label"])
        self.watch(path)
        self.skip, self.encoding = reading.skip or 0, line_encoding(head, reading.encoding)
        self.first_row = self.skip + 1

    def _pieces(self, want: Want) -> Iterator[Piece]:
        for chunk in chunks(self.path, self.name, self.encoding, self.skip, PIECE_CELLS * 2):
            yield Piece(partial(self._read, chunk.text, want), chunk.reached)

    def _read(self, chunk: bytes, want: Want) -> Slab:
        lines = pl.Series([decoded(chunk, self.name).removesuffix("\n")]).str.split("\n").explode()
        lines = lines.str.replace(r"#.*", "").str.replace_all(r"\s+qid:\S+", "").str.strip_chars()
        kept = (lines != "").arg_true().to_numpy()
        tokens = lines.gather(kept).str.replace_all(r"\s{2,}|\t", " ").str.split(" ")
        labelled = ~tokens.list.first().str.contains(":", literal=True)
        labels = tokens.list.first().set(~labelled, None)
        pairs = tokens.list.slice(pl.lit(labelled.cast(pl.Int64)))
        starts = np.append(0, np.cumsum(pairs.list.len().to_numpy(), dtype=np.int64))
        flat = pairs.filter(pairs.list.len() > 0).explode()
        index, value = flat.str.splitn(":", 2).struct.unnest()
        index, value = index.cast(pl.Int64, strict=False), value.cast(pl.Float64, strict=False)
        rows = np.repeat(np.arange(len(kept)), np.diff(starts))

        def refuse(wrong: np.ndarray, reason: str) -> None:
            if wrong.any():
                at = int(wrong.argmax())
                raise RowError(int(kept[rows[at]]), f"{flat[at][:60]!r} {reason}.")

        refuse((index.is_null() | ~value.is_finite().fill_null(False)).to_numpy(), "is not index:number")
        refuse((~index.is_between(0, MAX_INDEX)).to_numpy(), f"has an index outside 0 to {MAX_INDEX:,}")
        keys = rows * (MAX_INDEX + 1) + index.to_numpy()
        entries = pl.DataFrame({"index": index, "value": value}).to_struct()
        if (np.diff(keys) <= 0).any():
            order = np.argsort(keys, kind="stable")
            flat, entries = flat.gather(order), entries.gather(order)
            refuse(np.append(False, np.diff(keys[order]) == 0), "repeats an index of its row")
        grouped = pl.DataFrame({"row": rows, "pairs": entries}).set_sorted("row").group_by("row").agg("pairs")
        features = pl.DataFrame({"row": np.arange(len(kept))}).join(
            grouped, "row", "left", maintain_order="left"
        )
        frame = pl.DataFrame(dict(zip(self.columns, (features["pairs"].fill_null([]), labels), strict=True)))
        return Slab(want.of(frame), len(lines), kept)
