"""Between a formula's spelling and Python's syntax trees."""

import ast
import keyword
import re
from itertools import pairwise

_QUOTED = re.compile(r"""`([^`]*)`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\^""")


def split(text: str, symbol: str) -> list[str]:
    """At each `symbol` that is outside all brackets and quotes."""
    masked, depth, cuts = _QUOTED.sub(lambda found: "_" * len(found[0]), text), 0, [-1]
    for at, character in enumerate(masked):
        depth += (character in "([{") - (character in ")]}")
        if character == symbol and not depth:
            cuts.append(at)
    return [text[start + 1 : end] for start, end in pairwise([*cuts, len(text)])]


def quoted(column: str) -> str:
    """A column's name as an expression."""
    if column.isidentifier() and not keyword.iskeyword(column) and column.isascii():
        return column
    if column.isalpha() and not keyword.iskeyword(column) and ast.unparse(ast.parse(column)) == column:
        return column
    return f"Q({column!r})" if "`" in column else f"`{column}`"


def tree_of(text: str) -> ast.expr:
    """With `a name` as Q('a name'), and ^ as a power."""
    return ast.parse(_QUOTED.sub(_python, text).strip(), mode="eval").body


def _python(found: re.Match[str]) -> str:
    return "**" if found[0] == "^" else found[0] if found[1] is None else f" Q({found[1]!r}) "


def dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def function_of(node: ast.expr) -> str | None:
    """The name that a node calls, without NumPy's before it."""
    name = dotted(node.func) if isinstance(node, ast.Call) else None
    return name and re.sub(r"^(np|numpy)\.", "", name)
