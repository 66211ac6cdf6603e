"""Predictions made on the workers, and written by them if they go to a file or a folder."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from dask.task_spec import TaskRef

from steepest.cluster.workers import Workers, whoever
from steepest.data.dataset import add_each
from steepest.errors import InputError
from steepest.readers import output
from steepest.readers.formats.part import piece_rows
from steepest.readers.output import Destination
from steepest.readers.sources import Table

Frames = Iterator[pl.DataFrame]
Predict = Callable[[Table, Callable[[Frames], Any]], tuple[Any, tuple]]
"""Hands a table's predictions to a function, and returns its result and some counts."""
Start = Callable[[Callable[[int, Table], Any]], list[TaskRef]]
"""Runs a function of each share's number and table."""


def deliver(
    workers: Workers, start: Start, on: Predict, consume: Callable[[Frames], Any], out: Destination | None
) -> tuple[Any, tuple]:
    """What `on` would give for the whole table. `consume` writes to `out`, if that is given."""
    path = Path(out or "").expanduser().resolve()
    if out is None or out == "-" or (path.exists() and not path.is_file()):
        return _fetch(workers, start(lambda _, table: on(table, list)), consume)
    as_folder = os.fspath(out).endswith(("/", os.sep))
    separator = None if as_folder else output.separator_of(out)
    drafts = path.with_name(f".steepest-{secrets.token_hex(6)}.tmp")
    drafts.mkdir()
    try:
        done = start(
            lambda at, table: on(table, partial(_write, drafts / f"part-{at:05}.parquet", separator))
        )
        written, counts = zip(*workers.each(lambda own: own, [(own,) for own in done], "count"), strict=True)
        files, heads, quoted = zip(*([own for own in written if len(own[1])] or written[:1]), strict=True)
        if as_folder:
            for other in set(drafts.iterdir()) - set(files):
                other.unlink()
            drafts.rename(path)
        elif separator is None:
            output.write_frames(chain([heads[0].clear()], *map(_read_back, files)), out)
        else:
            with output.atomic(out) as whole:
                quoted += (output.write_text(iter([heads[0].clear()]), whole, separator),)
                for file in files:
                    with file.open("rb") as part:
                        shutil.copyfileobj(part, whole, 2**20)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
    return output.quoting_notes(sum(quoted)), reduce(add_each, counts)


def _fetch(workers: Workers, done: list[TaskRef], consume: Callable[[Frames], Any]) -> tuple[Any, tuple]:
    """One share at a time, once all have succeeded."""
    found = workers.each(lambda own: (sum(map(len, own[0])), own[1]), [(own,) for own in done], "count")
    filled = [share for share, (rows, _) in zip(done, found, strict=True) if rows] or done[:1]
    frames = (frame for share in filled for frame in workers.each(lambda own: own[0], [(share,)], "fetch")[0])
    return consume(frames), reduce(add_each, (counts for _, counts in found))


def _write(file: Path, separator: str | None, frames: Frames) -> tuple[Path, pl.DataFrame, int]:
    """Returns the file, its first row, and how many cells were quoted."""
    if not file.parent.is_dir():
        raise InputError(
            f"{whoever()} cannot see the folder {file.parent.parent}. "
            "Write to a shared file system, or to standard output."
        )
    first = next(frames)
    if separator is None:
        output.write_frames(chain([first], frames), file)
        return file, first.head(1), 0
    with output.atomic(file) as text:
        return file, first.head(1), output.write_text(chain([first], frames), text, separator, header=False)


def _read_back(file: Path) -> Frames:
    source = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    yield from source.collect_batches(chunk_size=piece_rows(len(source.collect_schema())))
