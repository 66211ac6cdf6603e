"""The steps of a table's fit that differ where it has absorbed effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from steepest.core.settings import Settings
from steepest.data.blocks import Block, tally_copies
from steepest.data.dataset import add_each, own_threads
from steepest.data.level_sums import codes_of
from steepest.design.effect_levels import EffectLevels, coded
from steepest.errors import InputError
from steepest.families.common.scores import Scores
from steepest.fitting.absorbing import Absorbed, Solve, check_request, fit_absorbed
from steepest.inference.freedom import Freedom
from steepest.model.effects import effect_notes, effects_from
from steepest.model.features import Features
from steepest.model.fitted import Fitted
from steepest.model.model import Model
from steepest.model.record import Values, finite
from steepest.model.scoring import values_of
from steepest.solvers.objective import Objective


@dataclass(frozen=True, eq=False, kw_only=True)
class Absorption:
    found: Absorbed
    levels: tuple[EffectLevels, ...]
    freedom: Freedom
    log_weights: float
    """Σ log w over the rows that are left."""
    copies: int
    """And the sum of their frequencies, if they have any."""

    @classmethod
    def of(
        cls, features: Features, settings: Settings, errors: str | None, solve: Solve | None = None
    ) -> Absorption:
        training, encoder = features.training, features.encoder
        check_request(features.objective, settings)
        if errors == "hc3":
            raise InputError("hc3 errors need each row's leverage, which absorbed effects hide. Use hc1.")
        with own_threads(features.data):
            data, sizes = coded(features.data, training.effects)
            found = fit_absorbed(
                data, sizes, features.objective, settings, encoder.names, encoder.dispensable(), solve
            )
            freedom = Freedom.of(found.used, found.demeaned, clustered=errors == "cluster")
        log_weights, copies = training.ledger.log_weights, training.ledger.copies
        if (training.design.weights or copies) and found.used is not data:
            counted, log_weights = found.used.reduce(tally_copies, add_each)
            copies = copies and counted
        return cls(
            found=found, levels=training.effects, freedom=freedom, log_weights=log_weights, copies=copies
        )

    def scores(self, objective: Objective, of_demeaned: Callable[[], Values]) -> Values:
        """On the rows used."""
        found, effects = self.found, self.found.effects
        if objective.family.is_quadratic:
            within = of_demeaned()
            r2 = np.nan if within["r2"] is None else within["r2"]
            return within | {"r2": finite(self.freedom.r2(r2)), "within_r2": within["r2"]}
        fitted = Fitted(objective=objective, coef=found.coef[None], intercept=np.array([found.intercept]))

        def score(block: Block) -> tuple[Scores, ...]:
            eta = fitted.linear_predictor(block) + sum(map(effects.take, codes_of(block).T))
            return fitted.scores(block, eta)

        with own_threads(found.used):
            return values_of(found.used.reduce(score, add_each)[0])

    def added_to(self, model: Model) -> Model:
        """The first effect takes over the intercept."""
        found, errors = self.found, model.inference.std_errors
        covariance = model.inference.covariance
        effects, dropped = effects_from(found, self.levels), found.single_rows + found.separated_rows
        culprits = tuple(model.encoder.names[at] for at in found.culprits)
        return replace(
            model,
            absorbed=effects,
            coef=found.coef,
            intercept=0.0,
            objective=replace(model.objective, intercept=False),
            inference=replace(
                model.inference,
                std_errors=np.append(errors[:-1], np.nan),
                covariance=covariance and covariance.split_at(model.encoder.dense),
            ),
            left_out=tuple(name for name in model.left_out if name not in culprits),
            separated=culprits,
            probe=None,
            copies=self.copies,
            rows_used=model.rows_used - dropped,
            rows_dropped=model.rows_dropped + dropped,
            notes=(*model.notes, *effect_notes(found, effects, model.family.no_optimum)),
        )
