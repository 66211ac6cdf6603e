"""A chart as a list of marks, and the colours and words that all pictures share."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED, GREEN, _, AMBER, _ = COLOURS
INK, GREY, EDGE, FAINT = "#1f2933", "#66727f", "#b8c0c8", "#e4e8ec"
_LONGEST = 40


class Mark(NamedTuple):
    kind: Literal["dots", "line", "band", "bars", "rule", "level"]
    """A band and bars reach from y[0] to y[1]. A rule is endless, through two points; a level has no x."""
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    label: str = ""
    opacity: float = 1.0
    size: float = 0.0
    """The diameter in points of the dots, which a line may have too."""


class Chart(NamedTuple):
    marks: Sequence[Mark]
    x: str
    y: str
    log: str = ""
    """The axis that is logarithmic, if one is."""
    whole_x: bool = False
    key_above: bool = False
    """Whether the legend needs room made for it above the marks."""


def short(name: object) -> str:
    words = "".join(char if char.isprintable() else " " for char in str(name))
    return words if len(words) <= _LONGEST else words[: _LONGEST - 1] + "…"


def number(value: float, digits: int = 6) -> str:
    """3000 and 3e9, which are shorter than 3 × 10³."""
    text = f"{value + 0.0:.{digits}g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-")
    return text.replace("-", "−")


def tick_labels(values: Sequence[float]) -> list[str]:
    """Of evenly spaced ticks, with just the digits that tell them apart. 250k fits where 250000 would not."""
    top, step = (
        max(map(abs, values), default=0),
        np.ptp(values) / max(1, len(values) - 1) if len(values) else 0,
    )
    digits = int(np.clip(np.log10(top / step) + 3, 6, 17)) if step else 6
    values = [value if abs(value) > 1e-6 * step else 0.0 for value in values]
    for size, mark in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 2e4) <= top < 1e13 and digits == 6:
            return [f"{number(value / size)}{mark}" if value else "0" for value in values]
    return [number(value, digits) for value in values]
