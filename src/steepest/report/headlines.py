"""The fit's scores, beside those of a model with no columns."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from steepest.model.record import Record

_TITLES = {
    "pinball": "Pinball loss",
    "below": "Share below",
    "r2": "R²",
    "rmse": "RMSE",
    "accuracy": "Accuracy",
}
_TITLES |= {"auc": "AUC", "log_loss": "Log loss", "d2": "Deviance explained", "deviance": "Mean deviance"}


class Headline(NamedTuple):
    name: str
    value: str
    baseline: str = ""
    held_out: str = ""


def shown(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _baselines(model: Record, classes: ndarray) -> dict[str, float]:
    """`classes` has the weight of each, if there are any."""
    found, scores = {"r2": 0.0, "d2": 0.0, "auc": 0.5}, {**model.inference.statistics, **model.scores}
    if classes.any():
        shares = classes[classes > 0] / classes.sum()
        found |= {"accuracy": shares.max(), "log_loss": -shares @ np.log(shares)}
    for name, explained, power in (("rmse", "r2", 0.5), ("deviance", "d2", 1), ("pinball", "pseudo_r2", 1)):
        own, share = scores.get(name), scores.get(explained)
        if own is not None and share is not None and share < 1 - 1e-9:
            found[name] = own / math.pow(1 - share, power)
    return found


def headlines(model: Record, classes: ndarray) -> list[Headline]:
    baselines, test = _baselines(model, classes), model.test_scores or {}
    found = [
        Headline(title, *(shown(own[name]) if name in own else "" for own in (model.scores, baselines, test)))
        for name, title in _TITLES.items()
        if name in model.scores
    ]
    held_out = f"{model.rows_held_out:,}" if test else ""
    return [*found, Headline("Rows used", f"{model.rows_used:,}", held_out=held_out)]


def verdict(model: Record, classes: ndarray) -> str:
    """In one sentence."""
    baselines, scores = _baselines(model, classes), model.scores
    if (accuracy := scores.get("accuracy")) is not None:
        return (
            f"It names the right class for {accuracy:.1%} of the rows used. "
            f"Always naming the commonest class would be right for {baselines['accuracy']:.1%}."
        )
    for name, what in (
        ("pinball", "pinball loss"),
        ("rmse", "typical miss (RMSE)"),
        ("deviance", "mean deviance"),
    ):
        if name in scores and name in baselines:
            return (
                f"Its {what} on the rows used is {shown(scores[name])}. "
                f"With no columns to go on, it would be {shown(baselines[name])}."
            )
    return ""
