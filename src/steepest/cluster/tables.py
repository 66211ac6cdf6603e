"""A table whose shares are read by workers, with the readers and the encoding of a single machine."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any, NamedTuple, TypeVar

import cloudpickle
from dask.task_spec import TaskRef

from steepest.cluster import predictions
from steepest.cluster.dask_frames import Partitions
from steepest.cluster.files import deal
from steepest.cluster.merging import joined
from steepest.cluster.shards import Held, Shards
from steepest.cluster.shares import Share, Spilled, run_share
from steepest.cluster.workers import Workers
from steepest.data.blocks import Block, one_block
from steepest.data.dataset import Dataset, Shape
from steepest.data.deals import numbered
from steepest.design.survey import Survey
from steepest.readers.output import Destination
from steepest.readers.rows import Ledger, Selection, read_rows
from steepest.readers.sources import Table
from steepest.readers.totals import SHEET_ROWS, Totals

T = TypeVar("T")


class _FirstPass(NamedTuple):
    survey: Survey
    ledgers: list[Ledger]
    entries: int
    outsized: dict[str, bool]
    """For parts that began a share, whether the last row seen dwarfs the others in it, as totals would."""

    def then(self, other: _FirstPass) -> _FirstPass:
        survey, entries = joined(self.survey, other.survey), self.entries + other.entries
        return _FirstPass(survey, self.ledgers + other.ledgers, entries, self.outsized | other.outsized)


def _first_pass(blank: Survey, selection: Selection, table: Table) -> _FirstPass:
    survey, ledger, entries, totals = deepcopy(blank), Ledger(), 0, Totals(table)
    for rows in read_rows(table, survey.roles, selection, ledger, "Reading"):
        if rows.place.part == table.parts[0].name:
            totals.add(rows.typed.numbers, rows.place)
        sparse = survey.add(rows).sparse
        entries += sparse.entries if sparse else 0
    survey.sums = survey.sums if survey.summing else None
    outsized = {totals.place.part: (totals.last / 3 > totals.largest).sum() >= 2} if totals.place else {}
    return _FirstPass(survey, [ledger], entries, outsized)


class Spread:
    """What `Table.shares` offers."""

    def __init__(self, table: Table, workers: Workers) -> None:
        self.table, self.workers = table, workers
        self.heights: list[int] | None = None
        self.used: list[int] = []

    def _shares(self) -> Iterator[tuple[Share, TaskRef | None]]:
        """Made afresh each time, since columns are renamed to match a model."""
        reading = self.table.reading
        for is_frame, parts in groupby(self.table.parts, lambda part: isinstance(part, Partitions)):
            if not is_frame:
                for own in deal(list(parts), self.workers.threads):
                    heights = [stretch.height for stretch in own]
                    yield Share(reading, own, None if None in heights else sum(filter(None, heights))), None
                continue
            for part in parts:
                assert isinstance(part, Partitions)
                firsts = accumulate((height for _, height in part.filled), initial=1)
                for (rows, height), first in zip(part.filled, firsts, strict=False):
                    yield Share(reading, [], height, part.columns, first), rows

    def calls(self) -> list[tuple]:
        """Arguments for `run_share`. There is a share even if there are no rows."""
        shares = list(self._shares()) or [(Share(self.table.reading, [], 0), None)]
        firsts = accumulate(self.heights or [0] * len(shares), initial=0)
        return [
            (cloudpickle.dumps(replace(share, first_id=first)), rows)
            for (share, rows), first in zip(shares, firsts, strict=False)
        ]

    def fold(self, work: Callable[[Table], T], merge: Callable[[T, T], T]) -> T:
        if self.table.progress:
            self.table.progress("Reading on the workers", 0.0)
        try:
            return self.workers.fold(partial(run_share, work), self.calls(), merge, "read")
        finally:
            for part in self.table.parts:  # Of a file that is gone, a worker's own error says more.
                if not (sys.exception() and hasattr(part, "path") and not part.path.exists()):
                    part.check_unchanged()

    def first_pass(self, blank: Survey, selection: Selection) -> tuple[Survey, Ledger, int]:
        survey, ledgers, entries, outsized = self.fold(
            partial(_first_pass, blank, selection), _FirstPass.then
        )
        for part in (part for part in self.table.parts if outsized.get(part.name)):
            # No worker need have seen all of the part, so whether that row is its total is settled here.
            ledger = Ledger()
            for _ in read_rows(Table([part], self.table.reading), blank.roles, selection, ledger, "Reading"):
                if ledger.total > SHEET_ROWS:
                    break
        self.heights, self.used = [ledger.total for ledger in ledgers], [ledger.used for ledger in ledgers]
        return survey, sum(ledgers, Ledger()), entries

    def dataset(self, shape: Shape, blocks_of: Callable[[Table], Iterator[Block]]) -> Dataset:
        """The rows are read again and encoded only if a pass asks for them."""

        def encode(first: int, used: int, share: bytes, rows: Any) -> Dataset:
            def blocks(table: Table) -> Iterator[Block]:
                return numbered(blocks_of(table), first)

            if rows is not None:
                return run_share(lambda table: Held(one_block(list(blocks(table)))), share, rows)
            return Spilled(shape._replace(rows=used), share, blocks)

        shares = zip(accumulate(self.used, initial=0), self.used, self.calls(), strict=False)
        calls = [(first, used, *call) for first, used, call in shares if used]
        return Shards(self.workers, partial(self.workers.map, encode, calls, "encode"), shape)

    def predict(self, on: predictions.Predict, consume: Callable[..., Any], out: Destination | None) -> Any:
        def start(work: Callable[[int, Table], Any]) -> list[TaskRef]:
            calls = [(number, *call) for number, call in enumerate(self.calls())]
            return self.workers.map(lambda at, *call: run_share(partial(work, at), *call), calls, "predict")

        return predictions.deliver(self.workers, start, on, consume, out)


def spread(table: Table, workers: Workers) -> Table:
    return replace(table, shares=Spread(table, workers))
