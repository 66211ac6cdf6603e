"""Average marginal effects, with errors by the delta method, in one pass over a table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from itertools import islice

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.dataset import add_each
from steepest.design.encoding import Category, Number, Pairs, Surprises
from steepest.design.matching import align, with_roles
from steepest.errors import InputError
from steepest.inference.distributions import check_level
from steepest.inference.restated import Restated
from steepest.model import counterfactuals as changes
from steepest.model.counterfactuals import Change, Marginal, Observed, Part
from steepest.model.parameters import LOST, Parameters, hides_levels, why_no_covariance
from steepest.model.predicting import new_rows
from steepest.model.record import Record
from steepest.readers.ahead import map_ahead
from steepest.readers.names import find_columns, listing
from steepest.readers.roles import Keys, Roles
from steepest.readers.rows import Ledger, Rows, Selection, read_rows
from steepest.readers.sources import Table

_BATCH = 256
_UNASKED_LEVELS = 1000
"""The effects of a category take a prediction for each row at each level."""


@dataclass
class _Plan:
    model: Record
    order: list[str] = field(default_factory=list)
    """The effects' names."""
    baselines: dict[str, str] = field(default_factory=dict)
    """By the name of the effect that follows."""
    plain: dict[str, int] = field(default_factory=dict)
    slopes: list[Change] = field(default_factory=list)
    steps: list[Change] = field(default_factory=list)
    """From level to level. Where a number has both, this stands if its values allow."""
    conditions: list[str] = field(default_factory=list)

    @lazy
    def places(self) -> dict[str, int]:
        encoder = self.model.encoder
        return dict(zip(encoder.names, encoder.fitted_columns().tolist(), strict=True))

    @property
    def changes(self) -> list[Change]:
        return [changes.PlainSlopes(self.plain), *self.slopes, *self.steps]

    def add(self, term: Number | Category | Pairs) -> None:
        formula = self.model.formula
        if isinstance(term, Pairs):
            self.order += term.names
            self.plain |= {name: self.places[name] for name in term.names}
            return
        factors = [own for own in formula.factors if term.column in own.columns] if formula else []
        products = [own for own in formula.products if set(own.factors) & set(factors)] if formula else []
        if formula and not products:
            return
        is_plain = not formula or (
            len(products) == len(factors) == len(products[0].factors) == 1 and bool(factors[0].column)
        )
        (self._category if isinstance(term, Category) else self._number)(term, [] if is_plain else factors)  # type: ignore[arg-type]

    def _number(self, term: Number, factors: Sequence) -> None:
        """Without `factors`, it is a feature as it stands."""
        model, name, formula = self.model, term.column, self.model.formula
        may_be_binary, smooth = term.span == (0, 1), [own for own in factors if not own.is_logical]
        self.order += [name] * bool(smooth or not factors)
        if not factors:
            self.plain[name] = at = self.places[name]
            if may_be_binary:
                self.steps.append(
                    changes.PlainLevels(
                        [name], np.array([-1, at]), slice(at, at + 1), -1, changes.is_linear(model)
                    )
                )
            return
        assert formula
        if smooth:
            self.slopes.append(changes.Slope(term, {own: Part.of(formula, [own]) for own in smooth}))
            if may_be_binary:
                self.steps.append(changes.Levels([name], term, (0, 1), factors, Part.of(formula, factors)))
        for own in factors:
            if own.is_logical and own.text not in self.conditions:
                self.conditions.append(own.text)
                self.order.append(own.text)
                self.steps.append(changes.Levels([own.text], own, (0, 1), [own], Part.of(formula, [own])))

    def _category(self, term: Category, factors: Sequence) -> None:
        model = self.model
        first = term.levels.index(model.baselines.get(term.column, term.levels[0]))
        levels = [first, *(at for at in range(len(term.levels)) if at != first)]
        base, *names = (f"{term.column}[{term.levels[at]}]" for at in levels)
        if not names:
            return
        self.order += names
        self.baselines[names[0]] = base
        if factors and model.formula:
            self.steps.append(changes.Levels(names, term, levels, factors, Part.of(model.formula, factors)))
            return
        places = np.array([self.places.get(name, -1) for name in (base, *names)])
        span = slice(places[places >= 0].min(), places.max() + 1)
        average = next(int(own[-1]) for own in model.encoder.rivals() if own[0] == span.start)
        self.steps.append(changes.PlainLevels(names, places, span, average, changes.is_linear(model)))


