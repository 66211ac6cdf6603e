"""A text file, compressed or not, as chunks of whole lines in UTF-8."""

import gzip
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from steepest.errors import InputError
from steepest.readers.formats.delimiters import well_quoted
from steepest.readers.limits import MAX_LINE_BYTES
from steepest.readers.names import listing

_LARGEST_CHUNK, _SHORT = 2**24, 2**12
_DATA = re.compile(rb"[^\s,;]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


class Chunk(NamedTuple):
    text: bytes
    reached: float
    """The share of the file that is read with it."""
    last: bool
    quoted: bool
    """Whether it holds a quote."""
    number: int
    before: str
    """The start of the line before it."""


def line_encoding(head: list[str], encoding: str | None) -> str | None:
    """For `chunks`, which finds the line ends of old Macs only in text that it decodes."""
    return encoding or ("utf-8" if any(line.endswith("\r") for line in head) else None)


def decoded(text: bytes, name: str) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise _undecodable(name, None) from None


def _undecodable(name: str, encoding: str | None) -> InputError:
    return InputError(
        f"{name} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, "
        "such as latin-1, cp1252 or utf-16."
    )


@contextmanager
def _unpacked(path: Path, name: str, encoding: str | None) -> Iterator[tuple[Any, IO[bytes]]]:
    """The content of a file, and the file itself."""
    damage: tuple[type[Exception], ...] = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        file, magic = stream, stream.peek(4)[:4]
        try:
            if magic[:2] == b"\x1f\x8b":
                stream = gzip.GzipFile(fileobj=file)
            elif magic == b"\x28\xb5\x2f\xfd":
                if sys.version_info >= (3, 14):
                    from compression import zstd
                else:
                    from backports import zstd
                stream, damage = zstd.ZstdFile(file), (EOFError, zstd.ZstdError)
            elif magic[:2] == b"PK" and magic[2:] in (b"\x03\x04", b"\x05\x06"):
                stream = _only_member(stack.enter_context(zipfile.ZipFile(file)), name)
            yield stack.enter_context(stream), file
        except UnicodeError:
            raise _undecodable(name, encoding) from None
        except damage as error:
            raise InputError(f"{name} is damaged or cut short: {error}.") from None


def _only_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    members = [
        member
        for member in archive.namelist()
        if not member.endswith("/") and not member.startswith("__MACOSX/") and Path(member).name[0] != "."
    ]
    if len(members) != 1:
        raise InputError(
            f"{name} must hold one file, but holds {listing(members) or 'none'}. Unpack it first."
        )
    try:
        return archive.open(members[0])
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(f"{name} cannot be unpacked: {error}.") from None


def head_lines(path: Path, name: str, encoding: str | None, count: int) -> list[str]:
    """The first lines, with their line ends as they are: fewer than `count` if they are very long."""
    lines, size = [], 0
    with _unpacked(path, name, encoding) as (stream, _):
        if not encoding and _is_binary(stream.peek(_SHORT)[:_SHORT]):
            raise InputError(
                f"{name} is not UTF-8 text, and not a Parquet, Arrow, Excel, Stata, SPSS or SAS file. "
                "Export its table as one of these or, if it is text in UTF-16, add --encoding utf-16."
            )
        text = io.TextIOWrapper(stream, encoding or "utf-8", newline="")
        while line := text.readline(MAX_LINE_BYTES):
            _check_length(line, name)
            lines.append(line)
            size += len(line)
            if len(lines) == count or (size > 2**21 and len(lines) >= 8):
                break
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def _is_binary(start: bytes) -> bool:
    return start.count(0) > 1 or bool(
        _CONTROL.search(start) and "\ufffd" in start.decode(errors="replace")[:-1]
    )


def _check_length(line: str | bytes, name: str) -> None:
    if len(line) >= MAX_LINE_BYTES:
        raise InputError(f"{name} has a line of over {MAX_LINE_BYTES >> 20} MB, which is past the limit.")


def chunks(
    path: Path,
    name: str,
    encoding: str | None,
    skip: int,
    size: int,
    first: int = 0,
    separator: str | None = None,
) -> Iterator[Chunk]:
    """Chunks of about `size` bytes, after `skip` lines.

    With a `separator`, cells may be quoted, and a chunk ends where no quote is open.
    """
    size, total = min(size, _LARGEST_CHUNK), max(1, path.stat().st_size)
    with _unpacked(path, name, encoding) as (stream, file):
        if encoding:
            stream = io.TextIOWrapper(stream, encoding)

        def line() -> bytes:
            text = stream.readline(MAX_LINE_BYTES)
            _check_length(text, name)
            return text.encode() if encoding else text

        def lines(size: int) -> bytes:
            if stream is file:  # Finding the end first saves a copy.
                begin = file.tell()
                length = file.seek(size, io.SEEK_CUR) - begin + len(line())
                file.seek(begin)
                return file.read(length)
            text = stream.read(size)
            return (text.encode() if encoding else text) + line()

        for _ in range(skip):
            line()
        # The first chunk is small, as a sample may want no more than `first` bytes.
        following = lines(min(size, max(first, size // 8)) + 1).removeprefix(b"\xef\xbb\xbf")
        number, before = 0, ""
        while following:
            text, is_open, quoted = b"", False, False
            # A short rest of the file is not left alone, so that a footer stays whole.
            while following and (not text or is_open or len(following) < min(size, _SHORT)):
                if separator and (is_open or b'"' in following):
                    start, quoted = int(is_open), True  # An open cell goes on as if its quote stood here.
                    following, is_open = well_quoted(b'"' * start + following, separator)
                    following, is_open = following[start:], is_open and len(text) < 2 * MAX_LINE_BYTES
                text, reached = text + following, min(1.0, file.tell() / total)
                following = lines(size)
            yield Chunk(text, reached, not _DATA.search(following), quoted, number, before)
            start = text.rfind(b"\n", 0, -1) + 1
            number, before = number + 1, text[start : start + _SHORT].replace(b"\r", b"").decode("latin-1")
