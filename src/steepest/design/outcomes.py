"""The values of the target, checked against the loss and coded as rows go by."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest import families
from steepest.data.blocks import Block
from steepest.design.encoding import Target
from steepest.errors import InputError
from steepest.families.common.family import Family
from steepest.readers.cells import in_order
from steepest.readers.kinds import CATEGORY, Kind
from steepest.readers.limits import MAX_CLASSES
from steepest.readers.names import listing
from steepest.readers.rows import Rows


def check_domain(rows: Rows, column: str, y: np.ndarray, family: Family) -> None:
    if not (family.is_location or rows.roles.trials):  # Successes are checked against their trials.
        needs = f"the {family.name} loss needs {family.domain}"
        rows.refuse(~family.allows(y), column, lambda at: f"{needs}, not {y[at]:g}.")


def less_offset(block: Block, family: Family) -> Block:
    """A loss on residuals sees an offset as part of the target."""
    if block.offset is None or not family.is_location:
        return block
    return replace(block, y=block.y - block.offset[:, None], offset=None)


class Outcomes:
    """Until the end it is not known how the classes sort, so `add` numbers them as they appear."""

    def __init__(self, column: str, kind: Kind, family: Family, order: Sequence[str] = ()) -> None:
        self.column, self.kind, self.family, self.order = column, kind, family, order
        self.is_classes = family.has_classes or kind == CATEGORY
        self.seen: list = []
        """The distinct values: of anything but classes, the first three."""
        self.rows = 0

    def add(self, rows: Rows) -> np.ndarray:
        levels = None
        if self.kind == CATEGORY:
            levels, values = rows.typed.labels[self.column]
        else:
            values = rows.number(self.column)
        y, left = np.zeros(len(rows)), np.ones(len(rows), bool)
        while len(self.seen) < 3 and left.any():
            at = int(left.argmax())
            value = float(values[at]) if levels is None else levels[int(values[at])]
            if value not in self.seen:
                self.seen.append(value)
            if len(self.seen) == 3 and self._is_refused():
                raise rows.fault(at, self.column, lambda _: self._too_many())
            same = values == values[at]
            y[same], left = self.seen.index(value), left & ~same
        self.rows += len(rows)
        if self.is_classes and left.any():
            distinct, firsts, places = np.unique(values[left], return_index=True, return_inverse=True)
            named = (distinct * 1.0).tolist() if levels is None else levels.gather(distinct).to_list()
            self.seen = list(dict.fromkeys(self.seen + named))
            if self._is_refused():
                at = int(np.flatnonzero(left)[firsts[-1]])
                raise rows.fault(at, self.column, lambda _: self._too_many())
            numbers = {value: number for number, value in enumerate(self.seen)}
            y[left] = np.array([numbers[value] for value in named])[places]
        if self.is_classes:
            return y
        check_domain(rows, self.column, values, self.family)
        return values

    def absorb(self, other: "Outcomes") -> None:
        """Count in the values of later rows."""
        self.seen = list(dict.fromkeys(self.seen + other.seen))[: None if self.is_classes else 3]
        self.rows += other.rows
        if self._is_refused():
            raise InputError(f"In the column {self.column!r}, {self._too_many()}")

    def _is_refused(self) -> bool:
        if not self.is_classes or len(self.seen) < 3:
            return False
        fractions = self.kind != CATEGORY and not all(value.is_integer() for value in self.seen)
        return fractions or len(self.seen) > MAX_CLASSES or not self.family.has_classes

    def _too_many(self) -> str:
        if self.family.has_classes:
            return (
                f"the {self.family.name} loss takes up to {MAX_CLASSES:,} classes, as text or whole numbers, "
                f"that each recur, but here are {listing(self.seen)}. Name another target, or another loss."
            )
        return (
            f"the target must be numbers or two classes, but holds {listing(self.seen)}. "
            f"Use {families.option('has_classes')}, or name another with --target."
        )

    @property
    def ordered(self) -> list:
        """The values seen, in their declared order, or else as levels or numbers sort."""
        return in_order(self.seen, self.order) if self.kind == CATEGORY else sorted(self.seen)

    @property
    def ranks(self) -> np.ndarray | None:
        """Each class's place in that order, unless they appeared in it."""
        if not self.is_classes or self.seen == self.ordered:
            return None
        places = {value: float(place) for place, value in enumerate(self.ordered)}
        return np.array([places[value] for value in self.seen])

    def target(self) -> tuple[Target, list[str]]:
        notes, classes = [], tuple(self.ordered)
        if self.is_classes and len(classes) < 2:
            raise InputError(
                f"The target {self.column!r} is {classes[0]!r} in every row used. A fit needs two classes."
            )
        if self.is_classes and len(classes) > max(20, self.rows / 2):
            raise InputError(f"In the column {self.column!r}, {self._too_many()}")
        if len(classes) == 2 and not (self.family.has_classes or self.family.takes_trials):
            advice = families.option("has_classes")
            coded = ", taken as 0 and 1" if self.is_classes else ""
            notes.append(f"The target has only the values {listing(classes)}{coded}: consider {advice}.")
        return Target(self.column, self.kind, classes if self.is_classes else ()), notes
