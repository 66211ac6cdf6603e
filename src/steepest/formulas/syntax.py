"""Between a formula's spelling and Python's syntax trees."""

import ast
import keyword
import re
from functools import reduce
from itertools import pairwise
from typing import Any

_TEXT = r"""`([^`]*)`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_QUOTED = re.compile(_TEXT)
_R_WORDS = {"TRUE": "True", "FALSE": "False", "Boundary.knots": "boundary", "as.factor": "factor"}
_R_SYMBOLS = {"^": "**", "%in%": " in ", "%/%": "//", "%%": "%", "!=": "!=", "!": " not "}
_R_SYMBOLS |= {"&&": " and ", "&": " and ", "||": " or ", "|": " or "}
_R_WORD = "|".join(map(re.escape, _R_WORDS))
_R = re.compile(rf"{_TEXT}|{'|'.join(map(re.escape, _R_SYMBOLS))}|(?<![\w.])(?:{_R_WORD})(?![\w.])")


def _masked(text: str) -> str:
    return _QUOTED.sub(lambda found: "_" * len(found[0]), text)


def split(text: str, symbol: str) -> list[str]:
    """At each `symbol` that is outside all brackets and quotes."""
    depth, cuts = 0, [-1]
    for at, character in enumerate(_masked(text)):
        depth += (character in "([{") - (character in ")]}")
        if character == symbol and not depth:
            cuts.append(at)
    return [text[start + 1 : end] for start, end in pairwise([*cuts, len(text)])]


def with_comparisons_as_factors(text: str) -> str:
    """As in R, `(x > 2)` among terms means `I(x > 2)`."""
    masked, opened, starts = _masked(text), list[tuple[int, bool]](), set()
    for at, character in enumerate(masked):
        if character in "([{":
            is_call = character != "(" or re.search(r"\w\s*$", masked[:at][-80:])
            opened.append((at, bool(is_call or (opened and opened[-1][1]))))
        elif character in ")]}":
            del opened[-1:]
        elif character in "<>=!&" and opened and not opened[-1][1]:
            starts.add(opened[-1][0])
    return "".join("I" * (at in starts) + character for at, character in enumerate(text))


def quoted(column: str) -> str:
    """A column's name as an expression."""
    if column in _R_WORDS:
        return f"`{column}`"
    if column.isidentifier() and not keyword.iskeyword(column) and column.isascii():
        return column
    if column.isalpha() and not keyword.iskeyword(column) and ast.unparse(ast.parse(column)) == column:
        return column
    return f"Q({column!r})" if "`" in column else f"`{column}`"


def tree_of(text: str) -> ast.expr:
    """With `a name` as Q('a name'). Operators bind as in R: comparisons first, then !, then &, then |."""
    return _Logic().visit(ast.parse(_R.sub(_python, text).strip(), mode="eval").body)


def python_tree_of(text: str) -> ast.expr:
    """The same for Python's operators, of which & and | bind before comparisons."""
    return ast.parse(_QUOTED.sub(_python, text).strip(), mode="eval").body


def _python(found: re.Match[str]) -> str:
    return (_R_SYMBOLS | _R_WORDS).get(found[0], found[0]) if found[1] is None else f" Q({found[1]!r}) "


class _Logic(ast.NodeTransformer):
    """Turns `and` and `or` back into & and |, which are spelt with parentheses round each comparison."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda left, right: ast.BinOp(left, operator, right), map(self.visit, node.values))


def joins(node: ast.AST) -> bool:
    """Whether it is a & b or a | b."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def is_logical(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and function_of(node) == "I" and node.args:
        return is_logical(node.args[0])
    return joins(node) or isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), ast.Not)


def literals(node: ast.expr) -> list[Any]:
    """The constants in c(1, 2), [1, 2] or (1, 2), or a single one."""
    if isinstance(node, ast.Call) and function_of(node) == "c" and not node.keywords:
        node = ast.List(node.args)
    return list(map(ast.literal_eval, node.elts if isinstance(node, ast.List | ast.Tuple) else [node]))


def dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def function_of(node: ast.expr) -> str | None:
    """The name that a node calls, without NumPy's before it."""
    name = dotted(node.func) if isinstance(node, ast.Call) else None
    return name and re.sub(r"^(np|numpy)\.", "", name)
