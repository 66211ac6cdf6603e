"""A formula with instruments: its second stage as features, without the instruments."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from steepest.core.settings import Settings
from steepest.data.dataset import Dataset, own_threads
from steepest.data.moments import Moments
from steepest.data.sums import moments_of
from steepest.errors import InputError
from steepest.fitting import checks, fit, planner
from steepest.fitting.two_stage import Columns, FirstStage, first_stage
from steepest.formulas.learning import coded
from steepest.model.absorption import Absorption
from steepest.model.features import Features
from steepest.readers.names import listing
from steepest.solvers.result import Result


class Staged(NamedTuple):
    features: Features
    """Of the second stage."""
    stage: FirstStage
    absorption: Absorption | None = None


def staged(features: Features, settings: Settings, errors: str | None) -> Staged:
    """From features that hold the instruments too."""
    (columns, own), objective = without_instruments(features), features.objective
    if not features.training.effects:
        try:
            moments = checks.check_moments(features.moments or moments_of(features.data))
        except checks.Unusable as symptom:
            raise checks.diagnose(features.data, columns.names, symptom) from None
        with own_threads(features.data):
            stage = first_stage(features.data, moments, columns, objective.intercept)
        return Staged(features=replace(own, data=stage.second_stage(), moments=None), stage=stage)
    solved: list[tuple[FirstStage, Dataset, Result]] = []

    def solve(rows: Dataset, moments: Moments) -> Result:
        """The effects are those of the structural equation, in which instruments have the coefficient 0."""
        stage, coef = first_stage(rows, moments, columns, True), np.zeros((1, moments.columns))
        second, encoder = stage.second_stage(), own.encoder
        result = fit(second, own.objective, settings, names=encoder.names, dispensable=encoder.dispensable())
        coef[:, columns.regressors] = result.coef
        solved.append((stage, second, result))
        return replace(result, coef=coef)

    absorption = Absorption.of(features, settings, errors, solve)
    ((stage, second, result),), found = solved, absorption.found
    assert result.moments is not None
    found = replace(
        found,
        result=replace(found.result, coef=result.coef),
        coef=result.coef[0],
        data=second,
        demeaned=replace(found.demeaned, moments=result.moments),
    )
    return Staged(features=own, stage=stage, absorption=replace(absorption, found=found))


def without_instruments(features: Features) -> tuple[Columns, Features]:
    """Each column's part, and the formula and design of a model that needs no instruments to predict."""
    whole, training, parsed = features.formula, features.training, features.parsed
    assert whole is not None and parsed is not None
    if len(whole.names) > planner.UNASKED_ERRORS_COLUMNS:
        raise InputError(
            f"With instruments a formula may make up to {planner.UNASKED_ERRORS_COLUMNS:,} columns, and "
            "this one "
            f"makes {len(whole.names):,}. Absorb its large categories, as in y ~ x | firm | price ~ z."
        )
    exogenous, endogenous, instruments = coded(parsed, whole.design, features.objective.intercept)
    places, terms = {name: at for at, name in enumerate(whole.names)}, iter(whole.terms[len(exogenous) :])
    own, given = (
        np.sort(np.array([places[name] for term in islice(terms, len(part)) for name in term.names], np.intp))
        for part in (endogenous, instruments)
    )
    columns = Columns(names=whole.names, endogenous=own, instruments=given)
    if not columns.endogenous.size:
        raise InputError(" ".join(["Nothing is left to instrument.", *training.notes]))
    if (box := features.objective.bounds) is not None:
        bounded = np.isfinite(box).any(axis=0)
        # A bound on every coefficient covers the instruments too, and means no harm.
        if (idle := given[bounded[given]]).size and not bounded.all():
            raise InputError(
                f"An instrument has no coefficient, so take {listing(whole.names[at] for at in idle)} "
                "out of --bounds."
            )
    named = {
        column for term in (*parsed.endogenous, *parsed.instruments) for own in term for column in own.columns
    }
    if filled := [term.column for term in whole.design.numbers if term.flagged and term.column in named]:
        raise InputError(
            "A mean cannot stand in for a missing instrument or instrumented value, as in "
            f"{listing(filled)}. "
            "Leave out --missing fill."
        )
    products = exogenous + endogenous
    needed = {
        column for own in chain(*(own.factors for own in products), whole.offsets) for column in own.columns
    }
    needed |= {term.column for term in whole.design.numbers if term.flagged}
    design = replace(whole.design, terms=tuple(own for own in whole.design.terms if own.column in needed))
    used = tuple(term.column for term in design.terms)
    # The instruments are still read, after the features, so that the same rows are dropped.
    kinds = {column: training.roles.kinds[column] for column in used} | training.roles.kinds
    training = replace(training, design=design, roles=replace(training.roles, features=used, kinds=kinds))
    return columns, replace(
        features,
        objective=replace(features.objective.of_columns(columns.regressors, len(whole.names)), indicators=()),
        training=training,
        formula=replace(whole, design=design, products=products),
    )
