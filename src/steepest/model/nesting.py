"""The test of a model against a larger one that contains it, on the same rows."""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

import numpy as np

from steepest.design.encoding import Category, Number
from steepest.errors import InputError
from steepest.inference.uncertainty import ROBUST
from steepest.inference.verdicts import Verdict
from steepest.model.parameters import Parameters, scale_of, terms_of, why_no_covariance
from steepest.model.questions import judge_zeros
from steepest.model.record import Record
from steepest.readers.names import listing


def anova(small: Record, large: Record) -> Verdict:
    """Test whether the larger of two nested models fits better than chance would make it.

    With classical errors this is the F test or, where the dispersion is known, the likelihood-ratio test.
    Otherwise it is the Wald test of what the larger model adds, with that model's errors.
    """
    for model in (small, large):
        if not isinstance(model, Record):
            raise InputError(
                "anova takes two models of steepest.fit or steepest.load, or one group's from each, "
                f"not {type(model).__name__}."
            )
        if not model.inference.errors:
            raise InputError(why_no_covariance(model, "tests"))
    if _outside(small, large) and not _outside(large, small):
        small, large = large, small
    _check_same_problem(small, large)
    _check_same_rows(small, large)
    if outside := _outside(small, large):
        raise InputError(
            f"The models are not nested: one has {listing(outside)}, which the other lacks, and the other "
            f"{listing(_outside(large, small))}. Compare their AIC, or test a restriction such as 'a = b'."
        )
    known = terms_of(small).keys() | {effect.levels.name for effect in small.absorbed}
    added = [own for own in (*terms_of(large), *(e.levels.name for e in large.absorbed)) if own not in known]
    subject = f"adding {', '.join(added) or 'an intercept'}"
    if large.inference.errors in ROBUST or np.isnan(_deviance(small) + _deviance(large)):
        return _by_wald(small, large, subject)
    before, after = (own.inference.statistics for own in (small, large))
    if (df := round(before["df_residual"] - after["df_residual"])) <= 0:
        raise InputError("Both models fit the same things, so there is nothing to test.")
    if large.inference.df is not None:
        gain = (_deviance(small) - _deviance(large)) / scale_of(large)
        return Verdict.of(gain, df, large.inference.df, hypothesis=subject, method="F test")
    gain = _deviance(small) - _deviance(large)
    if small.dispersion != large.dispersion:
        gain = 2 * (after["log_likelihood"] - before["log_likelihood"])
    return Verdict.of(gain, df, None, hypothesis=subject, method="Likelihood-ratio test")


def _deviance(model: Record) -> float:
    """NaN for a fit that does not minimise one."""
    found = model.inference.statistics
    if "residual_error" in found and "instruments" not in found:
        return found["residual_error"] ** 2 * found["df_residual"]
    return found.get("total_deviance", np.nan)


def _by_wald(small: Record, large: Record, subject: str) -> Verdict:
    inner, outer = (
        set(own.shown) - set(own.named(own.model.left_out)) for own in map(Parameters, (small, large))
    )
    if not inner <= outer or set(small.design.absorbed) != set(large.design.absorbed):
        raise InputError(
            "Without classical errors of a likelihood, the test is that the added coefficients are 0. So "
            "both models must absorb the same effects, and the larger must have each coefficient of the "
            "smaller. Write it as the smaller plus more terms, or fit both with classical errors."
        )
    if inner == outer:
        raise InputError("Both models fit the same things, so there is nothing to test.")
    return replace(judge_zeros(large, sorted(outer - inner), subject), estimate=np.nan, std_error=np.nan)


