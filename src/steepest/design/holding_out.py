"""Runs and shares of held-out rows follow from the whole table, so it is looked over first."""

from functools import partial

from steepest.data.deals import HoldingOut, deal
from steepest.data.extents import Layout
from steepest.design.assembly import group_keys
from steepest.readers.cells import ABSENT
from steepest.readers.roles import Roles
from steepest.readers.rows import Holdout, Rows, with_target
from steepest.readers.scan import scan
from steepest.readers.sources import Table
from steepest.readers.typed import convert, want_of


def hold_out(table: Table, roles: Roles, share: float, seed: int, has_classes: bool) -> Holdout | None:
    """Reads only the groups and the classes. None if there are no rows."""
    derived, groups = roles.derived if has_classes else None, roles.groups
    classes = [roles.target] if has_classes and roles.target else []
    columns = *groups, *(derived.columns if derived else ()), *classes
    few = Roles((), {column: roles.kinds[column] for column in columns}, roles.target, derived=derived)

    def on(part: Table) -> list[Layout]:
        layout, work = Layout(), partial(convert, roles=few.stored, reading=part.reading)
        for typed, place in scan(part, want_of(few.stored, ()), work, "Counting rows"):
            if not len(rows := Rows(typed, few.stored, place)):
                continue
            rows = with_target(rows, few, list(ABSENT))[0] if derived else rows
            keys = (group_keys(rows, own) if own else None for own in (classes, groups))
            layout += Layout.of(len(typed), *keys)
        return [layout]

    layouts = table.fold(on, list.__add__)
    if table.shares:
        table.shares.heights = [layout.rows for layout in layouts]
    if not (whole := sum(layouts, Layout())).rows:
        return None
    return Holdout(
        deal(whole, HoldingOut(share), seed),
        {column: roles.kinds[column] for column in groups},
        partial(group_keys, columns=groups),
    )
