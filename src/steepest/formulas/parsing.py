"""From a formula's text to its terms, by formulaic.

formulaic sees only the operators: each factor is swapped for a plain name first, so none of it is evaluated.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from steepest.errors import InputError
from steepest.formulas.expressions import Expression
from steepest.formulas.syntax import quoted
from steepest.readers.names import find_column

MOST_TERMS = 100_000
_MOST_TOKENS = 1500
_SPELLINGS = {f"{name}({{}})": name for name in ("log", "log2", "log10", "log1p", "sqrt")}
_SPELLINGS |= {"log({} + 1)": "log1p", "log(1 + {})": "log1p", "{} ** 0.5": "sqrt"}
_EXAMPLE = 'as in "log(price) ~ carat * cut + I(depth**2)"'


@dataclass(frozen=True)
class Parsed:
    text: str
    response: Expression
    terms: tuple[tuple[Expression, ...], ...]
    """Products of factors, those with the fewest first."""
    intercept: bool
    has_dot: bool

    @property
    def factors(self) -> list[Expression]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))


def parse(text: str, columns: Sequence[str], reserved: Sequence[str]) -> Parsed:
    """A dot stands for all the columns but the target and the `reserved` ones."""
    from formulaic.errors import FormulaicError

    if not isinstance(text, str):
        raise InputError(f"A formula is text, {_EXAMPLE}; got {text!r}.")
    factors: dict[str, Expression] = {}
    try:
        return _parse(text, columns, reserved, factors)
    except FormulaicError as error:
        cause = str(error).splitlines()[0].rstrip(".")
        cause = re.sub(
            r"\bf\d+\b", lambda name: factors[name[0]].text if name[0] in factors else name[0], cause
        )
    except RecursionError:
        cause = "It is too long"
    raise InputError(f"The formula {text[:200]!r} cannot be read. {cause}.")


def _parse(
    text: str, columns: Sequence[str], reserved: Sequence[str], factors: dict[str, Expression]
) -> Parsed:
    """It fills `factors` with the factor behind each plain name."""
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize

    resolve = partial(find_column, columns=columns, option="--formula")
    stand_ins: dict[str, str] = {}

    def stand_in(factor: Expression) -> str:
        name = stand_ins.setdefault(factor.text, f"f{len(stand_ins)}")
        factors.setdefault(name, factor)
        return name

    words = []
    for token in tokenize(text):
        kind = token.kind and token.kind.value
        if kind in ("name", "python") and token.token != ".":
            words.append(
                stand_in(Expression(token.token if kind == "python" else quoted(token.token), resolve))
            )
        else:
            words.append("%in%" if token.token == "in" else token.token)
    if len(words) > _MOST_TOKENS:
        raise InputError(
            f"A formula may have up to {_MOST_TOKENS // 2} factors. A dot stands for all columns."
        )
    if len(words) < 3 or words[0] not in factors or not words[1].startswith("~"):
        raise InputError(
            f"A formula has one target, then ~, then features, {_EXAMPLE}; got {text[:200]!r}. "
            "Put a name with spaces or symbols, or one that is a number, in `backticks`."
        )
    response, others = factors[words[0]], []
    if len(response.columns) > 1 or response.degree or response.forced:
        raise InputError(
            f"The formula's target must be one column, or a function of one; got {response.text}."
        )
    response = _reversible(response)
    if has_dot := "." in words:
        taken = {*reserved, *response.columns}
        others = [stand_in(Expression(quoted(column))) for column in columns if column not in taken]
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
    context = {"__formulaic_variables_available__": others}
    tree = parser.get_ast_from_tokens(
        parser.get_tokens_from_formula(" ".join(words), context=context), context=context
    )
    _count_terms(tree, len(others))
    terms, intercept = [], False
    for term in parser.get_terms_from_ast(tree, context=context).rhs:
        names = [factor.expr for factor in term.factors]
        if names == ["1"]:
            intercept = True
        elif stray := [name for name in names if name not in factors]:
            raise InputError(f"The formula multiplies a term by {stray[0]}. Write arithmetic inside I(...).")
        else:
            terms.append(tuple(factors[name] for name in names))
    return Parsed(text, response, tuple(sorted(terms, key=len)), intercept, has_dot)


def _reversible(response: Expression) -> Expression:
    """The same target, spelt if it can be as a function that predictions are transformed back from."""
    column, text = quoted(response.columns[0]), re.sub(r"\b(np|numpy)\.(?=\w+\()", "", response.text)
    text = text[2:-1] if text.startswith("I(") else text
    for spelling, function in _SPELLINGS.items():
        if text == spelling.format(column) and function != response.function:
            return Expression(f"{function}({column})")
    return response


def _count_terms(node: Any, dotted: int) -> int:
    """At most how many terms formulaic would list, so that a formula with far too many is refused at once."""
    if not hasattr(node, "operator"):
        return 1
    symbol, counts = node.operator.symbol, [_count_terms(argument, dotted) for argument in node.args]
    count = dotted if symbol == "." else sum(counts)
    if symbol in ("*", ":"):
        count += counts[0] * counts[1]
    if symbol in ("**", "^"):
        power = getattr(node.args[1], "token", "")
        # By the usual rules x**2 is x, which nobody who writes it means.
        if not (power.isdecimal() and 1 <= int(power) <= 20 and hasattr(node.args[0], "operator")):
            raise InputError(
                f"For a power, write I(x**2). Outside I, {symbol} multiplies the terms of a sum with "
                "each other, a whole number of times from 1 to 20, as in (a + b + c)**2."
            )
        count = counts[0] ** int(power)
    if count > MOST_TERMS:
        raise InputError(f"The formula expands to over {MOST_TERMS:,} terms, which is the limit.")
    return count
