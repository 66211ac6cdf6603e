"""`steepest.compare`: the four solvers on one table."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from steepest import families
from steepest.core import options
from steepest.core.settings import MAX_ITER, TOLERANCE, Settings
from steepest.data.blocks import Block, one_block
from steepest.data.dataset import Dataset
from steepest.data.splits import uniform
from steepest.design.preparation import Purpose
from steepest.errors import InputError
from steepest.extras import require_plot_extra
from steepest.inference.text import aligned, as_html, printable
from steepest.model.features import read_features
from steepest.readers.names import counted
from steepest.readers.output import Destination, atomic
from steepest.readers.reading import Reading
from steepest.readers.roles import Choices, Key
from steepest.readers.sources import Progress, open_table
from steepest.report import check_output
from steepest.report.race import Trial, race
from steepest.solvers.objective import Objective

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURED_ROWS = 2000
_MOST_RATES = 6
_GIVEN_RATE_PASSES = 100
"""At a constant rate the stochastic descents never settle, so they would use every pass allowed."""
_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".gif")


@dataclass(frozen=True, repr=False)
class Comparison:
    target: str
    trials: tuple[Trial, ...]
    notes: tuple[str, ...]
    rows_used: int
    _rows: Block
    _names: list[str]
    _objective: Objective
    _settings: Settings
    _rates: tuple[float, ...]

    def __repr__(self) -> str:
        return "\n".join([printable(self._title), "", *aligned(self._cells())])

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        return as_html([self._title], [header], rows, notes=self.notes)

    @property
    def _title(self) -> str:
        return f"{self.target}: {counted(self.rows_used, 'row')}, {counted(len(self._names), 'feature')}"

    def _cells(self) -> list[list[str]]:
        rows = [["Solver", "Rate", "Passes", "Time", "Loss above optimum", "Distance from it", "Outcome"]]
        for number, trial in enumerate(self.trials):
            rate = f"{trial.learning_rate:g}" if trial.learning_rate else "auto" if number else "-"
            took = f"{trial.seconds:.2f} s" if trial.seconds >= 1 else f"{1000 * trial.seconds:.1f} ms"
            gaps = ["-" if gap is None else f"{gap:.1e}" if gap else "0" for gap in trial[-2:]]
            rows.append([trial.solver, rate, f"{trial.passes:,}", took, *gaps, trial.outcome])
        return rows

    def to_dict(self) -> dict[str, Any]:
        trials = [trial._asdict() for trial in self.trials]
        return {
            "target": self.target,
            "rows_used": self.rows_used,
            "trials": trials,
            "notes": list(self.notes),
        }

    def plot(self, file: Destination | None = None, *, parameters: Sequence[Key] | None = None) -> Figure:
        """The three descents' textbook paths, on a new pyplot figure or into a file. A .gif is animated."""
        require_plot_extra()
        from matplotlib.figure import Figure

        from steepest.plots.film import write_gif
        from steepest.plots.panels import side_by_side
        from steepest.plots.updates import Course

        if file is None:
            from matplotlib import pyplot
        else:
            check_output(file, _FORMATS)
        figure = Figure() if file else pyplot.figure()
        course = Course(self._rows, self.rows_used, self._objective, self._settings)
        trails = side_by_side(figure, course, self._names, self._rates, parameters)
        kind = Path(file or "").suffix.lower()[1:]
        with ExitStack() as stack:
            stream = stack.enter_context(atomic(file)) if file else None
            if stream and kind == "gif":
                write_gif(figure, trails, stream)
            for trail in trails:
                trail.draw()
            if stream and kind != "gif":
                figure.savefig(stream, format=kind, dpi=130)
        return figure


def compare(
    data: Any,
    target: Key | None = None,
    *,
    formula: str | None = None,
    learning_rate: float | Sequence[float] = (),
    plot: Destination | None = None,
    parameters: Sequence[Key] | None = None,
    standardize: bool | None = None,
    fit_intercept: bool = True,
    no_intercept: bool = False,
    batch_size: int | str = "auto",
    max_iter: int | None = None,
    tol: float | None = TOLERANCE,
    folds: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
    **keywords: Any,
) -> Comparison:
    """Fit a table with each solver, and measure passes, time and the distance from the optimum.

    The descents run at automatic rates, or at each `learning_rate` given. `plot` is a file for the picture
    of their paths over two `parameters`. The other keywords are those of `steepest.fit`.
    """
    given = np.ravel(np.array(learning_rate, object))
    for rate in given:
        options.number("Each learning rate", rate, strict=True)
    rates = tuple(map(float, given))
    if len(rates) > _MOST_RATES:
        raise InputError(f"Up to {_MOST_RATES} learning rates can be compared; got {len(rates)}.")
    choices, scaled = _build(Choices, keywords, target=target), standardize is not False
    keywords.setdefault("loss", families.AUTO)
    objective = _build(Objective, keywords, intercept=fit_intercept and not no_intercept, standardize=scaled)
    passes = (_GIVEN_RATE_PASSES if rates else MAX_ITER) if max_iter is None else max_iter
    z_scores = bool(standardize) if rates else scaled
    settings = Settings(
        batch_size=batch_size, max_iter=passes, tol=tol, seed=seed, z_scores=z_scores, folds=folds
    )
    with open_table(data, Reading(**keywords), progress) as table, ExitStack() as cleanup:
        if plot is not None:
            check_output(plot, _FORMATS, table.paths)
        purpose = Purpose(
            family=objective.family, intercept=objective.intercept, from_moments=False, seed=seed
        )
        features = read_features(table, choices, objective, purpose, formula, cleanup)
        training, names, objective = features.training, features.encoder.names, features.objective
        if plot is not None:
            from steepest.plots.scenes import choose_pair

            terms = [*names, "intercept"][: len(names) + objective.intercept]
            choose_pair(parameters, terms, np.zeros(len(terms)))  # A misspelt name should not cost a race.
        rows = features.data.for_many_passes()
        few = _some_rows(rows, seed)
        with warnings.catch_warnings(action="ignore"):
            trials, objective, notes = race(rows, few, names, objective, settings, rates)
    target = (
        features.formula.response.expression.names[0] if features.formula else training.design.target.column
    )
    notes = [*training.notes, *notes]
    found = Comparison(
        target, tuple(trials), tuple(notes), rows.shape.rows, few, names, objective, settings, rates
    )
    if plot is not None:
        found.plot(plot, parameters=parameters)
    return found


def _build(kind: Any, keywords: dict[str, Any], **fixed: Any) -> Any:
    """An instance of a dataclass, from the keywords that name its fields. They are used up."""
    own = {field.name: keywords.pop(field.name) for field in fields(kind) if field.name in keywords}
    return kind(**own, **fixed)


def _some_rows(data: Dataset, seed: int) -> Block:
    share = _PICTURED_ROWS / data.shape.rows
    return one_block(
        data.reduce(lambda block: [block.take(np.flatnonzero(uniform(block.row_ids(), seed) < share))])
    )
