"""A model's coefficients and intercept as one vector, with their names, terms and joint covariance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from steepest.core.lazy import lazy
from steepest.design.encoding import Category, Number
from steepest.errors import InputError
from steepest.inference.covariance import Covariance
from steepest.inference.findings import NO_ERRORS
from steepest.inference.summary import INTERCEPT, as_frame
from steepest.model.record import Record

if TYPE_CHECKING:
    from steepest.inference.wald import Estimates

_WIDEST = 20_000
"""Its covariance matrix takes 3.2 GB."""
LOST = (
    "This model's file does not hold the covariances among the levels of its largest category. "
    "The model that steepest.fit returns has them."
)


class Term(NamedTuple):
    """Coefficients that stand or fall together."""

    factors: frozenset[str]
    columns: tuple[str, ...]
    """Of the table."""
    names: list[str]


def terms_of(model: Record) -> dict[str, Term]:
    """By name, in the summary's order."""
    found = dict[str, Term]()

    def add(factors: list[str], columns: list[str], names: list[str]) -> None:
        own = found.setdefault(":".join(factors), Term(frozenset(factors), tuple(dict.fromkeys(columns)), []))
        own.names.extend(names)

    if formula := model.formula:
        for (factors, _), made in zip(formula.products, formula.terms, strict=False):
            columns = [column for own in factors for column in own.columns]
            add([own.column or own.text for own in factors], columns, made.names)
    for term in model.design.terms:
        if isinstance(term, Category) and not formula:
            add([term.column], [term.column], term.names)
        elif not isinstance(term, Category):
            for name in term.names[bool(formula) :]:
                add([name], [term.column if isinstance(term, Number) else name], [name])
    return {name: own for name, own in found.items() if own.names}


def scale_of(model: Record) -> float:
    """The dispersion that classical errors take."""
    found = model.inference.statistics
    return found["residual_error"] ** 2 if "residual_error" in found else found.get("dispersion", 1.0)


def hides_levels(model: Record) -> bool:
    """Whether it has levels that were absorbed or eliminated, and whose variance is not in its covariance."""
    found = model.inference.covariance
    return bool(model.absorbed or (found and found.probe[-1].any() and not found.root[-1].any()))


def why_no_covariance(model: Record, needs: str) -> str:
    """Empty if there is one. `needs` says what for, in the plural."""
    if model.inference.covariance is not None:
        return ""
    if model.inference.errors:
        return (
            f"This model has too many coefficients for its file to hold their covariance, which {needs} "
            "need. The model that steepest.fit returns can give them."
        )
    why = [note for note in model.notes if note.startswith(NO_ERRORS)] or ["It was fitted without them."]
    return f"{needs.capitalize()} need the model's standard errors. {why[0]}"


@dataclass(frozen=True, eq=False)
class Parameters:
    """In the order of `encoder.names`, and then the intercept.

    With over two classes, each but the first has such a run, of its differences from the first.
    """

    model: Record

    @classmethod
    def with_errors(cls, model: Record, needs: str) -> Parameters:
        if why := why_no_covariance(model, needs):
            raise InputError(why)
        return cls(model)

    def named(self, names: Sequence[str]) -> list[str]:
        """Each class's parameters for these columns."""
        if self.model.family.predictors == 1:
            return list(names)
        return [f"{label}: {name}" for label in self.model.classes[1:] for name in names]

    @lazy
    def names(self) -> list[str]:
        return self.named([*self.model.encoder.names, INTERCEPT])

    @lazy
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def places(self, names: Sequence[str]) -> ndarray:
        return np.array([self._places[name] for name in names], np.intp)

    @lazy
    def shown(self) -> list[str]:
        """In the summary's order."""
        own = [name for term in self.model.encoder.terms for name in term.names]
        return self.named([INTERCEPT] * self.model.objective.intercept + own)

    @lazy
    def estimates(self) -> Estimates:
        from steepest.inference.wald import Estimates  # Predictions need not wait for SciPy.

        model, covariance = self.model, self.model.inference.covariance
        assert covariance is not None
        root, own, probe = _of_parameters(covariance, model.encoder.fitted_columns())
        values, errors = (
            np.column_stack([model.fitted.coef, model.fitted.intercept]),
            model.inference.std_errors,
        )
        if (count := len(values)) > 1:
            runs = (part.reshape(len(part), count, -1)[:, 1:].swapaxes(0, 1) for part in (root, probe))
            root, probe = (part.reshape(len(self.names), -1) for part in runs)
            values, errors, own = values[1:] - values[0], errors[1:], np.zeros(len(root))
        # The probe is only rounding where there is an error, and is not always more where there is none.
        lacking, probe = np.isnan(errors).ravel(), probe.sum(axis=1)
        anything = np.random.default_rng(0).uniform(1, 2, lacking.size)
        return Estimates(
            values=values.ravel(),
            root=root,
            own=own,
            probe=np.where(lacking, np.where(np.abs(probe) > 1e-100, probe, anything), 0.0),
            is_partial=covariance.rest is None,
        )

    def covariance(self, library: str | None) -> Any:
        if len(self.shown) > _WIDEST:
            raise InputError(f"A covariance matrix may have up to {_WIDEST:,} terms. Tests take any number.")
        found = self.estimates.take(self.places(self.shown))
        if found.loses(np.ones((1, len(self.shown)))).any():
            raise InputError(LOST)
        return as_frame(self.shown, dict(zip(self.shown, found.covariance(), strict=True)), library)


def _of_parameters(covariance: Covariance, columns: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Its root, own part and probe for these columns, and for the predictor where all of them are 0."""
    dense, rows = covariance.centre.size, np.append(columns, -1)
    root, probe = covariance.root[rows], covariance.probe[rows]
    root[-1] -= covariance.centre @ root[:dense]
    probe[-1] -= covariance.centre @ probe[:dense]
    own = np.pad(covariance.own, (dense, 1))[rows] if covariance.own.size else np.zeros(rows.size)
    if covariance.rest is None or not covariance.rest.size:
        return root, own, probe
    rest = np.zeros((rows.size, covariance.rest.shape[1]))
    rest[own > 0] = covariance.rest
    return np.hstack([root, rest]), 0 * own, probe
