"""Model files of earlier versions, as the content that the present one would have written for them."""

import re
from functools import partial
from typing import Any


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    content |= {"left_out": (), "separated": (), "probe": None, "copies": 0}
    content["path"] = content.pop("cv")
    content["design"]["derived"] = None
    content["effects"] = content["design"]["absorbed"] = []
    if content["formula"] is not None:
        content["formula"].setdefault("doubt", (0, 0))
        content["formula"]["offsets"] = []
        _respell(content)
    clusters = content["inference"].pop("clusters")
    content["inference"] |= {"ways": [] if clusters is None else [clusters], "periods": None, "lags": None}
    content["inference"]["bread"] = None
    if spread := content["inference"]["spread"]:
        spread["rest"] = None
    for term in content["design"]["terms"]:
        term["span"] = None
    return content


def _respell(content: dict[str, Any]) -> None:
    """In version 1, & and | bind as in Python. Parentheses keep each factor's meaning."""
    from steepest.formulas.expressions import Expression
    from steepest.formulas.syntax import python_tree_of

    formula, inference = content["formula"], content["inference"]
    texts = {formula["response"], *(text for own in formula["products"] for text in own["factors"])}
    texts |= {key.rpartition(": ")[0] for key in formula["learnt"] if key != "rows"}
    factors = {text: Expression(text, read=python_tree_of) for text in sorted(texts, key=len, reverse=True)}
    changed = {text: own.text for text, own in factors.items() if own.text != text and own.column is None}
    if not changed:
        return
    respelt = partial(re.compile("|".join(map(re.escape, changed))).sub, lambda found: changed[found[0]])
    formula["response"] = factors[formula["response"]].text
    for product in formula["products"]:
        product["factors"] = [factors[text].text for text in product["factors"]]
    for section, key in ((formula, "learnt"), (content, "coefficients"), (inference, "std_errors")):
        section[key] = section[key] and {respelt(name): own for name, own in section[key].items()}
