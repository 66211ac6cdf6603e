"""The first pass: it discovers the design, and meanwhile sums the products that an exact fit needs.

Columns are numbered provisionally, as levels appear, and missing numbers hold a provisional value.
At the end a `Finish` carries both the sums and any rows that were kept over to the design.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from steepest.data.blocks import COPIES, Block, Sparse
from steepest.data.extremes import extremes
from steepest.data.sums import Sums
from steepest.design.assembly import block_of
from steepest.design.effect_levels import SeenLevels, key_name
from steepest.design.encoding import Design, Number, Pairs, Term
from steepest.design.finish import Finish
from steepest.design.indicators import indicators
from steepest.design.levels import Levels, level_notes
from steepest.design.outcomes import Outcomes, less_offset
from steepest.design.summing import RunningSums
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.readers.limits import MAX_SUMMED, MAX_SUMMED_LEVELS
from steepest.readers.names import listing
from steepest.readers.roles import Roles
from steepest.readers.rows import Rows


class Survey:
    def __init__(
        self,
        roles: Roles,
        family: Family,
        fill: bool,
        forced: Collection[str],
        summing: bool,
        keeps_offset: bool = False,
        in_memory: bool = False,
    ) -> None:
        assert roles.target is not None
        self.roles, self.fill, self.keeps_offset = roles, fill, keeps_offset
        self.outcomes = Outcomes(
            roles.target, roles.kinds[roles.target], family, roles.orders.get(roles.target, ())
        )
        self.levels = {
            column: Levels(column, column in forced, roles.orders.get(column, ()))
            for column in roles.categories
        }
        self.columns: dict[str, np.ndarray] = {column: np.zeros(0, np.int32) for column in roles.categories}
        """The provisional column of each code. A likely identifier is no longer here."""
        self.effects = [SeenLevels(columns) for columns in roles.absorbed]
        count = len(roles.dense)
        self.width = count if fill else 0
        self.weight, self.totals, self.absent = 0.0, np.zeros(count), np.zeros(count)
        self.stand_ins: np.ndarray = np.zeros(count)
        self.least, self.greatest = np.full((2, count), np.nan)
        self.indices = np.zeros(0, bool)
        self.summing = summing and not roles.absorbed and not self.outcomes.is_classes
        self._running = RunningSums(in_memory)

    @property
    def most_summed(self) -> int:
        return MAX_SUMMED_LEVELS if self.levels else MAX_SUMMED

    @property
    def sums(self) -> Sums | None:
        return self._running.total()

    @sums.setter
    def sums(self, sums: Sums | None) -> None:
        self._running = RunningSums(self._running.in_memory, sums)

    def add(self, rows: Rows) -> Block:
        """Count the rows in, and return them with provisional columns."""
        dense = rows.typed.numbers[:, : len(self.roles.dense)]
        self.stretch(*(own[: dense.shape[1]] for own in extremes(rows.typed.numbers)))
        block = block_of(rows, dense, None, self.outcomes.add(rows))
        block = block if self.keeps_offset else less_offset(block, self.outcomes.family)
        codes = (self._add_gaps(block, rows) if self.fill else []) + self._add_levels(block, rows)
        sparse = (
            self._add_pairs(rows.typed.pairs)
            if rows.typed.pairs
            else indicators(codes, len(rows), self.width)
        )
        block = replace(block, sparse=sparse)
        self._add_totals(block, rows.typed.sums)
        self.effects = [own.add(rows, block.extras[key_name(at)]) for at, own in enumerate(self.effects)]
        self.summing &= block.width <= self.most_summed
        if self.summing:
            self._running.add(block)
        else:
            self.sums = None
        return block

    def stretch(self, least: np.ndarray, greatest: np.ndarray) -> None:
        """Widen each number's span to these. NaN says nothing."""
        self.least, self.greatest = np.fmin(self.least, least), np.fmax(self.greatest, greatest)

    @np.errstate(over="ignore", invalid="ignore")
    def _add_totals(self, block: Block, sums: np.ndarray | None) -> None:
        """Of the numbers less their stand-ins, for the means."""
        self.weight += len(block) if block.weights is None else float(block.weights.sum())
        if sums is not None and block.weights is None and not self.fill:
            self.totals += sums[: self.totals.size]
        else:
            dense = block.dense - self.stand_ins if self.fill else block.dense
            self.totals += np.einsum("i,ij", block.row_weights(), dense)

    def _add_gaps(self, block: Block, rows: Rows) -> list[np.ndarray]:
        dense, codes = block.dense, []
        if not self.weight:
            self.stand_ins = np.array([_typical(column) for column in dense.T])
        for at, gap in rows.typed.gaps.items():
            if at < dense.shape[1] and gap.any():
                dense[gap, at] = self.stand_ins[at]
                self.absent[at] += block.row_weights() @ gap
                codes.append(np.where(gap, at, -1))
        return codes

    def _add_levels(self, block: Block, rows: Rows) -> list[np.ndarray]:
        found = []
        for column, levels in self.levels.items():
            codes = levels.add(rows.typed.labels[column], block.weights, block.extras.get(COPIES))
            if codes is None or levels.is_mostly_distinct:
                self.columns.pop(column, None)
            elif column in self.columns:
                found.append(self.widen(column).take(codes))
        return found

    def widen(self, column: str) -> np.ndarray:
        """Give a category's new levels their provisional columns, and return those of all its levels."""
        fresh = len(self.levels[column].codes) - self.columns[column].size
        self.columns[column] = np.append(self.columns[column], self.width + np.arange(fresh, dtype=np.int32))
        self.width += fresh
        return self.columns[column]

    def _add_pairs(self, pairs: Sparse) -> Sparse:
        self.width = max(self.width, int(pairs.columns.max(initial=0)) + 1)
        self.indices = np.pad(self.indices, (0, self.width - self.indices.size))
        self.indices[pairs.columns] = True
        return pairs._replace(width=self.width)

    def design(
        self, intercept: bool, columns: list[str], baselines: Mapping[str, str]
    ) -> tuple[Design, Finish | None, list[str]]:
        """The design, the way to it (unless a category was taken for an identifier), and notes."""
        roles, (target, notes) = self.roles, self.outcomes.target()
        present = self.weight - self.absent
        means = self.stand_ins + self.totals / np.where(present > 1e-12 * self.weight, present, np.inf)
        flagged, known = (
            np.flatnonzero(self.absent),
            list(zip(means.tolist(), (self.absent > 0).tolist(), strict=True)),
        )
        terms: list[Term] = []
        sources, complete, identifiers = [flagged], True, []
        for column in roles.features:
            if (at := roles.numeric.get(column)) is not None:
                span = _rounded_outwards(float(self.least[at]), float(self.greatest[at]))
                terms.append(Number(column, roles.kinds[column], *known[at], span))
            elif column not in self.levels:
                sources.append(np.flatnonzero(self.indices))
                terms.append(Pairs(column, tuple(sources[-1].tolist())))
            elif self.levels[column].is_identifier:
                identifiers.append(column)
            else:
                self.levels[column].check_limit()
                # With no intercept to stand for the baseline, the first category keeps all its levels.
                term, codes = self.levels[column].term(intercept, baselines.get(column))
                terms.append(term)
                intercept, complete = True, complete and column in self.columns
                sources.append(self.columns[column][codes[term.baseline :]] if complete else flagged)
        design = Design(
            tuple(terms),
            target,
            roles.weights,
            roles.offset,
            roles.exposure,
            tuple(columns),
            frequency=roles.frequency,
            trials=roles.trials,
        )
        if identifiers:
            notes.append(
                f"Left out text that looks like an identifier: {listing(identifiers)}. "
                "--categorical keeps it."
            )
        notes += [note for term in design.categories for note in level_notes(term)]
        if flagged.size:
            filled = listing(roles.dense[at] for at in flagged)
            notes.append(f"Filled missing numbers with the mean, and added an indicator: {filled}.")
        if len(set(design.names)) < len(design.names):
            twice = Counter(design.names).most_common(1)[0][0]
            raise InputError(
                f"Two features would both be called {twice!r}. Rename or drop one of their columns."
            )
        if not complete:
            return design, None, notes
        lookup, chosen = np.full(self.width + 1, -1, np.int32), np.concatenate(sources).astype(np.intp)
        lookup[chosen] = np.arange(chosen.size)
        moves = {int(at): (float(self.stand_ins[at]), float(means[at])) for at in flagged}
        return design, Finish(chosen, lookup, moves, self.outcomes.ranks), notes


def _rounded_outwards(low: float, high: float) -> tuple[float, float] | None:
    """By up to a fifth of the width, so that a model file gives no row's value away."""
    if not 1e-300 < high - low < 1e300:
        return (low, high) if low == high else None
    step = 10.0 ** math.floor(math.log10((high - low) / 5))
    return step * math.floor(low / step), step * math.ceil(high / step)


def _typical(values: np.ndarray) -> float:
    """One of the values, near their middle."""
    values = values[~np.isnan(values)]
    values = np.sort(values[:: values.size // 101 + 1])
    return float(values[values.size // 2]) if values.size else 0.0