def _sums(model: Record, asked: Sequence[Change], strict: bool, rows: Rows) -> tuple:
    block = model.encode(rows, met := Surprises(strict))
    if block.weights is not None:
        block = replace(block, weights=np.nan_to_num(block.weights))
    observed = Observed(model, block, cache(lambda: model.design.block(rows, Surprises())))
    with np.errstate(all="ignore"):
        return met, float(observed.weights.sum()), *(own.sums(observed) for own in asked)


def margins(model: Record, table: Table, columns: Keys | None, level: float, missing: str | None) -> Restated:
    check_level("level", level)
    if model.family.predictors > 1:
        raise InputError(
            "Marginal effects are for one number or two classes. Fit one class against the rest, "
            "as in I(y == 'a') ~ x, or see the model's ratios."
        )
    design, plan, first_notes = model.design, _Plan(model), align(table, model.design)
    wanted = design.kinds if columns is None else find_columns(columns, list(design.kinds), "--columns")
    large = [own.column for own in design.categories if columns is None and len(own.levels) > _UNASKED_LEVELS]
    why = f"Over {_UNASKED_LEVELS:,} levels take long, so ask for them with --columns: {listing(large)}."
    first_notes = first_notes + [why] * bool(large)
    for term in design.terms:
        if term.column in wanted and term.column not in large:
            plan.add(term)
    if not plan.order:
        raise InputError(why if large else "There is no column with an effect to average.")
    first_notes += [
        f"The effect of {column!r} is through its terms alone, with the {role} held fixed."
        for role, column in (("offset", design.offset), ("exposure", design.exposure))
        if column in plan.order
    ]
    # A table with the target is read as the fit read it, so that the average is over the same rows.
    has_target = {*(design.sources or [model.target]), *filter(None, [design.trials])} <= set(table.columns)
    drops = has_target and not any(own.flagged for own in design.numbers)
    selection = Selection("drop") if drops and missing is None else new_rows(missing or "fill")
    asked = plan.changes

    def run(roles: Roles, notes: list[str]) -> Restated:
        def on(share: Table) -> tuple:
            rows = read_rows(share, roles, selection, ledger := Ledger(), "Averaging effects")
            parts = map_ahead(partial(_sums, model, asked, missing == "error"), rows)
            nothing = (Surprises(), 0.0, *[0.0] * len(asked))
            return *reduce(add_each, parts, nothing), ledger

        surprises, weight, *sums, ledger = table.fold(on, add_each)
        if not weight > 0:
            raise InputError("There is no row to average the effects over.")
        notes = [note.replace("scores", "averages") for note in notes]
        if not has_target and design.frequency:
            notes.append(
                f"There is no column {model.target!r}, so each row counts once, whatever its frequency."
            )
        weights = " and ".join(filter(None, (roles.weights, roles.frequency, roles.trials)))
        about = f"Rows: {ledger.used:,}" + f", weighted by {weights}" * bool(weights)
        notes = [*first_notes, *notes, *ledger.notes(), *surprises.notes()]
        return _summary(plan, sums, weight, about, level, notes)

    return with_roles(table, design, has_target, run, weighted=True)


def _summary(
    plan: _Plan, sums: Sequence[ndarray], weight: float, rows: str, level: float, notes: list[str]
) -> Restated:
    model, judge, stepped = plan.model, _Judge(plan.model, weight), list[str]()
    for change, own in zip(plan.changes, sums, strict=True):
        effects = change.effects(own, model.for_new_rows.coef[0], weight)
        while batch := list(islice(effects, _BATCH)):
            stepped += [effect.name for effect in batch if effect.name in judge.found]
            judge.add(batch)
    estimates, errors = np.array([judge.found[name] for name in plan.order]).T
    kinds = {
        "A number's effect is the mean slope, for each unit of it.": set(model.design.numbers and plan.order)
        & {own.column for own in model.design.numbers} - set(stepped),
        "A level's is the mean change from the baseline.": plan.baselines,
        f"From 0 to 1: {listing(stepped)}.": stepped,
        f"From false to true, and held fixed in slopes: {listing(plan.conditions)}.": plan.conditions,
    }
    subject = f"the chance that {model.target} = {model.classes[1]}" if model.classes else model.response
    if model.formula and model.formula.response.goes_back:
        subject = model.target
    return Restated(
        label="Effect",
        about=[f"Average marginal effects on {subject}", rows],
        terms=plan.order,
        estimates=estimates,
        std_errors=errors,
        inference=replace(model.inference, errors=None) if judge.no_errors else model.inference,
        notes=[*notes, *judge.notes()],
        level=level,
        baselines={
            at: [plan.baselines[name]] for at, name in enumerate(plan.order) if name in plan.baselines
        },
        absent=judge.absent,
        scores=[line for line, applies in kinds.items() if applies],
    )


