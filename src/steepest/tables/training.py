"""From an open table to what a solver needs: a data set, its moments and its design."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from steepest.core.arrays import Arrays
from steepest.core.blocks import Block, Sparse
from steepest.core.dataset import Dataset, Shape
from steepest.core.moments import Moments
from steepest.errors import InputError
from steepest.tables.design import Design
from steepest.tables.kinds import Census, with_census
from steepest.tables.levels import read_as_text
from steepest.tables.names import counted
from steepest.tables.outcomes import less_offset
from steepest.tables.roles import Casting, Choices, Roles
from steepest.tables.rows import Ledger, Selection, read_rows
from steepest.tables.scan import Unsettled
from steepest.tables.sources import Table
from steepest.tables.spill import Spill
from steepest.tables.streamed import BLOCK_BYTES, Streamed
from steepest.tables.survey import Finish, Survey

MEMORY_BYTES = 1 << 26
"""Rows that take less than this stay in memory."""


@dataclass(frozen=True)
class Purpose:
    """What the first pass needs to know of the fit."""

    loss: str = "squared"
    intercept: bool = True
    from_moments: bool = True
    """Whether the moments are likely to be enough. If not, the first pass spills the rows."""
    seed: int = 0
    robust: bool = False
    """Whether standard errors will need the rows, which are then spilled as well as summed."""
    keeps_offset: bool = False
    """Whether to leave the offset apart from the target, which a formula has yet to transform."""


@dataclass(frozen=True)
class Training:
    data: Dataset
    moments: Moments | None
    design: Design
    roles: Roles
    """Of the columns that the design uses. With `selection`, `read_rows` gives the same rows again."""
    selection: Selection
    ledger: Ledger
    notes: list[str]


def prepare(table: Table, choices: Choices, purpose: Purpose, cleanup: ExitStack) -> Training:
    """Make the first pass. Temporary files last until `cleanup` exits."""
    casting = Casting(table, choices)
    selection = Selection(choices.missing, choices.test_size, purpose.seed)

    def run(census: Census) -> Training:
        roles, notes = casting.roles(census)
        survey = Survey(
            roles,
            purpose.loss,
            choices.missing == "fill",
            casting.categorical,
            purpose.from_moments,
            purpose.keeps_offset,
        )
        ledger, kept = Ledger(), _Kept()
        cleanup.callback(kept.spill.close)
        if table.shares:
            survey, ledger, kept.entries = table.shares.first_pass(survey, selection)
        else:
            for rows in read_rows(table, roles, selection, ledger, "Reading"):
                kept.add(survey.add(rows), spill=purpose.robust or not survey.summing)
        texts = [own for own in survey.levels.values() if not census.evidence[own.column].counts["labelled"]]
        if not census.whole and not read_as_text(texts, table.reading.na):
            raise Unsettled("A column that begins with words goes on with numbers.")
        _check_losses(ledger, roles)
        design, finish, more = survey.design(purpose.intercept, table.columns)
        used = [term.column for term in design.terms]
        unused = set(roles.features) - {*used, *roles.clusters}
        kinds = {
            name: kind for name, kind in roles.kinds.items() if name not in unused and kind.name != "empty"
        }
        roles = replace(roles, features=tuple(used), kinds=kinds)

        def again(source: Table) -> Iterator[Block]:
            for rows in read_rows(source, roles, selection, Ledger(), "Reading again"):
                block = design.block(rows)
                yield block if purpose.keeps_offset else less_offset(block, purpose.loss)

        dense = len(design.numbers)
        shape = Shape(
            ledger.used, dense, len(design.names) - dense, kept.entries * (len(design.names) > dense)
        )
        if table.shares:
            data = table.shares.dataset(shape, again)
        else:
            data = kept.dataset(shape, finish, lambda: again(table), table, cleanup)
        moments = finish.moments(survey.sums) if finish and survey.summing and survey.sums else None
        return Training(
            data, moments, design, roles, selection, ledger, table.notes + notes + ledger.notes() + more
        )

    return with_census(table, casting.columns, run)


def _check_losses(ledger: Ledger, roles: Roles) -> None:
    total = ledger.total
    if 2 * ledger.incomplete > total:
        ways = "Leave such columns out with --drop, or keep the rows with --missing fill."
        if not set(ledger.missing) & set(roles.features):
            ways = "Remove those rows from the table, or check that --target names the right column."
        raise InputError(
            f"Dropping rows with missing values would lose {ledger.incomplete:,} of {counted(total, 'row')}. "
            f"Missing by column: {ledger.by_column()}. {ways}"
        )
    if not ledger.used:
        cause = "--test-size holds them all out" if ledger.other_side else "every weight is 0"
        raise InputError(f"No rows are left to fit: {cause}.")


class _Kept:
    """The provisional blocks of the first pass: in memory while they are few, then spilled or let go."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.spill = Spill()
        self.size = self.entries = 0
        self.lost = False

    def add(self, block: Block, spill: bool) -> None:
        self.size += 8 * (block.cells + 2 * len(block))
        self.entries += block.sparse.entries if block.sparse else 0
        self.blocks.append(block)
        if self.size > MEMORY_BYTES:
            self.lost |= not spill
            for own in [] if self.lost else self.blocks:
                self.spill.append(own)
            self.blocks.clear()

    def dataset(
        self,
        shape: Shape,
        finish: Finish | None,
        again: Callable[[], Iterator[Block]],
        table: Table,
        cleanup: ExitStack,
    ) -> Dataset:
        if self.size <= MEMORY_BYTES:
            blocks, self.blocks = self.blocks, []
            return Arrays(one_block(list(map(finish.block, blocks) if finish else again())))

        def finished() -> Iterator[Block]:
            assert finish is not None
            yield from (finish.block(self.spill.read([span])) for span in self.spill.spans(BLOCK_BYTES))
            self.spill.close()

        if self.lost or finish is None:
            self.spill.close()
            data = Streamed(shape, again, table.progress)
        else:
            data = Streamed(shape, finished if self.spill.width else self.spill, table.progress)
        cleanup.callback(data.close)
        flip = finish and finish.flipped and data.is_spilled
        return data.view(finish.block) if finish and flip else data


def one_block(blocks: list[Block]) -> Block:
    """One row-major block."""

    def join(arrays: list) -> np.ndarray:
        return np.concatenate(
            arrays, out=np.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
        )

    first, sparse = blocks[0], None
    if first.sparse:
        parts = [block.sparse.trimmed() for block in blocks if block.sparse]
        starts = np.append(0, join([np.diff(part.starts) for part in parts]).cumsum()).astype(np.int32)
        values, columns = join([part.values for part in parts]), join([part.columns for part in parts])
        sparse = Sparse(values, columns, starts, first.sparse.width)
    dense, y, weights, offset, clusters = (
        None if getattr(first, name) is None else join([getattr(block, name) for block in blocks])
        for name in ("dense", "y", "weights", "offset", "clusters")
    )
    assert dense is not None and y is not None
    return Block(dense, y, weights, sparse, offset, join([block.row_ids() for block in blocks]), clusters)
