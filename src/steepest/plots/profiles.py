"""How predictions follow one column."""

from itertools import cycle

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from steepest.model.importance import Profile
from steepest.plots import style


def curve(profile: Profile, ax: Axes) -> Axes:
    """Of a column of numbers, with its band."""
    ax = style.axes(ax)
    x = np.asarray(profile.at)
    if profile.is_date:
        x = dates.date2num(np.datetime64("1970-01-01")) + x
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    if np.isfinite(profile.band).any():
        ax.fill_between(x, *profile.band, color=style.BLUE, alpha=0.18, linewidth=0)
    for means, colour in zip(profile.means, cycle(style.COLOURS)):
        ax.plot(x, means, color=colour, **style.LINE)
    style.label(ax, "", "Prediction")
    return ax
