"""The report of a fit: one HTML page that needs nothing else."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined, Template

from steepest.core.threads import one_blas_thread
from steepest.inference.summary import INTERCEPT
from steepest.inference.text import printable
from steepest.model.importance import shares
from steepest.model.model import Model
from steepest.model.overview import overview
from steepest.plots import curves, shrinkage
from steepest.plots.diagnostics import MOST_DOTS, Diagnostics
from steepest.plots.fits import as_fit, table_reader
from steepest.plots.style import COLOURS
from steepest.plots.thumbnails import as_svg
from steepest.readers.output import Destination, atomic
from steepest.readers.rows import Selection
from steepest.readers.sources import Table
from steepest.report import coefficients, leading
from steepest.report.headlines import headlines, verdict

_MOST_NOTES = 40
_ADVICE = {
    "Predicted against actual": "The nearer the dots lie to the dashed line, the better the fit.",
    "Calibration": "Rows in groups by prediction. Trust the probabilities where groups lie on the line.",
    "Residuals": "Hope for a shapeless band. A bend points to a missing term, a funnel to uneven noise.",
    "Grouped residuals": "About 19 groups in 20 should lie in the band. A pattern points to a missing term.",
    "Q-Q plot": "Dots that leave the line are outliers, or tails unlike those that the loss assumes.",
    "ROC curve": "The nearer the top left corner, the better the model tells the classes apart.",
    "Loss curve": "The objective after each pass over the data, on a log scale.",
    "Coefficient path": "A stronger penalty, to the right, shrinks the coefficients. The largest are named.",
    "Cross-validation": "The penalty was chosen where the loss on unseen rows is least.",
}


class Picture(NamedTuple):
    title: str
    advice: str
    svg: str
    """In base 64."""


def write_report(model: Model, table: Table, selection: Selection, out: Destination) -> None:
    """Read the fitted rows once more, for a sample and the largest misses, and write the page."""
    fit, summary = as_fit(model), model.summary(all_levels=True)

    read = table_reader(replace(model, formula=None), table, selection, shared=True)
    with one_blas_thread():  # The cores are for reading.
        seen = read(partial(overview, model))
    found, sample = seen.gathered, seen.sample()
    ranked = shares(model, sample)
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
        verdict=verdict(model, seen.classes),
        headlines=headlines(model, seen.classes),
        ranked=ranked,
        widest=max((max(own.alone, own.unique) for own in ranked), default=1),
        shares_from=len(sample) * (len(sample) < model.rows_used),
        effects=leading.effects(model, sample, ranked),
        key=list(zip(model.classes, cycle(COLOURS))) * (model.family.predictors > 1),
        footer=summary.footer,
        notes=notes[:_MOST_NOTES] + more,
        table=coefficients.table(
            summary, _by_term(model, dict(zip(fit.names, spreads.tolist(), strict=False)))
        ),
        response=fit.target,
        scale=model.family.link.phrase,
        pictures=list(_pictures(model, misses)),
        direct=not len(fit.history),
        rows=misses.sample.rows,
        sampled=misses.sample.rows > MOST_DOTS,
    )
    with atomic(out) as file:
        file.write(page.encode())


def _by_term(model: Model, spreads: dict[str, float]) -> dict[str, float]:
    """By the summary's names. An intercept is no effect."""
    if model.family.predictors == 1:
        return spreads
    return {
        f"{label}: {name}": own
        for label in model.classes
        for name, own in (spreads | {INTERCEPT: 0.0}).items()
    }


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


def _pictures(model: Model, misses: Diagnostics) -> Iterator[Picture]:
    """None holds a user's words: those stay in the HTML, where the browser finds fonts for any script."""
    classes = model.family.has_classes
    pictures: dict[str, Callable[..., Any]] = {
        "Calibration" if classes else "Predicted against actual": misses.predicted,
        "Grouped residuals" if classes else "Residuals": misses.residuals,
        "Q-Q plot": misses.qq,
    }
    if classes and model.family.predictors == 1 and np.ptp(misses.sample.columns[1]):
        pictures["ROC curve"] = misses.roc
    if model.history:
        pictures["Loss curve"] = partial(curves.loss, model)
    if model.path:
        pictures["Coefficient path"] = partial(shrinkage.coefficients, model)
    if model.cv:
        pictures["Cross-validation"] = partial(curves.cross_validation, model)
    for title, draw in pictures.items():
        yield Picture(title, _ADVICE[title], base64.b64encode(as_svg(draw)).decode())
