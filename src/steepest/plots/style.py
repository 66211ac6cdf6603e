"""The look that the pictures share. Matplotlib's global settings are never touched."""

from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, ScalarFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, PINK, AMBER, SKY = COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
INK, GREY, FAINT = "#1f2933", "#66727f", "#e4e8ec"
STAR: dict[str, Any] = {
    "ls": "",
    "marker": "*",
    "color": "#ffd23f",
    "mec": INK,
    "mew": 0.8,
    "ms": 13,
    "zorder": 5,
}
_LONGEST = 40
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC", "Hiragino Sans GB"),
    *("Microsoft YaHei", "Malgun Gothic", "WenQuanYi Zen Hei", "Arial Unicode MS"),
)


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2), grid: bool = True) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(not grid)
    ax.spines[:].set_color("#b8c0c8")
    ax.tick_params(which="both", color="#b8c0c8", labelcolor=GREY, labelsize=9)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(color=FAINT, linewidth=0.7)
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(_Plain())
    return ax


class _Plain(ScalarFormatter):
    """250k and 1.5M, which fit where 250000 would touch its neighbours."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_powerlimits((-4, 13))

    def format_ticks(self, values: list[float]) -> list[str]:
        labels, top = super().format_ticks(values), max(map(abs, values), default=0)
        for size, mark in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
            if max(size, 2e4) <= top < 1e13 and max(values) - min(values) > 1e-3 * top:
                return [self.fix_minus(f"{value / size:g}{mark}") if value else "0" for value in values]
        return labels


@cache
def _wide_fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _WIDE_FONTS if name in installed]


def as_text(words: str) -> dict[str, Any]:
    """Properties under which a user's words stay words: not TeX, and in a font that has their script."""
    fonts = {} if words.isascii() else {"fontfamily": [*rcParams["font.family"], *_wide_fonts()]}
    return {"parse_math": False, "usetex": False, **fonts}


def short(name: object) -> str:
    words = "".join(char if char.isprintable() else " " for char in str(name))
    return words if len(words) <= _LONGEST else words[: _LONGEST - 1] + "…"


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
