"""A table fit's `unpenalised`, `penalty_weights` and `bounds`, which go by the names of its terms."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from steepest.core import options
from steepest.design.encoding import Design
from steepest.errors import InputError
from steepest.penalties import stated
from steepest.readers.names import find_column, listing, tidy
from steepest.readers.roles import Choices
from steepest.solvers.objective import Objective

if TYPE_CHECKING:
    from steepest.formulas.encoder import Formula

_NUMBER = r"\s*([-+−]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|inf))\s*"
_SIGN = r"(<=|>=|==|[=<>≤≥])"
_BOUND = re.compile(rf"(?:{_NUMBER}{_SIGN})?(.+?)(?:{_SIGN}{_NUMBER})?")
_WEIGHT = re.compile(rf"(.+?)={_NUMBER}")
_PIECE = re.compile(r"[(\[]|[)\]]|,|[^()\[\],]+")


def with_named(objective: Objective, choices: Choices, encoder: Design | Formula) -> Objective:
    if not (choices.unpenalised or choices.penalty_weights or choices.bounds):
        return objective
    terms, size = _Terms(encoder), len(encoder.names)
    weights, box = np.ones(size), np.repeat([[-np.inf], [np.inf]], size, axis=1)
    for name, weight in _weights(choices.penalty_weights):
        options.number(f"The penalty weight of {name!r}", weight)
        weights[terms.find(name, "--penalty-weights")] = weight
    for name in _items(choices.unpenalised, terms.places):
        weights[terms.find(name, "--unpenalised")] = 0
    for name, (low, high) in _bounds(choices.bounds):
        at = terms.find(name, "--bounds")
        box[:, at] = np.maximum(box[0, at], low), np.minimum(box[1, at], high)
        for low, high in box[:, at].T[(box[0, at] > box[1, at])][:1]:
            raise InputError(f"--bounds asks for {name!r} to be at least {low:g} and at most {high:g}.")
    return replace(objective, penalty_weights=None if (weights == 1).all() else weights, bounds=box)


def described(objective: Objective, names: list[str]) -> list[str]:
    """Lines for a summary."""
    lines, weights = [], objective.penalty_weights
    if weights is not None and objective.alpha and not weights.all():
        lines.append(f"Unpenalised: {listing(names[at] for at in np.flatnonzero(weights == 0))}")
    if objective.bounds is not None:
        ranges = zip(names, *objective.bounds.tolist(), strict=True)
        texts = [_text(name, low, high) for name, low, high in ranges if low > -math.inf or high < math.inf]
        lines.append(
            "Bounds: " + ", ".join(texts[:10]) + f" and {len(texts) - 10:,} more" * (len(texts) > 10)
        )
    return lines


def _text(name: str, low: float, high: float) -> str:
    if low == high:
        return f"{name} = {low:g}"
    if high == math.inf:
        return f"{name} >= {low:g}"
    return f"{low:g} <= " * (low > -math.inf) + f"{name} <= {high:g}"


class _Terms:
    """A name is one coefficient's, or stands for all of a term's, as `cut` does for each `cut[level]`."""

    def __init__(self, encoder: Design | Formula) -> None:
        own = {name: [at] for at, name in enumerate(encoder.names)}
        self.places: dict[str, list[int]] = {}
        for term in encoder.terms:
            if term.names:
                whole = getattr(term, "column", None) or re.sub(r"\[.*?\](?=:|$)", "", term.names[0])
                self.places[whole] = [own[name][0] for name in term.names]
        self.places |= own
        self._unspaced = {"".join(name.split()): name for name in self.places}

    def find(self, name: str, option: str) -> list[int]:
        name = tidy(name)
        if name == "(*)":
            return sorted({at for places in self.places.values() for at in places})
        if name not in self.places:
            name = self._unspaced.get("".join(name.split()), name)
        if name not in self.places and name.isdecimal():
            raise InputError(f"{option} goes by the features' names, and none is called {name!r}.")
        try:
            return self.places[find_column(name, list(self.places), option)]
        except InputError as error:
            raise InputError(
                str(error).replace("no column", "no feature", 1).replace("The columns", "The features", 1)
            ) from None


def _items(given: Any, whole: Mapping[str, Any] | tuple[()] = ()) -> Iterator[str]:
    """The parts between commas, other than those in brackets or in a name among `whole`."""
    for text in map(str, [given] if isinstance(given, str | int) else given or ()):
        parts, depth = [""], 0
        for piece in [text] if tidy(text) in whole else _PIECE.findall(text):
            depth += (piece in "([") - (piece in ")]")
            if piece == "," and depth <= 0:
                parts.append("")
            else:
                parts[-1] += piece
        yield from filter(None, map(str.strip, parts))


def _number(text: str) -> float:
    return float(text.replace("−", "-"))


def _weights(given: Any) -> Iterator[tuple[str, float]]:
    if isinstance(given, Mapping):
        yield from given.items()
        return
    for item in _items(given):
        if not (found := _WEIGHT.fullmatch(item)):
            raise InputError(f"--penalty-weights takes names with numbers, as in 'a=2,b=0.5'; got {item!r}.")
        yield found[1], _number(found[2])


def _bounds(given: Any) -> Iterator[tuple[str, tuple[float, float]]]:
    if isinstance(given, Mapping):
        for name, pair in given.items():
            if (box := stated.bounds(pair)) is not None and box.ndim > 1:
                raise InputError(f"The bounds of {name!r} must be a pair (lower, upper); got {pair!r}.")
            yield name, (-math.inf, math.inf) if box is None else (box[0], box[1])
        return
    for item in _items(given):
        left, before, name, after, right = found.groups("") if (found := _BOUND.fullmatch(item)) else [""] * 5
        if not (before or after):
            raise InputError(
                f"--bounds takes comparisons with numbers, as in 'price<=0,0<=ads<=1'; got {item!r}."
            )
        for sign, number, above in ((before, left, "<≤"), (after, right, ">≥")):
            if sign:
                value, fixed = _number(number), sign[0] == "="
                is_lower = sign[0] in above
                yield name, (value if is_lower or fixed else -math.inf, math.inf if is_lower else value)
