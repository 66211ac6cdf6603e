"""Linear hypotheses written as text, such as "a = b, 2*c = 1". The text is parsed, and never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise

import numpy as np
from numpy import ndarray
from scipy.linalg import qr

from steepest.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_END = r"(?=\s*(?:$|[-+*/=,;)]))"
_FORM = "Write equations with commas between them, as in 'a = b, 2*c + d = 1'"


def restrictions(text: str, known: Mapping[str, Sequence[int]], size: int) -> tuple[ndarray, ndarray]:
    """R and r of R·β = r, with independent rows.

    `known` gives each name's places in β: one for a coefficient, none for a baseline, and several for a whole
    term, whose equation then holds for each of them.
    """
    if not isinstance(text, str):
        raise InputError(f"A hypothesis is text, not {type(text).__name__}. {_FORM}.")
    equations, names = _tokens(text, known)

    def value(node: ast.expr) -> ndarray:
        """A row for each equation: the factors of β, then the constant."""
        match node:
            case ast.Constant(value=float() as number):
                return number * np.eye(1, size + 1, size)
            case ast.Name(id=key):
                places = list(known[names[int(key[1:])]])
                rows = np.zeros((max(len(places), 1), size + 1))
                rows[range(len(places)), places] = 1
                return rows
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return added(value(left), value(right) * (1 if isinstance(sign, ast.Add) else -1))
            case ast.BinOp(left, ast.Mult() | ast.Div() as sign, right):
                a, b = value(left), value(right)
                if not b[:, :-1].any():
                    return a * b[0, -1] if isinstance(sign, ast.Mult) else a / b[0, -1]
                if not a[:, :-1].any() and isinstance(sign, ast.Mult):
                    return a[0, -1] * b
                raise InputError(f"The hypothesis {text!r} is not linear. Write a/b = 2 as a = 2*b.")
        raise SyntaxError

    def added(a: ndarray, b: ndarray) -> ndarray:
        if len(a) != len(b) and min(len(a), len(b)) > 1:
            raise InputError(f"The hypothesis {text!r} compares terms of {len(a)} and {len(b)} coefficients.")
        return a + b

    rows = []
    try:
        with np.errstate(all="ignore"):
            for equation in equations:
                sides = [value(ast.parse(side.strip(), mode="eval").body) for side in equation.split("=")]
                rows += [added(a, -b) for a, b in pairwise(sides)] or sides
    except (SyntaxError, RecursionError):
        raise InputError(f"The hypothesis {text!r} cannot be read. {_FORM}.") from None
    if not rows or not (matrix := np.vstack(rows))[:, :-1].any():
        raise InputError(
            f"The hypothesis {text!r} is of no coefficient. A baseline is 0 by definition, and a name that "
            "is a number goes in `backticks`."
        )
    if not np.isfinite(matrix).all():
        raise InputError(f"The hypothesis {text!r} divides by 0, or has a number that is too large.")
    return _independent(matrix[:, :-1], -matrix[:, -1], text)


def _tokens(text: str, known: Mapping[str, Sequence[int]]) -> tuple[list[str], list[str]]:
    """The equations with _0, _1, ... for names, and those names, which may hold any character."""
    squeezed = "".join(text.split())
    # Spaces within a formula's functions may be typed or not.
    spellings = [
        (name, re.compile((r"\s*".join(map(re.escape, bare)) if "(" in name else re.escape(name)) + _END))
        for name in sorted(known, key=len, reverse=True)
        if (bare := "".join(name.split())) in squeezed and not re.fullmatch(_NUMBER, name)
    ]
    names, parts, rest = list[str](), list[str](), text.strip()
    while rest:
        matches = ((name, found) for name, pattern in spellings if (found := pattern.match(rest)))
        name, found = next(matches, ("", None))
        if found or ((found := re.match(r"`([^`]+)`", rest)) and (name := found[1]) in known):
            parts.append(f"_{len(names)}")
            names.append(name)
        elif found := re.match(_NUMBER + _END, rest):
            parts.append(f"{min(float(found[0]), 1e308):.17e}")
        elif found := re.match(r"==|[-+*/=,;()]", rest):
            parts.append(found[0][0])
        else:
            raise _unknown(rest, known)
        rest = rest[found.end() :].lstrip()
    return [own for own in re.split("[,;]", " ".join(parts)) if own.strip()], names


def _unknown(rest: str, known: Mapping[str, Sequence[int]]) -> InputError:
    word = re.split(r"[-+*/=,;](?![^\[(]*[\])])", rest)[0].strip().strip("`")
    close = get_close_matches(word, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "Names are those that the summary shows."
    return InputError(f"The model has no coefficient or term {word!r}. {hint} {_FORM}.")


def _independent(matrix: ndarray, target: ndarray, text: str) -> tuple[ndarray, ndarray]:
    """Without the equations that follow from the others."""
    used = matrix[:, matrix.any(axis=0)]
    used = used / np.abs(used).max(axis=0)
    sizes = np.maximum(np.linalg.norm(used, axis=1), 1e-300)
    used, wanted = used / sizes[:, None], target / sizes
    triangle, order = qr(used.T, mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-12)])
    if kept.size < len(used):
        gaps = used @ np.linalg.lstsq(used[kept], wanted[kept])[0] - wanted
        if np.abs(gaps).max() > 1e-9 * np.abs(wanted).max():
            raise InputError(f"The equations of the hypothesis {text!r} contradict each other.")
    return matrix[kept], target[kept]
