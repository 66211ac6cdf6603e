"""The files that a path, a pattern or a folder stands for, and the columns that their folders name."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from steepest.errors import InputError
from steepest.readers.formats.part import Part
from steepest.readers.names import tidy

_NOT_DATA = (".md", ".json", ".crc", ".html", ".yaml", ".yml", ".log", ".ini", ".db", ".sas7bcat")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_NUMBER_OR_DATE = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?|\d{4}-\d\d-\d\d.*")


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


def add_partitions(parts: Sequence[Part], paths: Sequence[Path]) -> None:
    """A folder named year=2024 gives its files the column year, unless they have one."""
    folders = [
        re.findall(r"(?:^|/)([^/=]+)=([^/]*)", Path(os.path.abspath(path)).parent.as_posix())
        for path in paths
    ]
    named = [{tidy(unquote(key)): unquote(value) for key, value in own} for own in folders]
    for key in dict.fromkeys(key for own in named for key in own):
        values = {own.get(key) for own in named}
        known = (value for value in values if value and value != _NULL)
        dtype = pl.String if all(map(_NUMBER_OR_DATE.fullmatch, known)) else pl.Categorical
        for part, own in zip(parts, named, strict=True):
            if key in own and key.casefold() not in map(str.casefold, part.columns):
                if len(values) == 1:
                    part.aside = part.aside | {len(part.columns): "what a folder's name says of every row"}
                part.columns = [*part.columns, key]
                part.constants = [
                    *part.constants,
                    pl.Series([None if own[key] == _NULL else own[key]], dtype=dtype),
                ]
