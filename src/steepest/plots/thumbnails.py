"""A small picture as SVG, for a page. It uses neither pyplot nor a layout engine, which draws twice."""

from collections.abc import Callable
from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

_WIDTH, _HEIGHT, _RIGHT, _BOTTOM, _TOP = 317, 245, 303, 36, 237
_DIGIT = 5.8
"""The width of a digit of a tick's label. All these are in points."""


def as_svg(draw: Callable[..., Axes]) -> bytes:
    """What `draw(ax=...)` draws."""
    figure = Figure((_WIDTH / 72, _HEIGHT / 72), facecolor="white")
    figure.set_layout_engine("none")
    ax = draw(ax=figure.add_axes((0, 0, 1, 1), facecolor="white"))
    left = 24 + _DIGIT * max([5, *map(len, _labels(ax.yaxis))])
    width = _RIGHT - left
    ax.set_position((left / _WIDTH, _BOTTOM / _HEIGHT, width / _WIDTH, (_TOP - _BOTTOM) / _HEIGHT))
    # Long numbers would run into each other.
    if ax.get_xscale() == "linear" and (longest := max(map(len, _labels(ax.xaxis)), default=0)) > 6:
        ax.locator_params("x", nbins=max(2, int(width / _DIGIT / (longest + 3))))
    # Left to itself, Matplotlib measures every tick's label to place these.
    ax.xaxis.set_label_coords(0.5, -20 / (_TOP - _BOTTOM))
    ax.yaxis.set_label_coords((14 - left) / width, 0.5)
    ax.set_title("", y=1)
    stream = BytesIO()
    FigureCanvasSVG(figure).print_svg(stream, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return stream.getvalue()


def _labels(axis: Axis) -> list[str]:
    return axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
