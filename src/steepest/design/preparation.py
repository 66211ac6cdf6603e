"""From an open table to what a solver needs: a data set, its moments and its design."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape
from steepest.data.deals import numbered
from steepest.data.moments import Moments
from steepest.design.effect_levels import EffectLevels
from steepest.design.encoding import Design
from steepest.design.holding_out import hold_out
from steepest.design.kept import Kept
from steepest.design.levels import read_as_text
from steepest.design.outcomes import less_offset
from steepest.design.survey import Survey
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.readers.kinds import CATEGORY, Census, with_census
from steepest.readers.names import counted
from steepest.readers.roles import Casting, Choices, Roles
from steepest.readers.rows import Ledger, Selection, read_rows
from steepest.readers.scan import Unsettled
from steepest.readers.sources import Table

_FEW_COLUMNS = 1000
"""Their products are summed sooner than Numba would load to survey them."""


@dataclass(frozen=True, kw_only=True)
class Purpose:
    """What the first pass needs to know of the fit."""

    family: Family
    choose: Callable[[bool], Family] | None = None
    """Gives the family instead, once it is known whether the target holds labels."""
    intercept: bool = True
    from_moments: bool = True
    """Whether the moments are likely to be enough. If not, the first pass spills the rows."""
    seed: int = 0
    robust: bool = False
    """Whether standard errors will need the rows, which are then spilled as well as summed."""
    baselines: Mapping[str, str] = field(default_factory=dict)
    """For some categories, the level to put first."""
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
    family: Family
    census: Census
    effects: tuple[EffectLevels, ...] = ()
    """Of `design.absorbed`. The blocks have their keys."""


def prepare(table: Table, choices: Choices, purpose: Purpose, cleanup: ExitStack) -> Training:
    """Make the first pass. Temporary files last until `cleanup` exits."""
    casting = Casting(table, choices)

    def run(census: Census) -> Training:
        roles, notes = casting.roles(census)
        has_labels = roles.kinds[str(roles.target)] == CATEGORY
        family = purpose.choose(has_labels) if purpose.choose else purpose.family
        if purpose.choose and has_labels:
            notes.append(
                f"The loss is {family.name}, since {roles.target!r} holds labels; --loss chooses another."
            )
        share, classes = choices.test_size, family.has_classes
        holdout = hold_out(table, roles, share, purpose.seed, classes) if share else None
        selection = Selection(choices.missing, holdout)
        survey = Survey(
            roles,
            family,
            choices.missing == "fill",
            casting.categorical,
            purpose.from_moments,
            purpose.keeps_offset,
            table.in_memory,
        )
        ledger, kept = Ledger(), Kept(table)
        cleanup.callback(kept.spill.close)
        if table.shares:
            survey, ledger, kept.entries = table.shares.first_pass(survey, selection)
        else:
            for block in numbered(map(survey.add, read_rows(table, roles, selection, ledger, "Reading"))):
                kept.add(block, spill=purpose.robust or not survey.summing)
        texts = [own for own in survey.levels.values() if not census.evidence[own.column].counts["labelled"]]
        if not census.whole and not read_as_text(texts, table.reading.na):
            raise Unsettled("A column that begins with words goes on with numbers.")
        _check_losses(ledger, roles)
        design, finish, more = survey.design(purpose.intercept, table.columns, purpose.baselines)
        design = replace(
            design,
            absorbed=roles.absorbed,
            derived=roles.derived,
            sources={own: roles.kinds[own] for own in casting.sources},
        )
        used = [term.column for term in design.terms]
        unused = set(roles.features) - {
            *used,
            *roles.sizes,
            *roles.clusters,
            *roles.groups,
            *casting.sources,
            *casting.effects,
            roles.time,
        }
        kinds = {
            name: kind for name, kind in roles.kinds.items() if name not in unused and kind.name != "empty"
        }
        roles = replace(roles, features=tuple(used), kinds=kinds)

        def again(source: Table) -> Iterator[Block]:
            for rows in read_rows(source, roles, selection, Ledger(), "Reading again"):
                block = design.block(rows)
                yield block if purpose.keeps_offset else less_offset(block, family)

        dense = len(design.numbers)
        entries = kept.entries * (len(design.names) > dense)
        shape = Shape(ledger.used, dense, len(design.names) - dense, entries, categories=design.indicators)
        if table.shares:
            data = table.shares.dataset(shape, again)
        else:
            data = kept.dataset(shape, finish, lambda: numbered(again(table)), cleanup)
        # With so few rows, a solver works on their products with each other and not on the columns'.
        short = data.in_memory and shape.rows < shape.columns > _FEW_COLUMNS
        sums = survey.sums if finish and not short else None
        moments = finish.moments(sums) if finish and sums else None
        notes, effects = (
            table.notes + notes + ledger.notes() + more,
            tuple(own.levels() for own in survey.effects),
        )
        return Training(data, moments, design, roles, selection, ledger, notes, family, census, effects)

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
        cause = (
            "--test-size holds them all out"
            if ledger.other_side
            else "every weight or frequency is 0"
            if roles.frequency
            else "every weight is 0"
        )
        raise InputError(f"No rows are left to fit: {cause}.")