def _check_same_problem(small: Record, large: Record) -> None:
    def traits(model: Record) -> dict[str, tuple]:
        offsets = sorted(own.text for own in model.formula.offsets) if model.formula else []
        return {
            "target": (model.response, *model.classes),
            "loss": (model.loss, *model.family.about()),
            **{
                role: (getattr(model.design, role),)
                for role in ("weights", "frequency", "trials", "exposure")
            },
            "offset": (model.design.offset, *offsets),
            "use of instruments": ("instruments" in model.inference.statistics,),
        }

    for (trait, one), other in zip(traits(small).items(), traits(large).values(), strict=True):
        if one != other:
            shown = (
                " ".join(str(part) for part in own if part is not None) or "none" for own in (one, other)
            )
            raise InputError(
                f"Nested models have the same {trait}, and these have {' against '.join(shown)}."
            )


def _check_same_rows(small: Record, large: Record) -> None:
    """A model holds no rows, but it knows their number, the means of its columns and the target's scatter."""

    def refuse(why: str) -> InputError:
        return InputError(
            f"The models were fitted to different rows: {why}. Fit both to the same rows, without those that "
            "either drops, or use the larger model's test()."
        )

    if (small.rows_used, small.copies) != (large.rows_used, large.copies):
        raise refuse(f"{small.copies or small.rows_used:,} and {large.copies or large.rows_used:,} of them")
    if set(small.separated) != set(large.separated):
        raise refuse(f"those of {listing(sorted(set(small.separated) ^ set(large.separated)))} are separated")
    others = {term.column: term for term in large.design.terms}
    for term in small.design.terms:
        same, other = True, others.get(term.column)
        if isinstance(term, Number) and isinstance(other, Number):
            low, high = term.span or other.span or (0.0, 0.0)
            same = abs(term.mean - other.mean) <= 1e-9 * (high - low) + 1e-11 * abs(term.mean)
        elif isinstance(term, Category) and isinstance(other, Category):
            same = set(term.levels) == set(other.levels) and np.allclose(
                sorted(term.shares), sorted(other.shares), rtol=1e-9, atol=0
            )
        if not same:
            raise refuse(f"their values of {term.column!r} differ")
    if small.dispersion == large.dispersion and small.objective.intercept == large.objective.intercept:
        one, another = map(_null_deviance, (small, large))
        if abs(one - another) > 1e-6 * one:
            raise refuse(f"their values of {small.target!r} differ")


def _null_deviance(model: Record) -> float:
    """NaN where it is not known to six digits."""
    found = model.inference.statistics
    unexplained = 1 - found.get("r2", 1.0)
    return _deviance(model) / unexplained if unexplained > 1e-8 else found.get("null_deviance", np.nan)


def _outside(small: Record, large: Record) -> list[str]:
    """The terms of one model that no term of the other spans."""
    labels = {own.column for own in large.design.categories}.union(*large.design.absorbed)
    inner, outer = (
        {own.text: own for own in model.formula.factors} if model.formula else {} for model in (small, large)
    )

    def spans(wide: str, narrow: str) -> bool:
        """Any function of a category is spanned by it, and a line or a lower poly by a poly or a spline."""
        if wide in labels:
            return narrow == wide or (narrow in inner and inner[narrow].columns == [wide])
        if wide == narrow:
            return narrow not in {own.column for own in small.design.categories}
        if wide not in outer or (curve := outer[wide]).argument is None:
            return False
        if (own := inner.get(narrow)) and own.argument == curve.argument and not own.spline:
            return own.degree <= (curve.spline[0].least_df if curve.spline else curve.degree)
        return narrow == curve.argument

    def covers(wide: frozenset[str], narrow: frozenset[str]) -> bool:
        return any(
            all(map(spans, chosen, narrow)) and wide - set(chosen) <= labels
            for chosen in permutations(wide, len(narrow))
        )

    def products(model: Record) -> dict[str, frozenset[str]]:
        found = {name: term.factors for name, term in terms_of(model).items()}
        found |= {"^".join(own): frozenset(own) for own in model.design.absorbed}
        return found | ({"an intercept": frozenset()} if model.objective.intercept else {})

    wider = products(large).values()
    return [
        name
        for name, own in products(small).items()
        if own not in wider or not own.isdisjoint({c.column for c in small.design.categories} - labels)
        if not any(covers(other, own) for other in wider)
    ]
