"""What a table fit found: all that a model file holds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from steepest.core.lazy import lazy
from steepest.data.blocks import Block
from steepest.design.encoding import Design, Surprises
from steepest.families.common.family import Family
from steepest.inference.uncertainty import Inference
from steepest.model.effects import Effect, count_surprises
from steepest.model.fitted import Fitted
from steepest.readers.rows import Rows
from steepest.solvers.objective import Objective
from steepest.solvers.result import AlphaPath, CrossValidation, validated

if TYPE_CHECKING:
    from steepest.formulas.encoder import Formula

Values = dict[str, float | None]
"""Scores by name. One that is undefined is None."""
_INFERRED = ("errors", "df", "clusters", "periods", "lags", "statistics")
_REPORTED = (
    *("target", "loss", "intercept", "coefficients", "std_errors", "baselines"),
    *("r2", "scores", "test_scores", "rows_used", "rows_dropped", "rows_held_out"),
    *("solver", "converged", "n_iter", "alpha", "threshold", "quantile", "link", "power", "dispersion"),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record:
    design: Design
    """Of the columns that it reads."""
    coef: np.ndarray
    """In the order of `encoder.names`. With over two classes, it has a row for each."""
    intercept: Any
    """A number or, with over two classes, an array."""
    objective: Objective
    """With the alpha and the threshold that were used."""
    solver: str
    converged: bool
    n_iter: int
    rows_used: int
    rows_dropped: int
    inference: Inference
    formula: Formula | None = None
    absorbed: tuple[Effect, ...] = ()
    left_out: tuple[str, ...] = ()
    """Terms that others account for. Their coefficients are 0, and are not shown."""
    separated: tuple[str, ...] = ()
    """Terms that single out rows with no optimum. Their coefficients only serve predictions."""
    probe: np.ndarray | None = None
    """Coefficients, then an intercept, that give 0 unless a row's prediction rests on a term left out."""
    rows_held_out: int = 0
    copies: int = 0
    """How many rows those used stand for, if they have a frequency."""
    scores: Values = field(default_factory=dict)
    """On the rows used."""
    test_scores: Values | None = None
    path: AlphaPath | None = None
    na: tuple[str, ...] = ()
    """The user's markers of a missing value, which hold for new rows too."""
    notes: tuple[str, ...] = ()

    @property
    def cv(self) -> CrossValidation | None:
        return validated(self.path)

    @property
    def encoder(self) -> Design | Formula:
        """What makes the features of any rows."""
        return self.formula or self.design

    @lazy
    def fitted(self) -> Fitted:
        return Fitted(
            objective=self.objective,
            coef=np.atleast_2d(self.coef),
            intercept=np.atleast_1d(self.intercept),
            effects=self.absorbed,
        )

    @lazy
    def for_new_rows(self) -> Fitted:
        """The encoder gives those a column for each category's average level."""
        return replace(
            self.fitted, coef=np.atleast_2d(self.encoder.with_averages(self.coef.T).T), in_order=True
        )

    @lazy
    def unspanned(self) -> Fitted | None:
        if self.probe is None:
            return None
        return replace(
            self.for_new_rows,
            coef=self.encoder.with_averages(self.probe[:-1])[None],
            intercept=self.probe[-1:],
        )

    def encode(self, rows: Rows, surprises: Surprises) -> Block:
        """New rows, as `for_new_rows` takes them."""
        block = self.encoder.block(rows, surprises)
        count_surprises(self.absorbed, rows, block, surprises)
        return block

    @property
    def family(self) -> Family:
        return self.objective.family

    @property
    def response(self) -> str:
        """What was fitted: the target, or a formula's function of it."""
        return self.formula.response.expression.names[0] if self.formula else self.target

    def column_names(self, name: str) -> list[str]:
        """In a table of predictions. With over two classes there is one for each, as name[class]."""
        return [name] if self.family.predictors == 1 else [f"{name}[{label}]" for label in self.classes]

    def by_name(self, values: np.ndarray) -> dict[str, Any]:
        """Values in the order of `encoder.names`, named and in the table's order.

        A row for each class gives names such as "class: term", without those of a baseline class.
        """
        if values.ndim == 2:
            rows = list(zip(self.classes, values, strict=True))[0 if self.alpha else 1 :]
            return {f"{label}: {name}": own for label, row in rows for name, own in self.by_name(row).items()}
        named = dict(zip(self.encoder.names, values.tolist(), strict=True))
        return {name: named[name] for term in self.encoder.terms for name in term.names}

    @property
    def coefficients(self) -> dict[str, float | None]:
        """In the user's units, or None where there is no estimate. A level is named column[level]."""
        absent = np.isin(self.encoder.names, self.left_out + self.separated)
        if self.coef.ndim == 2:  # A column that singles out some classes may have an estimate for others.
            absent = absent & np.isnan(self.inference.std_errors[:, :-1])
        return self.by_name(np.where(absent, np.array(None), self.coef))

    @property
    def std_errors(self) -> dict[str, float | None]:
        """None where there is none, and then a note says why."""
        return {
            name: finite(value) for name, value in self.by_name(self.inference.std_errors[..., :-1]).items()
        }

    @lazy
    def effects(self) -> dict[str, dict[str, float | None]]:
        """Absorbed ones, by name and level; None where there is no estimate. The first has the intercept."""
        return {effect.levels.name: effect.by_level() for effect in self.absorbed}

    @property
    def baselines(self) -> dict[str, str]:
        return dict(self.encoder.baselines)

    @property
    def target(self) -> str:
        return self.design.target.column

    @property
    def classes(self) -> tuple[str | float, ...]:
        """The values of the target that count as 0, 1 and so on, if it is classes."""
        return tuple(
            int(label) if isinstance(label, float) and label.is_integer() else label
            for label in self.design.target.classes
        )

    @property
    def loss(self) -> str:
        return self.objective.loss

    @property
    def alpha(self) -> float:
        return float(self.objective.alpha)

    @property
    def threshold(self) -> float | None:
        return self.objective.threshold

    @property
    def link(self) -> str:
        return self.family.link.name

    @property
    def quantile(self) -> float | None:
        return getattr(self.family, "quantile", None)

    @property
    def power(self) -> float | None:
        return getattr(self.family, "power", None)

    @property
    def dispersion(self) -> float | None:
        """The negative binomial's k. Pearson's is among the summary's statistics."""
        return self.objective.dispersion

    @property
    def r2(self) -> float | None:
        """On the rows used. Losses with a link have other `scores`."""
        return self.scores.get("r2")

    def _path_by_term(self) -> dict[str, Any] | None:
        if (path := self.path) is None or self.cv:
            return None
        coefs = dict(zip(self.encoder.names, np.moveaxis(path.coefs, -1, 0).tolist(), strict=True))
        return {"alphas": path.alphas.tolist(), "intercepts": path.intercepts.tolist(), "coefficients": coefs}

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        path = None
        if self.cv is not None:
            path = {"alphas": self.cv.alphas.tolist(), "loss": [finite(loss) for loss in self.cv.loss]}
        return {
            **{name: getattr(self, name) for name in _REPORTED},
            "intercept": listed(self.intercept),
            "intercept_std_error": listed(self.inference.std_errors[..., -1]),
            **{name: getattr(self.inference, name) for name in _INFERRED},
            **{name: list(getattr(self, name)) for name in ("left_out", "separated")},
            "absorbed": {effect.levels.name: len(effect.levels) for effect in self.absorbed},
            "ways": list(self.inference.ways),
            "formula": self.formula and self.formula.text,
            "l1_ratio": self.objective.l1_ratio,
            "classes": list(self.classes) or None,
            "cv": path,
            "path": self._path_by_term(),
            "notes": list(self.notes),
        }


def listed(values: Any) -> Any:
    """A number or an array for JSON, which has no NaN, so null stands for it."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
