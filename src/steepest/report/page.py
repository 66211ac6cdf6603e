"""The report of a fit: one HTML page that needs nothing else."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined, Template

from steepest.core.threads import one_blas_thread
from steepest.inference.text import printable
from steepest.model.misses import gather
from steepest.model.model import Model
from steepest.plots import curves
from steepest.plots.diagnostics import MOST_DOTS, Diagnostics
from steepest.plots.fits import as_fit, table_reader
from steepest.plots.thumbnails import as_svg
from steepest.readers.output import Destination, atomic
from steepest.readers.rows import Selection
from steepest.readers.sources import Table
from steepest.report import coefficients

_MOST_NOTES = 40
_HEADLINES = {
    "pinball": "Pinball loss",
    "below": "Share below",
    "r2": "R²",
    "rmse": "RMSE",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "log_loss": "Log loss",
    "d2": "Deviance explained",
    "deviance": "Mean deviance",
}
_ADVICE = {
    "Predicted against actual": "The nearer the dots lie to the dashed line, the better the fit.",
    "Calibration": "Rows in groups by prediction. Trust the probabilities where groups lie on the line.",
    "Residuals": "Hope for a shapeless band. A bend points to a missing term, a funnel to uneven noise.",
    "Grouped residuals": "About 19 groups in 20 should lie in the band. A pattern points to a missing term.",
    "Q-Q plot": "Dots that leave the line are outliers, or tails unlike those that the loss assumes.",
    "ROC curve": "The nearer the top left corner, the better the model tells the classes apart.",
    "Loss curve": "The objective after each pass over the data, on a log scale.",
    "Cross-validation": "The penalty was chosen where the loss on unseen rows is least.",
}


class Picture(NamedTuple):
    title: str
    advice: str
    svg: str
    """In base 64."""


def write_report(model: Model, table: Table, selection: Selection, out: Destination) -> None:
    """Read the fitted rows once more, for a sample and the largest misses, and write the page."""
    fit, summary = as_fit(model), model.summary()

    look = partial(gather, fit.model, rows=model.rows_used)
    with one_blas_thread():  # The cores are for reading.
        found = table_reader(model, table, selection, shared=True)(look)
    misses, spreads = (
        Diagnostics(model.family, found.pool.sample()),
        np.sqrt(found.moments.variance),
    )
    (title, *facts), notes = summary.heading, list(summary.notes)
    more = [f"And {len(notes) - _MOST_NOTES:,} more notes."] * (len(notes) > _MOST_NOTES)
    page = _template().render(
        title=title,
        facts=facts,
        converged=model.converged,
        headlines=_headlines(model),
        footer=summary.footer,
        notes=notes[:_MOST_NOTES] + more,
        table=coefficients.table(summary, dict(zip(fit.names, spreads.tolist(), strict=False))),
        response=fit.target,
        scale=model.family.link.phrase,
        pictures=list(_pictures(model, misses)),
        direct=not len(fit.history),
        rows=misses.sample.rows,
        sampled=misses.sample.rows > MOST_DOTS,
    )
    with atomic(out) as file:
        file.write(page.encode())


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["plain"] = _plain
    return environment.from_string((files("steepest.report") / "page.html").read_text(encoding="utf-8"))


def _plain(text: str, longest: int = 1000) -> str:
    text = printable(text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _headlines(model: Model) -> list[tuple[str, str, str]]:
    """A name, a value, and the same on the rows held out."""

    def shown(value: float | None) -> str:
        return "–" if value is None else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"

    test = model.test_scores or {}
    found = [
        (title, shown(model.scores[name]), shown(test[name]) if name in test else "")
        for name, title in _HEADLINES.items()
        if name in model.scores
    ]
    return [*found, ("Rows used", f"{model.rows_used:,}", f"{model.rows_held_out:,}" if test else "")]


def _pictures(model: Model, misses: Diagnostics) -> Iterator[Picture]:
    """None holds a user's words: those stay in the HTML, where the browser finds fonts for any script."""
    classes = model.family.has_classes
    pictures: dict[str, Callable[..., Any]] = {
        "Calibration" if classes else "Predicted against actual": misses.predicted,
        "Grouped residuals" if classes else "Residuals": misses.residuals,
        "Q-Q plot": misses.qq,
    }
    if classes and np.ptp(misses.sample.columns[1]):
        pictures["ROC curve"] = misses.roc
    if model.history:
        pictures["Loss curve"] = partial(curves.loss, model)
    if model.cv:
        pictures["Cross-validation"] = partial(curves.cross_validation, model)
    for title, draw in pictures.items():
        yield Picture(title, _ADVICE[title], base64.b64encode(as_svg(draw)).decode())
