"""The look that the pictures share. Matplotlib's global settings are never touched."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, LogFormatter, MaxNLocator, NullLocator

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED, GREEN, _, AMBER, _ = COLOURS
INK, GREY, EDGE, FAINT = "#1f2933", "#66727f", "#b8c0c8", "#e4e8ec"
_LONGEST = 40
DOTS: dict[str, Any] = {"linestyle": "", "marker": "o", "markeredgewidth": 0}
LINE: dict[str, Any] = {"linewidth": 1.8, "markeredgewidth": 0}
DASHED: dict[str, Any] = {"linewidth": 1, "linestyle": "--"}
STAR: dict[str, Any] = {
    "ls": "",
    "marker": "*",
    "color": "#ffd23f",
    "mec": INK,
    "mew": 0.8,
    "ms": 13,
    "zorder": 5,
}
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC", "Hiragino Sans GB"),
    *("Microsoft YaHei", "Malgun Gothic", "WenQuanYi Zen Hei", "Arial Unicode MS"),
)


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2), grid: bool = True) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(not grid)
    ax.spines[:].set_color(EDGE)
    ax.tick_params(which="both", color=EDGE, labelcolor=GREY, labelsize=9)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(color=FAINT, linewidth=0.7)
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":
            _even_ticks(axis)
    return ax


def _even_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(_Plain())


def short(name: object) -> str:
    words = "".join(char if char.isprintable() else " " for char in str(name))
    return words if len(words) <= _LONGEST else words[: _LONGEST - 1] + "…"


def number(value: float, digits: int = 6) -> str:
    """3000 and 3e9, which are shorter than 3 × 10³."""
    text = f"{value + 0.0:.{digits}g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-")
    return text.replace("-", "−")


def _tick_labels(values: Sequence[float]) -> list[str]:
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


class _Plain(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x)

    def format_ticks(self, values: list[float]) -> list[str]:
        return _tick_labels(values)


class _Decimals(LogFormatter):
    """Labels the same ticks as Matplotlib."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and number(x)


def log_scale(ax: Axes, which: str = "y") -> None:
    if not any((np.asarray(line.get_data()[which == "y"], float) > 0).any() for line in ax.lines):
        ax.set(**{f"{which}lim": (0.1, 10)})
    ax.set(**{f"{which}scale": "log"})
    axis = ax.yaxis if which == "y" else ax.xaxis
    low, high = sorted(axis.get_view_interval())
    if high < 5 * low:  # Too few multiples of a power of ten are in sight.
        _even_ticks(axis)
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_formatter(_Decimals())
        axis.set_minor_formatter(_Decimals(labelOnlyBase=False))


@cache
def _wide_fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _WIDE_FONTS if name in installed]


def as_text(words: str) -> dict[str, Any]:
    """Properties under which a user's words stay words: not TeX, and in a font that has their script."""
    fonts = {} if words.isascii() else {"fontfamily": [*rcParams["font.family"], *_wide_fonts()]}
    return {"parse_math": False, "usetex": False, **fonts}


def coefficient(name: str, is_intercept: bool) -> str:
    return "Intercept" if is_intercept else f"Coefficient of {'column ' * name.isdigit()}{short(name)}"


def label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, color=INK, **as_text(x))
    ax.set_ylabel(y, color=INK, **as_text(y))


def in_depth(ax: Any, x: str, y: str, z: str) -> None:
    """The look of axes in three dimensions."""
    label(ax, x, y)
    ax.set_zlabel(z, color=INK, labelpad=8)
    ax.tick_params(color=EDGE, labelcolor=GREY, labelsize=8)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        _even_ticks(axis)
        axis.set_pane_color("white")
        axis.line.set_color(EDGE)
    ax.grid(False)
    ax.view_init(38, -50)
    ax.set_box_aspect((1, 1, 0.6), zoom=0.95)


def key_above(ax: Axes, artists: Sequence[Artist]) -> None:
    """A legend of those that have a label, in room made for it above the marks."""
    # Matplotlib gives an artist without a label one that begins with an underscore.
    entries = [(artist, name) for artist in artists if not (name := str(artist.get_label())).startswith("_")]
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.1 * -(-len(entries) // 2) * (high - low))
    legend(ax, entries, loc="upper left", ncols=2, columnspacing=0.8, handlelength=1.4, borderaxespad=0.1)


def legend(ax: Axes, entries: list[tuple[Any, str]], **options: Any) -> None:
    if entries:
        artists, names = zip(*entries, strict=True)
        box = ax.legend(artists, names, fontsize=9, edgecolor="none", labelcolor=INK, **options)
        for text in box.get_texts():
            text.update(as_text(text.get_text()))
