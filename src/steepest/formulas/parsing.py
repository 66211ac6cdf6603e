"""From a formula's text to its terms, by formulaic.

formulaic sees only the operators: each factor is swapped for a plain name first, so none of it is evaluated.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from steepest.errors import InputError
from steepest.formulas.expressions import Expression
from steepest.formulas.syntax import quoted, split, with_comparisons_as_factors
from steepest.readers.names import find_column

MOST_TERMS = 100_000
_MOST_TOKENS = 1500
_SPELLINGS = {f"{name}({{}})": name for name in ("log", "log2", "log10", "log1p", "sqrt")}
_SPELLINGS |= {"log({} + 1)": "log1p", "log(1 + {})": "log1p", "{} ** 0.5": "sqrt"}
_EXAMPLE = 'as in "log(price) ~ carat * cut + I(depth**2)"'

_PARTS = "y ~ x | firm + state^year | price ~ z1 + z2"
Terms = tuple[tuple[Expression, ...], ...]
"""Products of factors, those with the fewest first."""


@dataclass(frozen=True, kw_only=True)
class Parsed:
    text: str
    response: Expression
    terms: Terms
    intercept: bool
    has_dot: bool
    absorbed: tuple[tuple[str, ...], ...] = ()
    """The columns of each effect, which has a level for each of their combinations."""
    endogenous: Terms = ()
    """Features that the `instruments` stand in for. They are not among `terms`."""
    instruments: Terms = ()
    offsets: tuple[Expression, ...] = ()

    @property
    def factors(self) -> list[Expression]:
        return _factors((*self.terms, *self.endogenous, *self.instruments, self.offsets))


def _factors(terms: Terms) -> list[Expression]:
    return list(dict.fromkeys(factor for term in terms for factor in term))


def parse(text: str, columns: Sequence[str], reserved: Sequence[str]) -> Parsed:
    """A dot stands for all the columns but the target, those after a bar, and the `reserved` ones."""
    from formulaic.errors import FormulaicError

    if not isinstance(text, str):
        raise InputError(f"A formula is text, {_EXAMPLE}; got {text!r}.")
    reader = _Reader(columns)
    try:
        return _parse(text, reader, [column for column in columns if column not in reserved])
    except FormulaicError as error:
        cause = reader.spelt(str(error).splitlines()[0].rstrip("."))
    except RecursionError:
        cause = "It is too long"
    raise InputError(f"The formula {text[:200]!r} cannot be read. {cause}.")


def _parse(text: str, reader: "_Reader", free: Sequence[str]) -> Parsed:
    target, *rest = split(text, "~")
    main, *parts = split("~".join(rest), "|")
    if not (target.strip() and main.strip()) or len(split(main, "~")) > 1 or len(split(target, "+")) > 1:
        raise InputError(
            f"A formula has one target, then ~, then features, {_EXAMPLE}; got {text[:200]!r}. "
            "Put a name with spaces or symbols, or one that is a number, in `backticks`, and a sum in I(...)."
        )
    response, words = reader.target(target), reader.words(main)
    if response.degree or response.forced or response.is_offset:
        raise InputError(
            f"The formula's target must be a column, or computed from columns; got {response.text}."
        )
    stages = split(parts.pop(), "~") if parts and len(split(parts[-1], "~")) == 2 else []
    if len(parts) > 1 or not all(own.strip() and len(split(own, "~")) == 1 for own in (*parts, *stages)):
        raise InputError(
            f"After a | come absorbed effects, instruments, or both, as in {_PARTS}; got {text!r}."
        )
    absorbed = reader.effects(parts[0]) if parts else ()
    endogenous, instruments = map(reader.stage, stages) if stages else ((), ())
    taken = {*response.columns, *chain.from_iterable(absorbed)}
    if both := set(response.columns).intersection(chain.from_iterable(absorbed)):
        raise InputError(f"The formula absorbs {both.pop()!r}, which is its target.")
    taken |= {column for factor in _factors((*endogenous, *instruments)) for column in factor.columns}
    offsets = tuple(factor for factor in reader.factors.values() if factor.is_offset)
    taken |= {column for factor in offsets for column in factor.columns}
    terms, intercept = reader.terms(["~", *words], [column for column in free if column not in taken])
    for factor in offsets:
        if [term for term in (*terms, *endogenous, *instruments) if factor in term] != [(factor,)] or (
            factor,
        ) not in terms:
            raise InputError(f"{factor.text} must be added to the features as a term of its own, with +.")
    terms = tuple(term for term in terms if not term[0].is_offset)
    _check_stages(terms, endogenous, instruments)
    return Parsed(
        text=text,
        response=_reversible(response),
        terms=terms,
        intercept=intercept,
        has_dot="." in words,
        absorbed=absorbed,
        endogenous=endogenous,
        instruments=instruments,
        offsets=offsets,
    )


def _check_stages(terms: Terms, endogenous: Terms, instruments: Terms) -> None:
    for own, others, roles in (
        (endogenous, terms, "instrumented, and a feature before the |"),
        (endogenous, instruments, "instrumented, and its own instrument"),
        (instruments, terms, "an instrument, and a feature before the |"),
    ):
        known = set(map(frozenset, others))
        if twice := [term for term in own if frozenset(term) in known]:
            name = ":".join(factor.text for factor in twice[0])
            raise InputError(f"In the formula, {name} is both {roles}. Write it once, as in {_PARTS}.")


class _Reader:
    """Reads the parts of one formula, in which the same factor is always the same object."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._resolve = partial(find_column, columns=columns, option="--formula")
        self._stand_ins: dict[str, str] = {}
        self.factors: dict[str, Expression] = {}
        """The factor behind each plain name."""

    def _stand_in(self, factor: Expression) -> str:
        name = self._stand_ins.setdefault(factor.text, f"f{len(self._stand_ins)}")
        self.factors.setdefault(name, factor)
        return name

    def spelt(self, message: str) -> str:
        """With each plain name as its factor."""
        texts = {name: factor.text for name, factor in self.factors.items()}
        return re.sub(r"\bf\d+\b", lambda name: texts.get(name[0], name[0]), message)

    def target(self, text: str) -> Expression:
        """Before the ~, operators are arithmetic, as in R."""
        text = text.strip()
        return Expression(
            quoted(text) if text.isidentifier() else re.sub(r"^\{(.*)\}$", r"\1", text), self._resolve
        )

    def words(self, text: str) -> list[str]:
        """Operators, and a plain name for each factor."""
        from formulaic.parser.algos import tokenize

        words = []
        for token in tokenize(with_comparisons_as_factors(text)):
            kind = token.kind and token.kind.value
            if kind in ("name", "python") and token.token != ".":
                spelling = token.token if kind == "python" else quoted(token.token)
                words.append(self._stand_in(Expression(spelling, self._resolve)))
            elif "|" in token.token:
                raise InputError(
                    "A | in parentheses would be a random effect, which steepest does not fit. Absorb the "
                    "effect, as in y ~ x | firm, or for 'or' write I(a > 1 | b > 1)."
                )
            elif re.search("[<>=!&]", token.token):
                raise InputError(
                    f"In a formula, {token.token} needs parentheses, as in y ~ x + (age > 30 & sex == 'F')."
                )
            else:
                words.append("%in%" if token.token == "in" else token.token)
        if len(words) > _MOST_TOKENS:
            raise InputError(
                f"A formula may have up to {_MOST_TOKENS // 2} factors. A dot stands for all columns."
            )
        return words

    def terms(self, words: Sequence[str], dotted: Sequence[str] = ()) -> tuple[Terms, bool]:
        """Of words that begin with ~, and whether there is an intercept. A dot stands for `dotted`."""
        from formulaic.parser import DefaultFormulaParser

        others = [self._stand_in(Expression(quoted(column))) for column in dotted] if "." in words else []
        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
        context = {"__formulaic_variables_available__": others}
        tree = parser.get_ast_from_tokens(
            parser.get_tokens_from_formula(" ".join(["y", *words]), context=context), context=context
        )
        _count_terms(tree, len(others))
        terms, intercept = [], False
        for term in parser.get_terms_from_ast(tree, context=context).rhs:
            names = [factor.expr for factor in term.factors]
            if names == ["1"]:
                intercept = True
            elif stray := [name for name in names if name not in self.factors]:
                raise InputError(
                    f"The formula multiplies a term by {stray[0]}. Write arithmetic inside I(...)."
                )
            else:
                terms.append(tuple(self.factors[name] for name in names))
        return tuple(sorted(terms, key=len)), intercept

    def stage(self, text: str) -> Terms:
        """One side of `price ~ z1 + z2`."""
        terms, intercept = self.terms(words := ["~", *self.words(text)])
        if not terms or not intercept or "." in words:
            raise InputError(
                f"Name what is instrumented and its instruments, as in {_PARTS}; got {text.strip()!r}."
            )
        return terms

    def effects(self, text: str) -> tuple[tuple[str, ...], ...]:
        """Of `a + b^c`, in which `b:c` means the same. `0` stands for none."""
        effects: dict[frozenset[str], tuple[str, ...]] = {}
        for effect in split(text, "+") if text.strip() != "0" else ():
            words = [] if effect.strip().endswith("]") else self.words(effect)
            names = [own.column for word in words[::2] if (own := self.factors.get(word)) and own.column]
            if 2 * len(names) != len(words) + 1 or set(words[1::2]) - {"^", ":"}:
                raise InputError(
                    "An absorbed effect is a column, or several joined by ^, as in y ~ x | firm + city^year; "
                    f"got {effect.strip()!r}. Slopes go before the |, as in firm:year."
                )
            effects.setdefault(frozenset(names), tuple(dict.fromkeys(names)))
        return tuple(effects.values())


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
