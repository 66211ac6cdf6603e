"""An estimator's score, from summaries that blocks of rows can add up, here or on a cluster."""

from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.metrics import accuracy_score

from steepest.core.losses import LOSSES
from steepest.core.scores import Scores
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.dataset import add_each
from steepest.errors import InputError
from steepest.estimators import inputs
from steepest.fitting.checks import find_bad_value


def summarise(estimator: Any, X: Any, y: Any, weights: Any, offset: Any) -> tuple[Scores, ...]:
    """One summary for each target. For classes, its mean is the share of right answers."""
    loss, eta = estimator._loss, estimator._linear_predictor(X, offset)
    eta = eta.reshape(len(eta), -1)
    if loss == "logistic":
        y = _hits(estimator, y, weights, eta[:, 0] > 0)
    y = inputs.numbers(y, "y", len(eta), many=True)
    whole = inputs.block((eta, None), y, weights, inputs.offset(offset, len(eta)))
    if whole.y.shape != eta.shape:
        raise InputError(f"y has {whole.y.shape[1]} targets, but the fit had {eta.shape[1]}.")
    kind = LOSSES["squared" if loss == "logistic" else loss]

    def scores(block: Block) -> tuple[Scores, ...]:
        usable = block.weights is None or 0 <= block.weights.min() <= block.weights.max() < np.inf
        if not (usable and kind.allows(block.y).all() and block.y.max() < np.inf):
            found = find_bad_value(Block(eta[:, :0], whole.y, whole.weights))
            raise InputError(found or f"The {loss} loss needs a target that is {kind.domain}.")
        pairs = zip(block.y.T, block.dense.T, strict=True)
        return tuple(
            Scores.of(kind.name, own, predicted, block.weights, block.offset) for own, predicted in pairs
        )

    return Arrays(whole, estimator.n_jobs).reduce(scores, add_each)


def value(loss: str, found: tuple[Scores, ...]) -> float:
    """Accuracy, D² or R², averaged over the targets."""
    if not found[0].weight:
        raise InputError("All sample weights are zero, so there is nothing to score.")
    if loss == "logistic":
        return found[0].mean
    if loss == "poisson":
        return found[0].values()["d2"]
    if found[0].rows < 2:
        return np.nan
    # As in scikit-learn, a constant target scores 1 if it is met exactly, and else 0.
    return sum(own.values()["r2"] if own.scatter else not own.values()["rmse"] for own in found) / len(found)


def _hits(estimator: Any, y: Any, weights: Any, positive: ndarray) -> ndarray:
    try:
        return estimator._targets(y, positive.size, reset=False) == positive
    except InputError:  # scikit-learn decides whether a strange label is a miss or a mistake.
        return np.full(
            positive.size, accuracy_score(y, estimator.classes_.take(positive), sample_weight=weights)
        )
