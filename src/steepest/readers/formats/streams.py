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
from steepest.readers.limits import MAX_LINE_BYTES
from steepest.readers.names import listing

_LARGEST_CHUNK = 2**24
_DATA = re.compile(rb"[^\s,;]")
# A quoted cell may hold line breaks. Past this length, an open quote is taken for an inch mark.
_LONGEST_QUOTED = 2**20


class Chunk(NamedTuple):
    text: bytes
    reached: float
    """The share of the file that is read with it."""
    last: bool
    quoted: bool
    """Whether it holds a quote."""


def has_old_line_ends(head: list[str]) -> bool:
    return any(line.endswith("\r") for line in head)


def undecodable(name: str, encoding: str | None) -> InputError:
    return InputError(
        f"{name} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, "
        "such as latin-1, cp1252 or utf-16; or, if it is not text, its --format."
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
            raise undecodable(name, encoding) from None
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
        text = io.TextIOWrapper(stream, encoding or "utf-8", newline="")
        while line := text.readline(MAX_LINE_BYTES):
            _check_length(line, name)
            lines.append(line)
            size += len(line)
            if len(lines) == count or (size > 2**21 and len(lines) >= 8):
                break
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
        if lines[0].count("\0") > 1:
            raise undecodable(name, encoding)
    return lines


def _check_length(line: str | bytes, name: str) -> None:
    if len(line) >= MAX_LINE_BYTES:
        raise InputError(f"{name} has a line of over {MAX_LINE_BYTES >> 20} MB, which is past the limit.")


def chunks(
    path: Path, name: str, encoding: str | None, skip: int, size: int, first: int = 0
) -> Iterator[Chunk]:
    """Chunks of about `size` bytes, after `skip` lines.

    A chunk ends where no quote is open. With an `encoding`, old Mac line ends count as line ends.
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
        texts = [lines(min(size, max(first, size // 8)) + 1).removeprefix(b"\xef\xbb\xbf")]
        while texts[0]:
            quotes, extra = texts[0].count(b'"') if b'"' in texts[0] else 0, 0
            while quotes % 2 and extra < _LONGEST_QUOTED and texts[-1]:
                texts.append(line())
                quotes, extra = quotes + texts[-1].count(b'"'), extra + len(texts[-1])
            reached, following = min(1.0, file.tell() / total), lines(size)
            yield Chunk(b"".join(texts), reached, not _DATA.search(following), quotes > 0)
            texts = [following]
