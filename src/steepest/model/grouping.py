"""From an open table to a model for each group of its rows.

The whole table is read once, which settles what its columns hold and which groups there are. Plain least
squares is then solved for all groups side by side. Any other fit, and any group that sums do not settle,
gets the ordinary fit of its own rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.core.settings import Settings
from steepest.data.blocks import Block
from steepest.data.dataset import Dataset, Shape, own_threads
from steepest.data.group_sums import Codes, GroupSums
from steepest.data.key_index import KeyIndex
from steepest.design.effect_levels import key_name, keys_in
from steepest.design.preparation import Training
from steepest.errors import DivergenceError, InputError
from steepest.fitting import planner
from steepest.fitting.side_by_side import Fits, fit_all
from steepest.inference import group_errors
from steepest.inference.uncertainty import Inference
from steepest.model.completion import with_test_scores
from steepest.model.dispatch import Dispatcher
from steepest.model.features import Features, read_features
from steepest.model.groups import Groups
from steepest.model.instrumented import without_instruments
from steepest.model.model import Model
from steepest.model.requests import read_errors
from steepest.model.stack import Stack, shares_of
from steepest.model.training import fit_table, idle_notes, purpose_of
from steepest.readers.names import listing
from steepest.readers.regrouping import Group, Regrouped
from steepest.readers.roles import Choices
from steepest.readers.rows import Ledger, read_rows
from steepest.readers.sources import Table
from steepest.solvers.objective import Objective

_TOO_FEW = "There are fewer rows than coefficients."


def fit_groups(
    table: Table,
    choices: Choices,
    objective: Objective,
    settings: Settings,
    errors: str | None = None,
    formula: str | None = None,
) -> Groups:
    kind, reading = read_errors(errors, choices)
    purpose = purpose_of(objective, settings, robust=True)
    with ExitStack() as cleanup:
        features = read_features(table, reading, objective, purpose, formula, cleanup)
        training, shared, stack = features.training, _shared(features, table), None
        levels, skipped = training.effects[-1], dict[int, str]()
        _check_held_out(training)
        alone = np.ones(len(levels), bool)
        if purpose.from_moments and _is_plain(features, kind or "classical"):
            with own_threads(features.data):
                stack, alone = _stacked(features, shared, kind or "classical")
            short = stack.fits.rows < stack.fits.present.sum(axis=1) + shared.objective.intercept
            skipped, alone = dict.fromkeys(np.flatnonzero(short).tolist(), _TOO_FEW), alone & ~short
    notes = (*training.notes, *idle_notes(choices, features.objective, objective.cross_validated))
    own = _of_one_group(choices, training, formula, objective.cross_validated)
    models = _each_alone(
        table,
        training,
        alone,
        lambda rows: fit_table(rows, own, objective, settings, errors, formula),
        skipped,
        notes,
    )
    if len(skipped) == len(levels):
        first = min(skipped)
        raise InputError(
            f"No group can be fitted. In {levels.name} {levels.names()[first]!r}: {skipped[first]}"
        )
    ledger = training.ledger
    found = Dispatcher.of(shared, training.design.absorbed, levels, stack, models, skipped)
    found = replace(
        found,
        rows_used=found.rows_fitted(),
        rows_dropped=ledger.incomplete + ledger.weightless + ledger.used - found.rows_fitted(),
        rows_held_out=ledger.other_side,
        notes=(*notes, *found.group_notes()),
    )
    roles = without_instruments(features)[1].training.roles if _has_instruments(features) else training.roles
    return Groups(
        found if choices.test_size is None else with_test_scores(found, table, roles, training.selection)
    )


def _check_held_out(training: Training) -> None:
    together = training.roles.groups
    if training.selection.holdout and together and set(together) <= set(training.design.absorbed[-1]):
        raise InputError(
            f"Rows with the same {listing(together)} are held out together, so --test-size would take whole "
            "groups of --by, and leave them no model to score. Name another column in --groups, or none."
        )


def _has_instruments(features: Features) -> bool:
    return bool(features.parsed and features.parsed.endogenous)


def _shared(features: Features, table: Table) -> Model:
    """What all groups have in common, as a model with no estimates."""
    features = without_instruments(features)[1] if _has_instruments(features) else features
    design, size = replace(features.training.design, absorbed=()), len(features.encoder.names)
    shape = (count,) if (count := features.objective.family.predictors) > 1 else ()
    return Model(
        design=design,
        formula=features.formula and replace(features.formula, design=design),
        coef=np.zeros((*shape, size)),
        intercept=np.zeros(shape) if shape else 0.0,
        objective=features.objective.at(0.0),
        solver="exact",
        converged=True,
        n_iter=1,
        rows_used=0,
        rows_dropped=0,
        inference=Inference(std_errors=np.full((*shape, size + 1), np.nan)),
        na=table.reading.na,
        inputs=tuple(table.paths),
    )


def _is_plain(features: Features, errors: str) -> bool:
    """Whether every group has the whole table's columns, and its fit follows from their sums."""
    training, design, formula = features.training, features.training.design, features.formula
    learns = formula and any(key != "rows" and not key.endswith(": values") for key in formula.learnt)
    special = learns or features.objective.alpha or design.pairs or _has_instruments(features)
    special = special or any(term.flagged for term in design.numbers) or len(training.effects) > 1
    return (
        features.objective.has_closed_form
        and not (special or training.roles.frequency)
        and errors in group_errors.KINDS
        and len(training.roles.ways) < 2
        and all(
            planner.are_groups_stacked(own.shape, len(training.effects[-1]))
            for own in (features.data, training.data)
        )
    )


