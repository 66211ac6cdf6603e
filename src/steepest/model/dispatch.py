"""A model that hands each row to the model of its group."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.data.dataset import add_each
from steepest.data.keys import joint_keys
from steepest.data.level_sums import side_by_side
from steepest.design.effect_levels import EffectLevels, keys_in, labels_in
from steepest.design.encoding import Surprises
from steepest.families.common.scores import Scores
from steepest.inference import findings
from steepest.inference.distributions import check_level
from steepest.inference.uncertainty import Inference
from steepest.model.bounds import bound_names, interval_notes
from steepest.model.model import Model
from steepest.model.predicting import Predictions, predictions_of
from steepest.model.scoring import scores_at, scores_of
from steepest.model.stack import Stack, shares_of
from steepest.readers.names import listing
from steepest.readers.rows import Rows
from steepest.readers.typed import Labels
from steepest.solvers.separated import NEVER

_NO_MODEL = "A group with no model gives no prediction"
_MOST_NOTES = 12
_KEPT_MODELS = 1 << 14


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dispatcher(Model):
    """Its design is the whole table's, in which the groups are the last effect.

    It has no estimates of its own.
    """

    levels: EffectLevels
    stack: Stack | None
    alone: Mapping[int, Model]
    """The groups that had a fit to themselves."""
    skipped: Mapping[int, str]
    """With the reason. All other groups are in the `stack`."""

    @classmethod
    def of(
        cls,
        shared: Model,
        effects: tuple[tuple[str, ...], ...],
        levels: EffectLevels,
        stack: Stack | None,
        alone: Mapping[int, Model],
        skipped: Mapping[int, str],
    ) -> Dispatcher:
        own = {field.name: getattr(shared, field.name) for field in fields(Model)}
        own["design"] = replace(shared.design, absorbed=effects)
        return cls(**own, levels=levels, stack=stack, alone=alone, skipped=dict(sorted(skipped.items())))

    @lazy
    def stacked(self) -> ndarray:
        """For each group, and then for any other, whether its fit is in the stack."""
        found = np.full(len(self.levels) + 1, self.stack is not None)
        found[[*self.alone, *self.skipped, -1]] = False
        return found

    def member(self, group: int) -> Model:
        return self.alone[group] if group in self.alone else self._unstacked(group)

    def with_all_classes(self, member: Model) -> Model:
        """A class that the group's rows lack gets a chance of 0. Such a model gives no intervals."""
        if (count := self.family.predictors) == 1 or member.classes == self.classes:
            return member
        own, places = member.fitted, [self.classes.index(label) for label in member.classes]
        coef, intercept = np.zeros((count, own.coef.shape[1])), np.full(count, -NEVER)
        intercept[places[0]] = 0.0  # Of two classes, only the second has a predictor.
        places = places[-len(own.coef) :]
        coef[places], intercept[places] = own.coef, own.intercept
        design = replace(member.design, target=self.design.target)
        return replace(
            member,
            design=design,
            formula=member.formula and replace(member.formula, design=design),
            coef=coef,
            intercept=intercept,
            objective=replace(member.objective, classes=count),
            inference=Inference(std_errors=np.full((count, coef.shape[1] + 1), np.nan)),
        )

    @lazy
    def _unstacked(self) -> Any:
        assert self.stack is not None
        return lru_cache(_KEPT_MODELS)(self.stack.model)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def rows_fitted(self) -> int:
        stacked = int(self.stack.fits.rows[self.stacked[:-1]].sum()) if self.stack else 0
        return stacked + sum(model.rows_used for model in self.alone.values())

    def group_notes(self) -> list[str]:
        """Each kind of note once, in the words of the first group that has it."""
        kinds: dict[str, tuple[int, str, int]] = {}
        told = [(at, 1, [f"No fit. {why}"]) for at, why in self.skipped.items()]
        told += [(at, count, list(self.member(at).notes)) for at, count in self._kinds_of_group()]
        told += [
            (
                at,
                1,
                [f"Its rows have only the classes {listing(own.classes)}, and the first is its baseline."],
            )
            for at, own in self.alone.items()
            if self.family.predictors > 1 and own.classes != self.classes
        ]
        for group, count, notes in told:
            for note in notes:
                first, text, before = kinds.get(
                    kind := re.sub(r"[-+]?\d[\d.,e+-]*", "", note), (group, note, 0)
                )
                kinds[kind] = first, text, before + count
        listed = [
            f"{self.levels.name} {self.levels.names(np.array([group]))[0]!r}"
            + f", and likewise {count - 1:,} more" * (count > 1)
            + f": {text}"
            for group, text, count in list(kinds.values())[:_MOST_NOTES]
        ]
        return listed + [f"The groups' models have {len(kinds) - _MOST_NOTES:,} more kinds of notes."] * (
            len(kinds) > _MOST_NOTES
        )

    def _kinds_of_group(self) -> list[tuple[int, int]]:
        """One group to stand for all in the stack that have the same notes, and their count."""
        found, stack = [(at, 1) for at in self.alone], self.stack
        if stack is None or not (groups := np.flatnonzero(self.stacked)).size:
            return found
        fits, df, dense = stack.fits, stack.errors.df, self.encoder.dense
        few = (df + 1 < findings.FEW_CLUSTERS) & (stack.kind == "cluster")
        single = [
            np.count_nonzero(shares_of(self.design, own, stack.means), axis=1) == 1
            for own in self.design.categories
        ]
        marks = [*(fits.present & ~fits.used).T, *(fits.inflation[:, :dense] > findings.MUCH_INFLATION).T]
        marks = [own[groups] for own in (*marks, *single, df == 0, fits.squares == 0, few) if own.any()]
        keys = joint_keys([np.zeros(groups.size, np.uint64), *marks])
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        return found + sorted(zip(groups[firsts].tolist(), counts.tolist(), strict=True))

    def pooled_scores(self, back: bool, strict: bool, rows: Rows) -> tuple[Scores, Surprises]:
        codes, met = self.codes(rows, strict), Surprises(strict)
        found, done = [(Scores.of(self.family, np.empty(0), np.empty(0)), met)], self.plain(rows, codes)
        if done.any():
            own, block, eta = self.at_once(rows, codes, done, met)
            response = self.responses(codes[done]) if back else None
            found.append((scores_at(self, own, block, partial(_with_offset, eta), response), Surprises()))
        found += [scores_of(model, back, strict, own) for model, _, own in self.each(rows, codes, ~done, met)]
        return reduce(add_each, found)

    def codes(self, rows: Rows, strict: bool) -> ndarray:
        """Each row's group, or −1 if it has no model."""
        columns = self.design.absorbed[-1]
        codes = self.levels.index.find(keys_in(rows, columns))
        codes[np.isin(codes, list(self.skipped))] = -1

        def message(row: int) -> str:
            labels = (labels_in(rows, column) for column in columns)
            group = listing(own.levels[int(own.codes[row])] for own in labels)
            return f"there is no model for the group {group}."

        rows.refuse((codes < 0) & strict, columns[0], message)
        return codes

    def plain(self, rows: Rows, codes: ndarray) -> ndarray:
        """The rows for which the stack's coefficients are enough, since their group saw all their levels."""
        found = self.stacked[codes]
        for gap in rows.typed.gaps.values() if self.formula else ():
            found &= ~gap  # A formula may be undefined at the mean that stands in.
        for term in self.design.categories if self.stack else ():
            assert self.stack is not None
            seen = np.pad(shares_of(self.design, term, self.stack.means) > 0, [(0, 0), (0, 1)])
            levels, own = rows.typed.labels[term.column]
            places = [
                term.positions.get(level, -1 - term.baseline) + term.baseline for level in levels.to_list()
            ]
            found &= seen[codes, np.array(places, np.intp)[own]]
        return found

    def at_once(
        self, rows: Rows, codes: ndarray, chosen: ndarray, met: Surprises
    ) -> tuple[Rows, Block, ndarray]:
        """These `plain` rows, their block, and their linear predictors without any offset."""
        assert self.stack is not None
        rows, codes = _taken(rows, np.flatnonzero(chosen)), codes[chosen]
        fits, typed, design = self.stack.fits, rows.typed, self.design
        for at, gap in typed.gaps.items():
            if at < design.dense and gap.any():
                typed.numbers[gap, at] = self.stack.means[codes[gap], at]
                met.missing[design.numbers[at].column] += int(gap.sum())
        block = self.encoder.block(replace(rows, typed=replace(typed, gaps={})), met)
        columns = self.formula.fitted_columns() if self.formula else slice(self.coef.size)
        eta = fits.intercept[codes]
        for span, slab in zip(block.spans(), block.slabs(), strict=True):
            x, own = (
                side_by_side(replace(slab, weights=None), np.empty((len(slab), block.width + 1)))[:, columns],
                codes[span],
            )
            eta[span] += np.einsum("ij,ij->i", x, fits.coef[own])
            if (constant := fits.present[own] & ~fits.used[own]).any():
                mean = fits.mean[own, :-1]
                met.unspanned += int(
                    (constant & (np.abs(x - mean) > 1e-6 * np.maximum(np.abs(mean), 1))).any(axis=1).sum()
                )
        return rows, block, eta

    def responses(self, codes: ndarray) -> Any:
        """A response with each row's own correction, if there is a formula."""
        assert self.stack is not None
        if not (self.formula and self.formula.response.goes_back):
            return self.formula and self.formula.response
        totals = self.stack.smearing[:, 0]
        return replace(self.formula.response, correction=(totals[:, 1] / totals[:, 0])[codes])

    def each(
        self, rows: Rows, codes: ndarray, chosen: ndarray, met: Surprises
    ) -> Iterator[tuple[Model, ndarray, Rows]]:
        """The chosen rows group by group, with their model and their places."""
        if lost := int(np.count_nonzero(codes < 0)):
            met.remarks[_NO_MODEL] += lost
            met.unmatched += lost
        places = np.flatnonzero(chosen & (codes >= 0))
        places = places[np.argsort(codes[places], kind="stable")]
        for begin, end in pairwise([*np.flatnonzero(np.diff(codes[places], prepend=-1)), places.size]):
            own = places[begin:end]
            yield self.with_all_classes(self.member(int(codes[own[0]]))), own, _taken(rows, own)


