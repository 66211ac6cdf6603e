"""Trails that grow step by step, as an animated GIF."""

from collections.abc import Sequence
from typing import IO, Protocol

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_FRAMES = 48


class Growing(Protocol):
    @property
    def ax(self) -> Axes: ...

    @property
    def points(self) -> np.ndarray: ...

    def draw(self, steps: int | None = None) -> list[Artist]: ...


def write_gif(figure: Figure, trails: Sequence[Growing], file: IO[bytes], seconds: float = 6.0) -> None:
    """The figure is drawn once, and only the trails again for each frame."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    longest = {trail.ax: max(len(own.points) - 1 for own in trails if own.ax is trail.ax) for trail in trails}
    count = min(_FRAMES, max(1, *longest.values()))
    for number in range(count + 1):
        canvas.restore_region(background)
        for trail in trails:
            # The first steps are the long ones, so they come one to a frame and the rest ever faster.
            steps = number + round(max(0, longest[trail.ax] - count) * (number / count) ** 3)
            for artist in trail.draw(steps):
                trail.ax.draw_artist(artist)
                artist.remove()
        for star in (line for ax in longest for line in ax.lines if line.get_marker() == "*"):
            figure.draw_artist(star)  # The optimum stays on top.
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    first, *rest = with_palette(frames)
    pause = [int(np.clip(1000 * seconds / count, 20, 600))] * count
    first.save(file, "GIF", save_all=True, append_images=rest, duration=[*pause, 2000], loop=0)


def with_palette(frames: list[Image.Image]) -> list[Image.Image]:
    """In the last frame's colours. With one palette for all, a GIF stores only what changes."""
    last = frames[-1]
    # The commonest colours keep the ground's shades apart; the widest spread keeps small marks true.
    common = np.array([colour for _, colour in sorted(last.getcolors(last.width * last.height) or [])[-32:]])
    spread = np.reshape(last.quantize(128, Image.Quantize.MAXCOVERAGE).getpalette() or [], (-1, 3))
    colours, palette = np.vstack([common, spread]), Image.new("P", (1, 1))
    # Pillow matches colours coarsely, and would take a near-white for the white of the page.
    palette.putpalette([255, 255, 255, *colours[colours.min(axis=1) < 248].ravel().tolist()])
    return [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
