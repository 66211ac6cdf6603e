"""Checks the alphas, weights and bounds that a user states, and gives them one form."""

from typing import Any

import numpy as np
from numpy import ndarray

from steepest.core import options
from steepest.errors import InputError


def _numbers(name: str, given: Any, absent: float = np.nan) -> ndarray:
    """One number or a vector, in which None stands for `absent`."""
    try:
        values = np.array(given, None if isinstance(given, ndarray) else object)
        values = np.where(np.equal(values, np.array(None)), absent, values).astype(float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim > 1 or np.isnan(values).any():
        raise InputError(f"{name} must be a number or a list of numbers; got {given!r}.")
    return values


def alpha(given: float | str | None, listed: Any) -> float | str:
    """Where it was left unset: no penalty, unless there are `alphas` to choose from."""
    return given if given is not None else 0.0 if listed is None else "cv"


def alphas(given: Any) -> int | tuple[float, ...]:
    """How many to try, or the distinct values from the largest down."""
    if isinstance(given, int | np.integer):
        return options.count("alphas", given, or_else="a list, or ")
    values = _numbers("alphas", given).ravel()
    if not (values.size and 0 < values.min() <= values.max() < np.inf):
        raise InputError(f"alphas must be one or more finite numbers above 0; got {given!r}.")
    return tuple(np.unique(values)[::-1].tolist())


def weights(given: Any) -> ndarray:
    values = _numbers("penalty_weights", given)
    for wrong in values[(values < 0) | np.isinf(values)][:1]:
        raise InputError(f"Each of penalty_weights must be a finite number of 0 or more; got {wrong:g}.")
    return values


def bounds(given: Any) -> ndarray | None:
    """The lower ones, then the upper ones. None if they are all infinite."""
    if isinstance(given, str | dict) or not hasattr(given, "__len__") or len(given) != 2:
        raise InputError(
            f"bounds must be a pair (lower, upper), each None, a number or one per column; got {given!r}."
        )
    lower, upper = _numbers("A lower bound", given[0], -np.inf), _numbers("An upper bound", given[1], np.inf)
    if lower.ndim and upper.ndim and lower.size != upper.size:
        raise InputError(f"bounds has {lower.size:,} lower values and {upper.size:,} upper ones.")
    box = np.array(np.broadcast_arrays(lower, upper))
    for at, (low, high) in enumerate(box.reshape(2, -1).T.tolist()):
        if low > high or low == np.inf or high == -np.inf:
            which = f" of column {at} (counting from 0)" * (box.ndim > 1)
            raise InputError(f"No coefficient can keep the bounds{which}: from {low:g} up to {high:g}.")
    return None if np.isinf(box).all() else box
