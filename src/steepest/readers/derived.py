"""A target that is computed from other columns as they are read. All that follows takes it for a column."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from numpy import ndarray

from steepest.readers.kinds import CATEGORY, Kind

Labelled = Mapping[str, tuple[list[str], ndarray]]
"""By column, the levels and each row's place among them."""


@dataclass(frozen=True, kw_only=True)
class Derived:
    name: str
    text: str
    """The expression, from which a model file makes it again."""
    columns: tuple[str, ...]
    is_logical: bool
    values: Callable[[Mapping[str, Kind], Mapping[str, ndarray], Labelled], ndarray]
    """From the kinds, the numbers and the labels of its columns."""

    @property
    def kind(self) -> Kind:
        """A comparison is read as a column of true and false is."""
        return CATEGORY if self.is_logical else Kind("number")