def _with_offset(eta: ndarray, block: Block) -> ndarray:
    return (eta if block.offset is None else eta + block.offset)[None]


def _taken(rows: Rows, places: ndarray) -> Rows:
    """A copy, in which labels that only other rows have are gone."""
    typed = rows.typed.take(places)
    for column, (levels, codes) in typed.labels.items():
        if len(levels) > places.size:
            own, codes = np.unique(codes, return_inverse=True)
            typed = replace(typed, labels={**typed.labels, column: Labels(levels.gather(own), codes)})
    return replace(rows, typed=typed, positions=places if rows.positions is None else rows.positions[places])


class _ByGroup(Predictions):
    """A row with no model, or with no interval in its model, gets nulls."""

    model: Dispatcher

    def __init__(self, model: Dispatcher, interval: float | None) -> None:
        self.model, self.interval = model, interval
        if interval is not None:
            check_level("interval", interval)

    @lazy
    def _schema(self) -> pl.DataFrame:
        """Every column that any group gives."""
        model = self.model
        members = [*model.alone.values(), *map(model.member, np.flatnonzero(model.stacked)[:1].tolist())]
        kinds = {member.classes: member for member in map(model.with_all_classes, members)}.values()
        frame = pl.concat(
            [pl.DataFrame(Predictions(own, None).empty()) for own in kinds], how="diagonal_relaxed"
        )
        bounds = [] if self.interval is None else bound_names(model.family)
        names = [name for bound in bounds for name in model.column_names(bound)]
        return frame.with_columns(pl.Series(name, dtype=pl.Float64) for name in names).select(
            pl.exclude("class"), pl.selectors.by_name("class", require_all=False)
        )

    def empty(self) -> list[pl.Series]:
        return self._schema.get_columns()

    def of(self, rows: Rows, met: Surprises) -> list[pl.Series]:
        model, frames, places = self.model, [self._schema], [np.empty(0, np.intp)]
        codes = model.codes(rows, met.strict)
        done = model.plain(rows, codes) & (self.interval is None)
        if done.any():
            _, block, eta = model.at_once(rows, codes, done, met)
            (eta,) = _with_offset(eta, block)
            response = model.responses(codes[done])
            frames.append(pl.DataFrame({"prediction": response.back(eta) if response else eta}))
            places.append(np.flatnonzero(done))
        for member, own, taken in model.each(rows, codes, ~done, met):
            level = None if member.inference.covariance is None else self.interval
            frames.append(pl.DataFrame(Predictions(member, level).of(taken, met)))
            places.append(own)
            met.unbounded += own.size * (level != self.interval)
        order = np.full(len(rows), -1)
        order[np.concatenate(places)] = np.arange(sum(map(len, places)))
        whole = pl.concat(frames, how="diagonal_relaxed")
        return [own.gather(pl.Series(order).set(pl.Series(order < 0), None)) for own in whole]

    def notes(self, met: Surprises) -> list[str]:
        return interval_notes(self.model, met, "its group's mean weight")


predictions_of.register(Dispatcher, _ByGroup)
scores_of.register(Dispatcher, Dispatcher.pooled_scores)
