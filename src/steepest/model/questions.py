"""Wald tests of a model's coefficients: of a hypothesis, and of each term or column as a whole."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.core.options import one_of
from steepest.errors import InputError
from steepest.inference.hypotheses import restrictions
from steepest.inference.summary import INTERCEPT, errors_line
from steepest.inference.verdicts import Verdict, Verdicts
from steepest.inference.wald import Estimates
from steepest.model.parameters import LOST, Parameters, terms_of
from steepest.model.record import Record
from steepest.readers.names import listing

WALD = "Wald test"


def _why_singular(model: Record) -> str:
    if clusters := model.inference.clusters:
        return f"{clusters:,} clusters cannot tell so many coefficients apart"
    return "the errors are 0, or follow from each other"


def judge(model: Record, text: str) -> Verdict:
    if not isinstance(text, str):
        raise InputError("A hypothesis is text, such as 'a = b, c = 0'. For each term's test, call tests().")
    parameters = Parameters.with_errors(model, "tests")
    estimates, terms = parameters.estimates, terms_of(model)
    baselines = [name for term in model.encoder.terms if (name := getattr(term, "omitted", None))]
    known: dict[str, Sequence[int]] = {name: [] for name in (*baselines, *parameters.named(baselines))}
    groups = {name: [name] for name in model.encoder.names} | {name: own.names for name, own in terms.items()}
    for name, names in groups.items():
        kept = [own for own in names if own not in model.left_out]
        known[name] = parameters.places(parameters.named(kept or names)).tolist()
    known |= {
        name: [at] for name, at in zip(parameters.shown, parameters.places(parameters.shown), strict=True)
    }
    if INTERCEPT in known:
        known = dict.fromkeys(("intercept", "Intercept", "(Intercept)"), known[INTERCEPT]) | known
    # A whole term needs no matrix of restrictions, which would be as large as its levels squared.
    if len(whole := known.get(re.sub(r"=+ *0 *$", "", text).strip(), ())) > 1:
        return judge_zeros(model, [parameters.names[at] for at in whole], text.strip())
    matrix, target = restrictions(text, known, estimates.values.size)
    _check(parameters, np.flatnonzero(matrix.any(axis=0)), bool(estimates.lacks(matrix).any()))
    return _verdict(model, estimates.combined(matrix, target), text.strip())


def judge_zeros(model: Record, names: Sequence[str], subject: str) -> Verdict:
    """That these coefficients are all 0."""
    parameters = Parameters.with_errors(model, "tests")
    found = parameters.estimates.take(places := parameters.places(names))
    _check(parameters, places, bool(found.probe.any()))
    return _verdict(model, found, subject)


def _check(parameters: Parameters, places: np.ndarray, lacks_error: bool) -> None:
    model, estimates = parameters.model, parameters.estimates.take(places)
    named = [parameters.names[at] for at in places[estimates.probe != 0]]
    for absent, why in ((model.left_out, "left out"), (model.separated, "separated")):
        if own := sorted(set(parameters.named(absent)).intersection(named)):
            raise InputError(
                f"There is no estimate to test for {listing(own)}: {why}, as the fit's notes say."
            )
    if lacks_error:
        raise InputError(f"There is no standard error for {listing(named)}, as the fit's notes say.")
    if estimates.loses(np.ones((1, places.size))).any():
        raise InputError(LOST)


def _verdict(model: Record, gaps: Estimates, text: str) -> Verdict:
    if np.isnan(wald := gaps.wald()):
        raise InputError(f"The hypothesis {text!r} cannot be tested: {_why_singular(model)}.")
    found = Verdict.of(wald, gaps.values.size, model.inference.df, hypothesis=text, method=WALD)
    if found.df > 1:
        return found
    return replace(
        found, estimate=float(gaps.values[0]), std_error=float(gaps.std_errors(np.ones((1, 1)))[0])
    )


def judge_each(model: Record, each: str) -> Verdicts:
    """A term is judged without the interactions that contain it (type II), so no baseline or origin matters.

    That is the statistic of it and them together, less theirs alone (Fox, 2016, section 8.2.5).
    """
    one_of("each", each, ("term", "column"))
    parameters, terms = Parameters.with_errors(model, "tests"), terms_of(model)
    estimates, subjects = parameters.estimates, dict[str, tuple[list[str], list[str]]]()
    products = [term for term in terms.values() if len(term.factors) > 1]
    for name, term in terms.items():
        if each == "term":
            above = [own for other in products if term.factors < other.factors for own in other.names]
            subjects[name] = term.names, above
        else:
            for column in term.columns:
                subjects.setdefault(column, ([], []))[0].extend(term.names)
    tests, short, lost, singular = {}, [], [], []
    for name, parts in subjects.items():
        groups = [parameters.named(own) for own in parts]
        own, higher = (at[estimates.probe[at] == 0] for at in map(parameters.places, groups))
        both, wald = estimates.take(np.append(own, higher)), np.nan
        short += [name] * (own.size < len(groups[0]))
        if both.loses(np.ones((1, both.values.size))).any():
            lost.append(name)
        elif own.size:
            wald = both.wald() - estimates.take(higher).wald()
            singular += [name] * bool(np.isnan(wald))
        tests[name] = Verdict.of(wald, own.size, model.inference.df, hypothesis=name, method=WALD)
    notes = {
        "Each term is tested without the interactions that contain it (type II).": any(
            above for _, above in subjects.values()
        ),
        f"Coefficients with no estimate or no error are not tested, in {listing(short)}.": short,
        f"No test for {listing(singular)}: {_why_singular(model)}.": singular,
        f"No test for {listing(lost)}. {LOST}": lost,
    }
    freedom = "" if model.inference.df is None else f"; F tests on {model.inference.df:,} residual df"
    return Verdicts(
        heading=[f"Wald tests of each {each}, for {model.response}", errors_line(model.inference) + freedom],
        label=each.capitalize(),
        tests=tests,
        notes=[note for note, applies in notes.items() if applies],
    )
