"""Row blocks in temporary files, row-major and binary, from which any runs of rows can be read back."""

import os
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import numpy as np

from steepest.data.blocks import Block, Sparse

Span = tuple[int, int]


class _Column:
    """An array on disk that grows at its end. Its file has no name, so it cannot outlive the process."""

    def __init__(self, like: np.ndarray) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile(prefix="steepest-")  # noqa: SIM115
        self.dtype, self.rest = like.dtype, like.shape[1:]
        self.row_bytes = like.itemsize * int(np.prod(self.rest))
        self.lock = threading.Lock()

    def append(self, values: np.ndarray) -> None:
        try:
            # In slabs, so that a column-major array is turned in cache.
            step = max(16, 2**18 // max(1, self.row_bytes))
            for begin in range(0, len(values) if self.row_bytes else 0, step):
                self.file.write(np.ascontiguousarray(values[begin : begin + step], self.dtype).data)
            self.file.flush()
        except OSError as error:
            where = f"the temporary folder {tempfile.gettempdir()} (TMPDIR chooses another)"
            raise OSError(error.errno, error.strerror, where) from None

    def read(self, spans: Sequence[Span]) -> np.ndarray:
        out = np.empty((sum(end - begin for begin, end in spans), *self.rest), self.dtype)
        room, size = out.reshape(-1).view(np.uint8).data, self.row_bytes
        for begin, end in spans:
            at, left = begin * size, (end - begin) * size
            while left:
                count = self._read_into(room[:left], at)
                if not count:
                    raise OSError("A temporary file was cut short.")
                room, at, left = room[count:], at + count, left - count
        return out

    def _read_into(self, room: memoryview, at: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self.file.fileno(), [room], at)
        with self.lock:
            self.file.seek(at)
            return self.file.readinto(room)  # type: ignore[attr-defined]


class Spill:
    def __init__(self) -> None:
        self.rows = self.entries = self.width = self.bytes = 0
        self._columns: dict[str, _Column] = {}

    def append(self, block: Block) -> None:
        fields = block.arrays()
        if block.sparse:
            values, columns, starts, width = block.sparse.trimmed()
            bounds = np.stack([starts[:-1], starts[1:]], axis=1).astype(np.int64) + self.entries
            fields |= {"values": values, "columns": columns, "bounds": bounds}
            self.entries, self.width = self.entries + values.size, max(self.width, width)
        for name, array in fields.items():
            if name not in self._columns:
                self._columns[name] = _Column(array)
            self._columns[name].append(array)
            self.bytes += array.nbytes
        self.rows += len(block)

    def read(self, spans: Sequence[Span]) -> Block:
        """The rows of these spans, as one block."""
        own = {
            name: column.read(spans)
            for name, column in self._columns.items()
            if name not in ("values", "columns")
        }
        sparse = None
        if (bounds := own.pop("bounds", None)) is not None:
            ends = np.cumsum([end - begin for begin, end in spans])
            cells = list(
                zip(bounds[np.append(0, ends[:-1]), 0].tolist(), bounds[ends - 1, 1].tolist(), strict=True)
            )
            starts = np.zeros(len(bounds) + 1, np.int32)
            np.cumsum(bounds[:, 1] - bounds[:, 0], out=starts[1:])
            sparse = Sparse(
                self._columns["values"].read(cells), self._columns["columns"].read(cells), starts, self.width
            )
        return Block.of(own, sparse)

    def spans(self, size: int, least_rows: int = 1) -> list[Span]:
        """All rows, in spans of about `size` bytes."""
        step = max(least_rows, size * self.rows // max(1, self.bytes))
        return [(begin, min(begin + step, self.rows)) for begin in range(0, self.rows, step)]

    def close(self) -> None:
        for column in self._columns.values():
            with suppress(OSError):  # A full disk has been reported already.
                column.file.close()
