"""How strong instruments are, and whether they agree with each other.

Each test is of a regression on the instruments alone, with the exogenous columns partialled out of both sides
(Frisch, Waugh and Lovell), so that its size is the count of instruments however many other columns there are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy.linalg import eigvalsh, null_space

from steepest.families.common.family import Family
from steepest.families.common.statistics import chi2_test, f_test
from steepest.fitting.two_stage import FirstStage
from steepest.inference.basis import Basis
from steepest.inference.findings import HIGH_INFLATION
from steepest.inference.freedom import Freedom
from steepest.inference.infer import Fit
from steepest.inference.optimum import Optimum
from steepest.inference.sandwich import sandwich
from steepest.inference.uncertainty import ROBUST, Inference, defined
from steepest.linalg.factor import Factor

WEAK = 10
"""Staiger and Stock's (1997) rule: under this F, the estimate keeps over a tenth of least squares' bias."""
_REJECTED = 0.05


@dataclass(frozen=True)
class _Tests:
    stage: FirstStage
    family: Family
    errors: str | None
    lags: int | None
    effects: Freedom

    @property
    def count(self) -> int:
        return len(self.stage.slopes)

    @property
    def freedom(self) -> int:
        return self.stage.moments.rows - self.stage.exogenous_rank - self.count - self.effects.absorbed

    def root(self, mix: ndarray, left: ndarray) -> tuple[ndarray, float]:
        """A root of the covariance of some slopes on the instruments, and their small-sample factor apart.

        The noise is this `mix` of the first stage's residuals, plus the instruments times `left`.
        """
        stage, rows, count = self.stage, self.stage.moments.rows, self.count
        variance = max(mix @ stage.scatter @ mix, 0.0) + left @ left
        if self.errors not in ROBUST:
            return np.eye(count) * (variance / rows) ** 0.5, rows / self.freedom
        noise = stage.residuals.matrix @ mix + stage.instruments.matrix @ left
        data = replace(stage.instruments, matrix=np.c_[stage.instruments.matrix, noise]).rows(stage.data)
        zeros, covariance = np.zeros(count + 1), np.diag(np.append(np.ones(count), variance))
        moments = replace(stage.moments, origin=zeros, shift=zeros, covariance=covariance, blur=1.0)
        factor = Factor(np.ones(count), np.arange(count), np.eye(count), 1.0, np.empty((count, 0)))
        optimum = Optimum(zeros[1:], 0.0, variance / 2, moments, Basis.of(moments, factor, False, count))
        # Leverages would be those of the instruments alone, so HC1 stands in for HC3.
        errors = "hc1" if self.errors == "hc3" else str(self.errors)
        spent = (
            stage.exogenous_rank
            + count
            + (self.effects.clustered if errors == "cluster" else self.effects.absorbed)
        )
        found = sandwich(data, optimum, self.family, errors, spent, self.lags)
        return found.root / (found.correction * moments.weight) ** 0.5, found.correction

    def strength(self, mix: ndarray) -> float:
        """The Wald statistic that the instruments do not explain this mix of the endogenous columns."""
        mix = np.append(mix, 0.0)
        root, correction = self.root(mix, np.zeros(self.count))
        return _wald(self.stage.slopes @ mix, root) / correction

    def disagreement(self) -> float:
        """Sargan's statistic or, with robust errors, Hansen's J of efficient two-step GMM."""
        slopes, mix = self.stage.slopes, np.append(-self.stage.coef, 1.0)
        spare = null_space((slopes[:, :-1] / np.linalg.norm(slopes[:, :-1], axis=0)).T, 0)
        return _wald(spare.T @ slopes @ mix, spare.T @ self.root(mix, slopes @ mix)[0])


def _wald(values: ndarray, root: ndarray) -> float:
    """NaN if the covariance lacks a direction, as it does with no more clusters than values."""
    if not root.any():
        return np.nan
    solved, _, rank, _ = np.linalg.lstsq(root, values, 1e-6)
    return float(solved @ solved) if rank == values.size else np.nan


def assess(stage: FirstStage, fit: Fit, found: Inference) -> Inference:
    """The second stage's inference, with statistics of the structural equation and of the instruments."""
    family, intercept, effects = fit.objective.family, fit.objective.intercept, fit.freedom
    stage = replace(stage, moments=replace(stage.moments, rows=fit.copies or stage.moments.rows))
    tests, names = _Tests(stage, family, found.errors, found.lags, effects), stage.columns.names
    names, explained = [names[at] for at in stage.columns.endogenous], stage.slopes[:, :-1]
    statistics, weak = (
        effects.restated(_structural(found, stage, intercept)) | {"instruments": tests.count},
        {},
    )
    spare, df = tests.count - len(names), found.df if found.ways or found.periods else tests.freedom
    gram, scatter = explained.T @ explained, stage.scatter[:-1, :-1]
    for at, name in enumerate(names if tests.freedom > 0 else ()):
        mix, share = np.eye(len(names))[at], gram[at, at] / (gram[at, at] + max(scatter[at, at], 0))
        own = f_test(tests.strength(mix) / tests.count if share < 1 else np.inf, tests.count, int(df or 0))
        statistics |= {f"first_stage_f[{name}]": own["f"], f"first_stage_p_value[{name}]": own["f_p_value"]}
        statistics[f"partial_r2[{name}]"], weak[name] = share, own["f"]
        if len(names) > 1:  # Sanderson and Windmeijer (2016): of what the other fitted columns do not span.
            mix = np.linalg.solve(gram, mix)
            weak[name] = statistics[f"conditional_f[{name}]"] = tests.strength(mix) / (spare + 1)
    if len(names) > 1 and tests.freedom > 0:
        with np.errstate(divide="ignore"):
            statistics["cragg_donald"] = tests.freedom / (tests.count * eigvalsh(scatter, gram)[-1])
    if spare and tests.freedom > 0:
        own = chi2_test(tests.disagreement(), spare)
        statistics |= {"overid": own["chi2"], "overid_p_value": own["chi2_p_value"], "overid_df": spare}
    # Fitted values always say much the same as the other columns, and the first stage tells how much.
    notes = tuple(note for note in found.notes if not note.startswith(HIGH_INFLATION))
    notes = (*notes, *stage.notes, *_warnings(weak, statistics))
    return replace(found, statistics=defined(statistics), notes=notes)


