"""A chart, laid out in points for the template `chart.svg`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.charts.chart import Chart, Mark, number, tick_labels

WIDTH, HEIGHT, RIGHT, BOTTOM = 317, 245, 305, 209
_LETTER, _KEY_LINE = 5.3, 13
"""The width of a letter of the small type, and the height of a line of the legend."""
_SINGLE = 1e-12
"""A range of less than this share of its values is rounding."""


class Scale(NamedTuple):
    """The range of an axis: of the values or, if `log`, of their logarithms."""

    low: float
    high: float
    log: bool

    @classmethod
    def around(cls, values: ndarray, log: bool) -> Scale:
        values = np.log10(values[values > 0]) if log else values
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
        room = (high - low if high - low > _SINGLE * abs(high) else abs(high) or 1.0) / 20
        return cls(low - room, high + room, log)

    def places(self, values: Any, begin: float, end: float) -> ndarray:
        values = np.log10(values) if self.log else np.asarray(values)
        return begin + (values - self.low) / (self.high - self.low) * (end - begin)

    def ticks(self, whole: bool = False) -> tuple[ndarray, list[str]]:
        if not self.log or self.high - self.low < 0.7:
            low, high = np.power(10, self[:2]) if self.log else self[:2]
            values = _round_values(low, high, whole)
            return values, tick_labels(values.tolist())
        if self.high - self.low > 2.2:
            values = 10.0 ** _round_values(self.low, self.high, whole=True)
        else:
            values = np.outer(10.0 ** np.arange(np.floor(self.low), self.high), [1, 2, 5]).ravel()
            values = values[(values >= 10**self.low) & (values <= 10**self.high)]
        return values, list(map(number, values))


def _round_values(low: float, high: float, whole: bool) -> ndarray:
    """Up to six, evenly spaced."""
    least = max((high - low) / 6, whole)
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least][0]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step


@np.errstate(all="ignore")
def lay_out(chart: Chart) -> dict[str, Any]:
    """The template's variables."""
    across, up = (
        Scale.around(
            np.concatenate([np.ravel(getattr(mark, axis)) for mark in chart.marks]), chart.log == axis
        )
        for axis in "xy"
    )
    (xs, x_labels), (ys, y_labels) = across.ticks(chart.whole_x), up.ticks()
    left = round(26 + _LETTER * max([4, *map(len, y_labels)]))
    key = _key([mark for mark in chart.marks if mark.label], left)
    top = 8 + (key[-1][2] if key else 0)
    # Long numbers would run into each other.
    sparser = slice(None, None, 1 + int(_LETTER * sum(len(own) + 1 for own in x_labels) / (RIGHT - left)))

    def shape(mark: Mark) -> tuple[Mark, str, str]:
        x, y = across.places(mark.x, left, RIGHT), up.places(mark.y, BOTTOM, top)
        # Each dot is a path of its own, so that a crowd of them is darker.
        return mark, _outline(mark.kind, x, y, left), _path('<path d="M{} {}h0"/>', x, y) if mark.size else ""

    return {
        "size": (WIDTH, HEIGHT),
        "frame": (left, top, RIGHT, BOTTOM),
        "x_ticks": list(zip(across.places(xs, left, RIGHT).round(1), x_labels, strict=True))[sparser],
        "y_ticks": list(zip(up.places(ys, BOTTOM, top).round(1), y_labels, strict=True)),
        "shapes": list(map(shape, chart.marks)),
        "key": key,
        "chart": chart,
    }


def _key(marks: list[Mark], left: int) -> list[tuple[Mark, int, int]]:
    """The legend's entries with their places, in lines above the frame."""
    entries, x, y = [], left, _KEY_LINE
    for mark in marks:
        width = round(26 + _LETTER * len(mark.label))
        x, y = (left, y + _KEY_LINE) if x + width > WIDTH else (x, y)
        entries.append((mark, x, y))
        x += width
    return entries


def _outline(kind: str, x: ndarray, y: ndarray, left: int) -> str:
    match kind:
        case "line":
            return "M" + _path("{} {} ", x, y)
        case "band":
            return "M" + _path("{} {} ", np.append(x, x[::-1]), np.append(y[0], y[1, ::-1])) + "Z"
        case "bars":
            return _path("M{} {}V{}", x, *y)
        case "rule":
            ends = np.array([left, RIGHT])
            return "M" + _path("{} {} ", ends, y[0] + (ends - x[0]) * (y[1] - y[0]) / (x[1] - x[0]))
        case "level":
            return _path(f"M{left} {{}}H{RIGHT}", y)
    return ""


def _path(step: str, *coordinates: ndarray) -> str:
    """A step for each point that is finite and, to a tenth of a point, not the same as the one before."""
    points = np.array(coordinates).round(1)
    wanted = np.isfinite(points).all(axis=0) & np.diff(points, prepend=np.nan).any(axis=0)
    return "".join(map(step.format, *points[:, wanted].tolist()))
