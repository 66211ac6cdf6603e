"""A new table, matched to a design that was fixed earlier."""

from collections.abc import Callable
from typing import TypeVar

from steepest.design.encoding import Design
from steepest.errors import InputError
from steepest.readers.formats.part import Part
from steepest.readers.kinds import KEY, Census, Kind, spell, with_census
from steepest.readers.names import counted, listing
from steepest.readers.numbers import NEVER_BARE, PLAIN
from steepest.readers.roles import Roles
from steepest.readers.sources import Table, rename

T = TypeVar("T")


def align(table: Table, design: Design) -> list[str]:
    """Give the table's columns the names that they had in the fit. Returns notes."""
    for part in table.parts:
        if part.named:
            rename(part, design.columns)
        else:
            part.columns = _by_position(part, design)
    if table.parts[0].named:
        return table.notes
    return [f"There is no header row, so the columns are taken to be {listing(table.columns)}."]


def _by_position(part: Part, design: Design) -> list[str]:
    needed = {design.offset, design.exposure, *(term.column for term in design.terms)}
    needed |= {column for effect in design.absorbed for column in effect}
    targets = {design.target.column, design.trials, *design.sources} - needed
    but_target = [column for column in design.columns if column not in targets]
    for names in (list(design.columns), but_target, [column for column in but_target if column in needed]):
        if len(names) == len(part.columns):
            return names
    raise InputError(
        f"{part.name} has no header row and {counted(len(part.columns), 'column')}, but the fit's table had "
        f"{len(design.columns)}. Add a header, so that they can be matched by name."
    )


def with_roles(
    table: Table, design: Design, scoring: bool, run: Callable[[Roles, list[str]], T], weighted: bool = False
) -> T:
    """Call run(roles, notes) on an aligned table; twice, if its spellings turn out late."""
    trained, features = dict(design.kinds), tuple(design.kinds)
    target, notes = None, []
    weights = (
        design.weights
        if (scoring or weighted) and design.weights and design.weights in table.columns
        else None
    )
    if scoring:
        target = design.target.column
        trained |= design.sources or {target: design.target.kind}
        if design.weights != weights:
            notes.append(f"There is no column {design.weights!r}, so the scores are not weighted.")
    trials = design.trials if scoring else None
    frequency = design.frequency if scoring and design.frequency in table.columns else None
    if scoring and design.frequency != frequency:
        notes.append(f"There is no column {design.frequency!r}, so each row counts once in the scores.")
    trained |= {
        column: Kind("number")
        for column in (weights, frequency, trials, design.offset, design.exposure)
        if column
    }
    trained |= {column: KEY for effect in design.absorbed for column in effect if column not in trained}
    table.require(list(trained), "The model needs it.")
    stored = set.intersection(*(part.stored() for part in table.parts))
    numeric = {
        column: kind.name for column, kind in trained.items() if column not in stored and kind.is_numeric
    }
    semicolons = any(part.semicolons for part in table.parts)
    special = target, weights, design.offset, design.exposure

    def roles_of(kinds: dict[str, Kind]) -> Roles:
        derived = design.derived if scoring else None
        return Roles(
            features,
            kinds | ({derived.name: derived.kind} if derived else {}),
            *special,
            frequency=frequency,
            trials=trials,
            derived=derived,
            absorbed=design.absorbed,
        )

    def attempt(census: Census) -> T:
        kinds, assumed = dict(trained), []
        for column, found in spell(table, census, numeric).items():
            before, spelling = trained[column].spelling, found.spelling
            if (
                found.name == "date"
                and spelling is None
                and census.evidence[column].counts["ordered"]
                and before
            ):
                spelling = before
                assumed.append(f"Dates in {column!r} are read in the order {before}, as in the fit.")
            elif spelling in (None, PLAIN) and before == ("," if semicolons else "."):
                spelling = before
            elif spelling == PLAIN and before == ",":
                spelling = None
            is_term = column not in (weights, frequency, trials, design.offset, design.exposure)
            # New rows may leave out the fit's unit, if all do.
            unit = trained[column].unit if is_term else found.unit
            unit = unit if census.evidence[column].units or NEVER_BARE.search(unit) else ""
            kinds[column] = Kind(found.name, spelling, unit)
        return run(roles_of(kinds), notes + assumed)

    if not numeric:
        return run(roles_of(trained), notes)
    return with_census(table, list(numeric), attempt)
