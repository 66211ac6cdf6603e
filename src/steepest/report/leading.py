"""The columns that matter most, as the page shows them."""

import base64
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from steepest.data.blocks import Block
from steepest.model.importance import Profile, Share, profile
from steepest.model.record import Record
from steepest.plots import profiles
from steepest.plots.style import COLOURS
from steepest.plots.thumbnails import as_svg
from steepest.report.coefficients import Bar, scale
from steepest.report.headlines import shown

_MOST_DRAWN = 6


class Level(NamedTuple):
    name: str
    value: str
    bars: list[tuple[Bar, str]]
    """With a colour each."""


class Effect(NamedTuple):
    """A picture for numbers. Levels are rows of the page, where the browser finds fonts for any script."""

    column: str
    svg: str = ""
    levels: tuple[Level, ...] = ()
    others: int = 0


def effects(model: Record, raw: Block, ranked: list[Share]) -> list[Effect]:
    """A column that a twin cancels cannot vary while the others stay, so it gets no picture."""
    drawn = [own.column for own in ranked if not own.is_cancelled][:_MOST_DRAWN]
    found = (profile(model, raw, column) for column in drawn)
    return [_effect(own) for own in found if np.isfinite(own.means).all() and len(own.at)]


def _effect(own: Profile) -> Effect:
    if not isinstance(own.at, list):
        return Effect(own.column, base64.b64encode(as_svg(partial(profiles.curve, own))).decode())
    band = np.where(np.isfinite(own.band), own.band, own.means[0])
    reach = np.ptp(own.means) or np.inf  # One vague level must not squeeze the others.
    ends = np.append(own.means, band.clip(own.means.min() - reach, own.means.max() + reach))
    place = scale(ends.min(), ends.max())
    levels = []
    for name, means, (low, high) in zip(own.at, own.means.T, band.T, strict=True):
        bars = [Bar(place(mean), place(low), place(high), True) for mean in means]
        levels.append(Level(name, shown(means[0]) * (len(means) == 1), list(zip(bars, cycle(COLOURS)))))
    return Effect(own.column, levels=tuple(levels), others=own.others)