def _stacked(features: Features, shared: Model, kind: str) -> tuple[Stack, ndarray]:
    """And the groups that it leaves to the ordinary fit."""
    training, data, intercept = features.training, features.data, shared.objective.intercept
    count, codes = len(training.effects[-1]), partial(_codes, training.effects[-1].index)
    effects = _main_effects(shared)
    fits = fit_all(GroupSums.over(data, count, codes), intercept, list(effects.values()), data.threads)
    errors, doubtful = group_errors.errors_of(fits, data, codes, intercept, kind)
    doubtful, means, smearing = doubtful | fits.doubtful, fits.mean[:, :-1], np.empty((count, 0, 0))
    if shared.encoder.names != shared.design.names:
        means = GroupSums.over(training.data, count, codes).moments().mean[:-1].T
    for term in shared.design.categories:
        if term.column not in effects:
            doubtful |= ~shares_of(shared.design, term, means).all(axis=1)
    if shared.formula and shared.formula.response.goes_back:
        smearing = _smearing(shared.formula.response.terms, fits, data, codes, intercept)
        doubtful |= ~np.isfinite(smearing).all(axis=(1, 2))
    doubtful |= ~(fits.used.any(axis=1) | intercept)
    fits = replace(fits, root=np.empty((count, 0, 0)))  # It has served, and is as large as all the rest.
    return Stack(shared=shared, kind=kind, fits=fits, errors=errors, means=means, smearing=smearing), doubtful


def _codes(index: KeyIndex, block: Block) -> ndarray:
    found = index.find(block.extras[key_name(0)])
    if found.min(initial=0) < 0:
        raise InputError("The table changed during the fit: it has a group that it did not have.")
    return found


def _main_effects(shared: Model) -> dict[str, tuple[ndarray, bool]]:
    """The categories that make one term alone: its columns, and whether it has a baseline.

    Only such a one is coded the same way in a group that lacks some of its levels.
    """
    places, found = {name: at for at, name in enumerate(shared.encoder.names)}, {}
    for term in shared.design.categories:
        names, baseline = term.names, term.baseline
        if formula := shared.formula:
            uses = [
                own for own in formula.products if any(term.column in part.columns for part in own.factors)
            ]
            (factor, *others), baseline = (
                uses[0].factors if len(uses) == 1 else (None,),
                not all(own.full[0] for own in uses),
            )
            if others or factor is None or factor.column is None or factor.base is not None:
                continue
            names = replace(term, baseline=baseline).names
        found[term.column] = np.array([places[name] for name in names], np.intp), baseline
    return found


