"""Student's t and, where the degrees of freedom are None, the normal distribution."""

from functools import lru_cache

import numpy as np
from numpy import ndarray

from steepest.core import options


def check_level(name: str, level: float) -> None:
    options.number(name, level, 0, 1, strict=True)


@lru_cache(64)
def critical_value(level: float, df: int | None) -> float:
    """How many standard errors a two-sided interval reaches."""
    from scipy.special import ndtri, stdtrit

    tail = (1 - level) / 2
    return -float(ndtri(tail) if df is None else stdtrit(df, tail))


def p_values(statistics: ndarray, df: int | ndarray | None) -> ndarray:
    """Two-sided."""
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(statistics)) if df is None else stdtr(df, -np.abs(statistics)))
