"""The least-squares fits of many groups, held as arrays. A group's own model is made when it is asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.moments import Moments
from steepest.data.pointwise import Predictor
from steepest.design.encoding import Category, Design, Number, Term
from steepest.families.common.statistics import Solution, f_test
from steepest.fitting import notes
from steepest.fitting.side_by_side import NO_SHARE, Fits
from steepest.inference import findings
from steepest.inference.covariance import Covariance
from steepest.inference.group_errors import Errors
from steepest.inference.uncertainty import ROBUST, Inference, defined
from steepest.model.completion import single_level_notes, with_average_levels
from steepest.model.model import Model
from steepest.model.record import finite


@dataclass(frozen=True, eq=False, kw_only=True)
class Stack:
    """Each array has an entry for every group, though some may be fitted otherwise or not at all."""

    shared: Model
    """With the whole table's design, and no estimates."""
    kind: str
    """Of errors."""
    fits: Fits
    errors: Errors
    means: ndarray
    """Of the design's columns, before any formula."""
    smearing: ndarray
    """For `Response.with_sums`, if predictions are transformed back."""

    def model(self, group: int) -> Model:
        shared, fits = self.shared, self.fits
        design = replace(shared.design, terms=tuple(self._terms(group)))
        formula = shared.formula and replace(shared.formula, design=design)
        if formula and formula.response.goes_back:
            formula = replace(formula, response=formula.response.with_sums(self.smearing[group]))
        own, encoder = np.flatnonzero(fits.present[group]), formula or design
        constant, mean = ~fits.used[group, own], fits.mean[group, own] * shared.objective.intercept
        mix = constant * np.random.default_rng(0).uniform(1, 2, own.size) / np.maximum(np.abs(mean), 1)
        probe = np.append(mix, -mean @ mix) if constant.any() else None
        inference = self._inference(group, own, encoder.names, encoder.dense, probe)
        told = notes.constants(
            np.flatnonzero(constant).tolist(), encoder.names, shared.objective.intercept, True
        )
        told += [*(formula.notes() if formula else ()), *single_level_notes(design), *inference.notes]
        error, scatter = fits.squares[group] / fits.weight[group], fits.variance[group, -1]
        model = replace(
            shared,
            design=design,
            formula=formula,
            coef=fits.coef[group, own],
            intercept=float(fits.intercept[group]),
            rows_used=int(fits.rows[group]),
            inference=inference,
            left_out=tuple(encoder.names[at] for at in np.flatnonzero(constant)),
            probe=probe,
            scores={"r2": finite(1 - error / scatter) if scatter else None, "rmse": finite(np.sqrt(error))},
            notes=tuple(told),
        )
        return with_average_levels(model)

    def _terms(self, group: int) -> list[Term]:
        design, terms = self.shared.design, list[Term]()
        means = dict(zip(design.names, self.means[group].tolist(), strict=True))
        for term in design.terms:
            if isinstance(term, Number):
                terms.append(replace(term, mean=means[term.column]))
            else:
                assert isinstance(term, Category)
                (shares,) = shares_of(design, term, self.means[group, None])
                levels = tuple(level for level, share in zip(term.levels, shares, strict=True) if share)
                terms.append(replace(term, levels=levels, shares=tuple(shares[shares > 0].tolist())))
        return terms

    def _inference(
        self, group: int, own: ndarray, names: list[str], dense: int, probe: ndarray | None
    ) -> Inference:
        fits, errors, objective = self.fits, self.errors, self.shared.objective
        rows, weight, places = int(fits.rows[group]), float(fits.weight[group]), np.append(own, -1)
        mean, rank = fits.mean[group, places], int(fits.used[group].sum()) + objective.intercept
        moments = Moments(rows, weight, 1, mean, np.zeros(mean.size), fits.variance[group, places])
        value, df = fits.squares[group] / (2 * weight), int(errors.df[group])
        if not df:
            why = findings.NO_FREEDOM if rows <= rank else findings.NO_RESIDUALS
            with np.errstate(all="ignore"):
                r2 = defined({"r2": 1 - 2 * value / moments.variance[-1]})
            told = [f"{findings.NO_ERRORS}: {why}."] * (self.kind != "none")
            return Inference(std_errors=np.full(places.size, np.nan), statistics=r2, notes=tuple(told))
        solution = Solution(
            data=None,
            moments=moments,
            predictor=Predictor(fits.coef[None, group, own], fits.intercept[group, None]),
            value=value,
            null_value=lambda: moments.squares(bool(fits.centred[group]))[-1] / 2,
            rank=rank,
            centred=bool(fits.centred[group]),
            log_weights=float(fits.log_weights[group]),
        )
        assessed = objective.family.assess(solution)
        found, tested = assessed.statistics, rank - solution.centred
        if self.kind in ROBUST:
            found = found | f_test(errors.wald[group] / max(tested, 1), tested, df)
        ways = (df + 1,) if self.kind == "cluster" else ()
        judged = (np.arange(own.size) < dense) * objective.intercept
        told = findings.few_clusters(min(ways, default=None))
        told += findings.inflated(fits.inflation[group, own] * judged, names) + [findings.EXACT] * (not value)
        covariance = Covariance(
            centre=mean[:-1] * objective.intercept,
            root=errors.root[group][np.ix_(places, places)],
            own=np.empty(0),
            probe=np.empty((places.size, 0)) if probe is None else np.append(probe[:-1], 0)[:, None],
            noise=assessed.dispersion,
            usual_weight=weight / rows,
        )
        return Inference(
            std_errors=errors.std_errors[group, places],
            errors=self.kind,
            df=df,
            ways=ways,
            statistics=defined(found),
            notes=tuple(told),
            covariance=covariance.split_at(dense),
        )


def shares_of(design: Design, term: Category, means: ndarray) -> ndarray:
    """Of each level in each group, from the means of the design's columns."""
    span = design.indicators[design.categories.index(term)]
    shares = means[:, span.start : span.stop]
    rest = 1 - shares.sum(axis=1, keepdims=True)
    return np.hstack([np.where(rest > NO_SHARE, rest, 0), shares]) if term.baseline else shares