def _structural(found: Inference, stage: FirstStage, intercept: bool) -> dict[str, float]:
    """Without a likelihood, and with the R² of the target itself."""
    kept = ("residual_error", "f", "f_p_value", "df_model", "df_residual")
    statistics = {name: value for name, value in found.statistics.items() if name in kept}
    centred = intercept or "r2" in found.statistics
    if (r2 := stage.r2(centred)) is None:
        return statistics
    adjusted = 1 - (1 - r2) * (stage.moments.rows - centred) / statistics.get("df_residual", np.nan)
    return {"r2" if centred else "uncentred_r2": r2, "adjusted_r2": adjusted} | statistics


def _warnings(strengths: dict[str, float], statistics: dict[str, float]) -> list[str]:
    notes, joint = [], len(strengths) > 1
    if weak := [f"{name} ({f:.3g})" for name, f in strengths.items() if f < WEAK]:
        notes.append(
            f"The instruments are {'jointly ' * joint}weak: the {'conditional' if joint else 'first-stage'} "
            "F is "
            f"under {WEAK} for {', '.join(weak)}. Estimates lean towards those of least squares, and tests "
            "and "
            "intervals are not to be trusted."
        )
    if unknown := [name for name, f in strengths.items() if np.isnan(f)]:
        notes.append(
            f"The first stage's strength for {', '.join(unknown)} cannot be measured with errors of this "
            "kind: "
            "too few rows or clusters vary in some instrument."
        )
    if (p := statistics.get("overid_p_value", 1.0)) < _REJECTED:
        notes.append(
            f"The instruments disagree with each other (overidentification, p {p:.2g}). Some may affect the "
            "target directly, or the effect may differ among rows."
        )
    return notes