def _smearing(
    terms: Callable[[ndarray, ndarray], ndarray], fits: Fits, data: Dataset, codes: Codes, intercept: bool
) -> ndarray:
    """Each group's sums of the terms, and of their products."""

    def change(block: Block) -> Block:
        with np.errstate(all="ignore"):
            own = terms(
                block.row_weights(), group_errors.residuals(fits, intercept, block, codes(block))[1]
            ).T
        return Block(own[:, :-1], own[:, -1:], extras=block.extras)

    moments = GroupSums.over(data.view(change, Shape(data.shape.rows, 2)), fits.rows.size, codes).moments()
    with np.errstate(all="ignore"):
        return np.moveaxis(np.vstack([moments.mean[None] * moments.weight, moments.products(False)]), -1, 0)


def _of_one_group(choices: Choices, training: Training, formula: str | None, tuned: bool) -> Choices:
    design = training.design
    choices = replace(
        choices,
        by=(),
        test_size=None,
        groups=choices.groups if tuned else (),
        categorical=[term.column for term in design.categories],
    )
    return choices if formula else replace(choices, target=design.target.column, features=list(design.kinds))


def _each_alone(
    table: Table,
    training: Training,
    wanted: ndarray,
    fit: Callable[[Table], Model],
    skipped: dict[int, str],
    told: tuple[str, ...],
) -> dict[int, Model]:
    """The models of these groups. Those that cannot be fitted are added to `skipped`, with the reason.

    Notes that are `told` of the whole table are not repeated.
    """
    models, groups = dict[int, Model](), np.flatnonzero(wanted).tolist()
    if not groups:
        return models
    columns = list(training.roles.stored.kinds)
    evidence = {column: own for column, own in training.census.evidence.items() if column in columns}
    with ExitStack() as cleanup:
        rows = _regrouped(table, training, wanted, cleanup)
        for done, group in enumerate(groups):
            if table.progress:
                table.progress("Fitting each group", done / len(groups))
            part = Group("the group", table.parts, table.columns, columns, rows.spans(group))
            try:
                model = fit(Table([part], table.reading, table.paths, evidence=evidence))
            except (InputError, DivergenceError) as error:
                skipped[group] = str(error)
                continue
            if (model.copies or model.rows_used) < len(
                model.encoder.names
            ) + model.objective.intercept and not model.alpha:
                skipped[group] = _TOO_FEW
            else:
                models[group] = replace(model, notes=tuple(own for own in model.notes if own not in told))
    return models


def _regrouped(table: Table, training: Training, wanted: ndarray, cleanup: ExitStack) -> Regrouped:
    """The cells, as they are written, of the rows that the fit uses. A cluster's workers send theirs here."""
    roles, selection, levels = training.roles, training.selection, training.effects[-1]
    columns, found = list(roles.stored.kinds), Regrouped(wanted.size, cleanup)
    name = max(columns, key=len) + " group"

    def on(share: Table, take: Callable[[Iterator[pl.DataFrame]], Any]) -> tuple[Any, tuple]:
        def frames() -> Iterator[pl.DataFrame]:
            for rows in read_rows(share, roles, selection, Ledger(), "Sorting rows into groups", columns):
                assert rows.carried is not None
                codes = levels.index.find(keys_in(rows, roles.absorbed[-1]))
                places = np.flatnonzero(wanted[codes] & (codes >= 0))
                frame = rows.carried[places if rows.positions is None else rows.positions[places]]
                yield frame.with_columns(pl.Series(name, codes[places]))

        return take(frames()), ()

    def keep(frames: Iterator[pl.DataFrame]) -> None:
        for frame in frames:
            found.add(frame[:, :-1], frame[name].to_numpy())
        found.end_run()

    table.shares.predict(on, keep, None) if table.shares else on(table, keep)
    return found
