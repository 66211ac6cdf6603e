"""A table's terms that have no estimate: those left out, and those that single out separated rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from steepest.design.encoding import Category, Design, Term
from steepest.inference.summary import INTERCEPT
from steepest.model.model import Model
from steepest.solvers.result import Result


def _separated(names: Sequence[str], result: Result) -> list[str]:
    return [names[at] if at < len(names) else INTERCEPT for at in result.culprits] if result.others else []


def other_baselines(
    design: Design, names: Sequence[str], result: Result, moved: Mapping[str, str]
) -> dict[str, str]:
    """No level has an estimate against a separated baseline, so the next sound level takes its place."""
    culprits, found = set(_separated(names, result)), dict[str, str]()
    if INTERCEPT in culprits and result.others and (moments := result.others.moments):
        filled = {name for name, mean in zip(names, moments.mean, strict=False) if mean}
        for term in design.categories:
            if term.baseline and term.column not in moved and culprits.issuperset(term.names):
                levels = [
                    level for level, name in zip(term.levels[1:], term.names, strict=True) if name in filled
                ]
                found |= zip([term.column], levels, strict=False)
    return found


def marked(model: Model, result: Result) -> Model:
    """With those terms named, and with separated levels kept out of the average level."""
    names, left_out = model.encoder.names, result.left_out
    if left_out:
        model = replace(model, left_out=tuple(names[at] for at in left_out.columns), probe=left_out.probe)
    if not (separated := _separated(names, result)):
        return model
    culprits = set(separated)

    def without_culprits(term: Term) -> Term:
        if not isinstance(term, Category) or (culprits.issuperset(term.names) and INTERCEPT in culprits):
            return term
        shares = np.array(term.shares) * [f"{term.column}[{level}]" not in culprits for level in term.levels]
        return replace(term, shares=tuple((shares / shares.sum()).tolist())) if shares.any() else term

    design = replace(model.design, terms=tuple(map(without_culprits, model.design.terms)))
    return replace(
        model,
        design=design,
        formula=model.formula and replace(model.formula, design=design),
        separated=tuple(separated),
    )
