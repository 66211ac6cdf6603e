"""Writing results: whole or not at all, and never over an input."""

import errno
import io
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl

from steepest.errors import InputError

Destination = str | os.PathLike[str]
_FORMULA, _SIGNED_NUMBER = r"^[-+=@\t\r]", r"^[-+](?:[0-9.,' ]*[0-9](?:[eE][-+]?[0-9]+)?%?)?$"
_CONTROL = {chr(code): f"\\x{code:02x}" for code in (*range(9), 11, 12, *range(14, 32), *range(127, 160))}
_UNWRITTEN = (".xls", ".json", ".arrow", ".feather", ".gz", ".zst", ".zip")


def check_destination(out: Destination, inputs: Iterable[Destination]) -> None:
    """Refuse before the work starts what could not be written after it."""
    path = Path(out).expanduser()
    if out == "-":
        return
    if path.is_dir():
        raise InputError(f"{os.fspath(out)!r} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"{out} cannot be written: there is no folder {path.parent}.")
    if path.is_file():
        own, others = path.stat(), [os.stat(other) for other in inputs if os.path.exists(other)]
        with suppress(OSError, ValueError, AttributeError):
            others.append(os.fstat(sys.stdin.fileno()))
        if any(os.path.samestat(own, other) for other in others):
            raise InputError(f"{out} is an input, and would be overwritten. Choose another name.")


@contextmanager
def temporary_folder() -> Iterator[None]:
    """Names the folder in an error of writing to it."""
    try:
        yield
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            raise
        where = f"the temporary folder {tempfile.gettempdir()} (TMPDIR chooses another)"
        raise OSError(error.errno, error.strerror, where) from None


@contextmanager
def atomic(out: Destination) -> Iterator[IO[bytes]]:
    """A file that takes the place of `out` only once it is complete. '-' is standard output."""
    path = Path(out).expanduser()
    if out == "-" or (path.exists() and not path.is_file()):
        with ExitStack() as stack:
            with temporary_folder(), ExitStack() as unless_whole:
                yield (held := unless_whole.enter_context(tempfile.TemporaryFile()))
                held.seek(0)
                stack.push(unless_whole.pop_all())
            stream = sys.stdout.buffer if out == "-" else stack.enter_context(path.open("wb"))
            shutil.copyfileobj(held, stream)
            stream.flush()
        return
    path = path.resolve()
    draft = path.with_name(f".steepest-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(out)) from None
    finally:
        draft.unlink(missing_ok=True)


def separator_of(out: Destination) -> str | None:
    """As the name ends: None for Parquet and Excel, a tab for TSV, and by default a comma."""
    suffix = Path(out).suffix.lower()
    if suffix in _UNWRITTEN:
        raise InputError(f"{out}: tables are written as .csv, .tsv, .xlsx or .parquet.")
    return None if suffix in (".parquet", ".pq", ".xlsx") else "\t" if suffix == ".tsv" else ","


def write_frames(frames: Iterator[pl.DataFrame], out: Destination) -> list[str]:
    """There must be a frame. Returns notes."""
    separator = separator_of(out)
    with atomic(out) as file:
        if separator is not None:
            return quoting_notes(write_text(frames, file, separator, on_screen=out == "-"))
        if Path(out).suffix.lower() == ".xlsx":
            from steepest.readers.workbook import write_workbook

            write_workbook((pl.DataFrame(list(map(_as_text, frame))) for frame in frames), file)
        else:
            _write_parquet(frames, file)
        return []


def write_text(
    frames: Iterator[pl.DataFrame],
    file: IO[bytes],
    separator: str,
    header: bool = True,
    on_screen: bool = False,
) -> int:
    """Returns how many cells were quoted, lest a spreadsheet run them."""
    quoted = 0
    for frame in frames:
        texts = [pl.Series(frame.columns), *(_as_text(column) for column in frame.iter_columns())]
        for at, text in enumerate(texts):
            if text.dtype == pl.String:
                if (risky := text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).any():
                    quoted += int(risky.sum()) if at or header else 0
                    text = ("'" + text).zip_with(risky.fill_null(False), text)
                texts[at] = text.str.replace_many(_CONTROL) if on_screen else text
        frame = pl.DataFrame(dict(zip(texts[0], texts[1:], strict=True)))
        frame.write_csv(lines := io.BytesIO(), include_header=header, separator=separator)
        file.write(lines.getbuffer())  # Polars would not say which error it met.
        header = False
    return quoted


def quoting_notes(quoted: int) -> list[str]:
    note = (
        f"Put ' before {quoted:,} of the cells, which a spreadsheet would run. Parquet keeps them unchanged."
    )
    return [note] if quoted else []


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise InputError(f"Only .parquet can hold the column {column.name!r}, of the type {column.dtype}.")
    return column.cast(pl.String) if isinstance(column.dtype, pl.Categorical | pl.Enum) else column


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(frames)
    texts = [name for name, dtype in first.schema.items() if not dtype.is_numeric()]
    with ParquetWriter(file, first.to_arrow().schema, use_dictionary=texts) as writer:
        for frame in chain([first], frames):
            for (name, dtype), other in zip(first.schema.items(), frame.dtypes, strict=True):
                if other != dtype:
                    raise InputError(
                        f"The column {name!r} is {dtype} in one part and {other} in another. Write .csv."
                    )
            writer.write_table(frame.to_arrow())
