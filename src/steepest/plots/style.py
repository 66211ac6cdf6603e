"""The look that the pictures share. Matplotlib's global settings are never touched."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, LogFormatter, MaxNLocator

from steepest.charts.chart import EDGE, FAINT, GREY, INK, number, short, tick_labels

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
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(_Plain())
    return ax


class _Plain(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x)

    def format_ticks(self, values: list[float]) -> list[str]:
        return tick_labels(values)


class _Decimals(LogFormatter):
    """Labels the same ticks as Matplotlib."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and number(x)


def log_scale(ax: Axes, which: str = "y") -> None:
    if not any((np.asarray(line.get_data()[which == "y"], float) > 0).any() for line in ax.lines):
        ax.set(**{f"{which}lim": (0.1, 10)})
    ax.set(**{f"{which}scale": "log"})
    axis = ax.yaxis if which == "y" else ax.xaxis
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


def legend(ax: Axes, entries: list[tuple[Any, str]], **options: Any) -> None:
    if entries:
        artists, names = zip(*entries, strict=True)
        box = ax.legend(artists, names, fontsize=9, edgecolor="none", labelcolor=INK, **options)
        for text in box.get_texts():
            text.update(as_text(text.get_text()))
