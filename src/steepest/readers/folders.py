"""The files that a path, a pattern or a folder stands for."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from steepest.errors import InputError

_NOT_DATA = (".md", ".json", ".crc", ".html", ".yaml", ".yml", ".log")


def files_of(source: str) -> list[Path]:
    if re.match(r"[a-zA-Z][\w+.-]+://", source):
        raise InputError(f"{source} is a URL, and only local files are read. Download it first.")
    path = Path(os.path.expanduser(source))
    if source and path.exists():
        found = [path]
    else:
        found = [Path(match) for match in glob.glob(str(path), recursive=True)] if source else []
        if not found:
            raise InputError(
                f"No file matches {source!r}." if "*" in source else f"There is no file {source!r}."
            )
    files = {file for match in found for file in (_folder(match) if match.is_dir() else [match])}
    if not files:
        raise InputError(f"The folder {source!r} holds no data files.")
    # Numbers in names sort as numbers, so that part-10 follows part-9.
    return sorted(
        files, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), file)
    )


def _folder(folder: Path) -> Iterator[Path]:
    """The files below a folder, without hidden ones and the markers and descriptions kept beside parts."""
    for path in folder.iterdir():
        if path.name.startswith((".", "_", "~$")) or path.name.upper().startswith(("README", "LICENSE")):
            continue
        if path.is_dir():
            yield from _folder(path)
        elif path.suffix.lower() not in _NOT_DATA:
            yield path