class _Judge:
    """Gives each effect its error, or the reason why it has no estimate or no error."""

    def __init__(self, model: Record, weight: float) -> None:
        self.model, self.weight, self.parameters = model, weight, Parameters(model)
        self.found: dict[str, tuple[float, float]] = {}
        self.absent: dict[str, str] = {}
        self.doubts: dict[str, str] = {}
        """By effect, a sentence with a place for the names."""
        self.no_errors = why_no_covariance(model, "errors of effects")
        if hides_levels(model) and not changes.is_linear(model) and not self.no_errors:
            self.no_errors = (
                "No standard errors: these effects depend on the absorbed or eliminated levels, which have "
                "none. Tests and ratios do not depend on them."
            )

    def _of_parameters(self, vectors: ndarray) -> ndarray:
        """An average level's part goes to the levels that make it."""
        formula, design = self.model.formula, self.model.design
        found = vectors[:, np.append(self.model.encoder.fitted_columns(), -1)]
        if not formula:
            spans = design.indicators[len(design.indicators) - len(design.categories) :]
            for average, (term, span) in enumerate(
                zip(design.categories, spans, strict=True), len(design.names)
            ):
                found[:, span.start : span.stop] += np.outer(
                    vectors[:, average], term.shares[term.baseline :]
                )
            return found
        source = target = formula.dense + len(formula.flags)
        for product in formula.sparse_terms:
            shape = [*(axis.kept.size + 1 for axis in product.axes), product.depth]
            grid = vectors[:, source : (source := source + math.prod(shape))].reshape(len(vectors), *shape)
            for place, (category, kept) in enumerate(product.axes, 1):
                grid = np.moveaxis(grid, place, -1)
                grid = np.moveaxis(
                    grid[..., :-1] + grid[..., -1:] * np.array(category.shares)[kept], -1, place
                )
            found[:, target : (target := target + len(product.names))] = grid.reshape(len(vectors), -1)
        return found

    @np.errstate(all="ignore")
    def add(self, effects: list[Marginal]) -> None:
        model, (names, totals, *vectors) = self.model, zip(*effects, strict=True)
        values, (gradients, direct) = (
            np.array(totals) / self.weight,
            (self._of_parameters(np.array(own)) for own in vectors),
        )
        left_out, separated = map(self.parameters.places, (model.left_out, model.separated))
        unspanned = np.zeros(len(names), bool)
        if model.probe is not None:
            probe = np.where(np.abs(model.probe) > 1e-9 * np.abs(model.probe).max(), model.probe, 0)
            unspanned = np.abs(direct @ probe) > 1e-6 * (np.abs(direct) @ np.abs(probe))
        touched = np.count_nonzero(direct, axis=1)
        direct[:, left_out] = 0
        errors, lacks, loses = np.full(len(names), np.nan), *np.zeros((2, len(names)), bool)
        if not self.no_errors:
            estimates = self.parameters.estimates
            errors, lacks, loses = (
                estimates.std_errors(gradients) / self.weight,
                estimates.lacks(direct),
                estimates.loses(gradients),
            )
            if model.formula:
                errors = np.hypot(errors, values * model.formula.response.relative_doubt)
        for at, name in enumerate(names):
            reasons = {
                "undefined": not np.isfinite(values[at]),
                "separated": direct[at, separated].any(),
                "left out": touched[at] and not direct[at].any(),
            }
            doubts = {
                "No slope for {}: the formula has none at some row, as sqrt has none at 0.": reasons[
                    "undefined"
                ],
                "": reasons["separated"] or reasons["left out"],
                "No standard error for {}: they rest on coefficients that have none.": lacks[at],
                f"No standard error for {{}}. {LOST}": loses[at],
                "The data do not settle the effects of {}. The terms left out count as 0 in them.": unspanned[
                    at
                ],
            }
            self.absent.pop(name, None)
            self.absent.update((name, why) for why, applies in reasons.items() if applies)
            self.doubts[name] = next((text for text, applies in doubts.items() if applies), "")
            known = name not in self.absent
            self.found[name] = (
                values[at] if known else np.nan,
                errors[at] if known and not (lacks[at] or loses[at]) else np.nan,
            )

    def notes(self) -> Iterator[str]:
        yield from filter(None, [self.no_errors])
        for text in filter(None, dict.fromkeys(self.doubts.values())):
            yield text.format(listing(name for name, own in self.doubts.items() if own == text))
