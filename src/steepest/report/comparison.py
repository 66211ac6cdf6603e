"""`steepest.compare`: solvers, update rules and learning rates on one table."""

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
from steepest.core.settings import DESCENTS, MAX_ITER, SOLVERS, TOLERANCE, Settings
from steepest.core.update_rules import Update, rule_of
from steepest.data.blocks import Block, one_block
from steepest.data.dataset import Dataset
from steepest.data.splits import uniform
from steepest.design.preparation import Purpose
from steepest.errors import InputError
from steepest.extras import require_plot_extra
from steepest.inference.text import aligned, as_html, printable
from steepest.model.features import read_features
from steepest.penalties import stated
from steepest.readers.names import counted
from steepest.readers.output import Destination, atomic
from steepest.readers.reading import Reading
from steepest.readers.roles import Choices, Key
from steepest.readers.sources import Progress, open_table
from steepest.report import check_output
from steepest.report.race import Entrant, Trial, race
from steepest.solvers.objective import Objective

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURED_ROWS = 2000
_MOST_RATES, _MOST_ENTRANTS = 6, 36
_DENSE_CELLS = 10**8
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
    _chosen: tuple[Entrant, ...]
    """If solvers or rules were named."""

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
            rate = f"{trial.learning_rate:.4g}" if trial.learning_rate else "auto" if number else "-"
            took = f"{trial.seconds:.2f} s" if trial.seconds >= 1 else f"{1000 * trial.seconds:.1f} ms"
            gaps = [
                "-" if gap is None else f"{gap:.1e}" if gap else "0"
                for gap in (trial.loss_gap, trial.distance)
            ]
            name = f"{trial.solver}, {trial.update}" if trial.update else trial.solver
            helped = ", preconditioned" * bool(number and "preconditioned" in trial.reason)
            rows.append([name, rate, f"{trial.passes:,}", took, *gaps, trial.outcome + helped])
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
        """The descents' textbook paths, on a new pyplot figure or into a file. A .gif is animated."""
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
        trails = side_by_side(figure, course, self._names, self._rates, parameters, self._chosen)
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
    target: Any = None,
    *,
    solver: str | Sequence[str] = (),
    update: Update | str | Sequence[Update | str] = (),
    formula: str | None = None,
    learning_rate: float | Sequence[float] = (),
    plot: Destination | None = None,
    parameters: Sequence[Key] | None = None,
    standardize: bool | None = None,
    fit_intercept: bool = True,
    no_intercept: bool = False,
    batch_size: int | str = "auto",
    shuffle: bool = True,
    no_shuffle: bool = False,
    max_iter: int | None = None,
    tol: float | None = TOLERANCE,
    folds: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
    **keywords: Any,
) -> Comparison:
    """Fit a table with each solver, and measure passes, time and the distance from the optimum.

    `data` and `target` may also be X and y. Each `solver` runs with each `update` rule at each
    `learning_rate`, as far as it takes them: by default the three descents untuned or, given rules, "gd".
    `plot` is a file for the picture of their paths over two `parameters`. The other keywords are those of
    `steepest.fit`.
    """
    given = np.ravel(np.array(learning_rate, object))
    for rate in given:
        options.number("Each learning rate", rate, strict=True)
    rates = tuple(map(float, given))
    if len(rates) > _MOST_RATES:
        raise InputError(f"Up to {_MOST_RATES} learning rates can be compared; got {len(rates)}.")
    entrants = _entrants(_listed(solver), _listed(update), rates)
    chosen = entrants if _listed(solver) or _listed(update) else ()
    if np.ndim(target):
        data, target = _as_table(data, target)
    choices, scaled = _build(Choices, keywords, target=target), standardize is not False
    keywords.setdefault("loss", families.AUTO)
    keywords["alpha"] = stated.alpha(keywords.get("alpha"), keywords.get("alphas"))
    objective = _build(Objective, keywords, intercept=fit_intercept and not no_intercept, standardize=scaled)
    passes = (_GIVEN_RATE_PASSES if rates else MAX_ITER) if max_iter is None else max_iter
    z_scores = bool(standardize) if rates else scaled
    settings = Settings(
        batch_size=batch_size,
        shuffle=shuffle and not no_shuffle,
        max_iter=passes,
        tol=tol,
        seed=seed,
        z_scores=z_scores,
        folds=folds,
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
            trials, objective, notes = race(rows, few, names, objective, settings, entrants)
    target = (
        features.formula.response.expression.names[0] if features.formula else training.design.target.column
    )
    notes = [*training.notes, *notes]
    found = Comparison(
        target, tuple(trials), tuple(notes), rows.shape.rows, few, names, objective, settings, rates, chosen
    )
    if plot is not None:
        found.plot(plot, parameters=parameters)
    return found


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Update) else list(given)


def _entrants(solvers: list[str], updates: list[Any], rates: tuple[float, ...]) -> tuple[Entrant, ...]:
    """The exact solver always runs, to set the optimum."""
    rules: list[Update | None] = [rule_of(update) for update in updates]
    found = []
    for name in solvers:
        options.one_of("solver", name, SOLVERS)
    solvers = solvers or (["gd"] if rules else list(DESCENTS))
    descents = [name for name in solvers if name in DESCENTS]
    if (rates or rules) and not descents:
        raise InputError("Learning rates and update rules are for 'gd', 'sgd' and 'minibatch': name one too.")
    for rate in rates or [None]:
        found += [Entrant(name, rule, rate) for name in descents for rule in rules or [None]]
    found += [Entrant(name) for name in solvers if name not in ("auto", "exact", *DESCENTS)]
    if len(found) > _MOST_ENTRANTS:
        raise InputError(f"Up to {_MOST_ENTRANTS} runs can be compared; these choices make {len(found)}.")
    return tuple(found)


def _as_table(X: Any, y: Any) -> tuple[dict[str, Any], str]:
    """The columns of X and y by name, and the name of y."""
    if hasattr(X, "columns"):
        names = getattr(X, "column_names", X.columns)
        columns = {str(name): X[name] for name in names}
    else:
        if hasattr(X, "toarray") and X.shape[0] * X.shape[1] > _DENSE_CELLS:
            raise InputError("This sparse X is too large to compare as a table: save it as an svmlight file.")
        X = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
        if X.ndim not in (1, 2):
            raise InputError(f"With y as an array, X must be rows × columns; got the shape {X.shape}.")
        columns = {f"x{at}": column for at, column in enumerate(X.reshape(len(X), -1).T)}
    name, y = str(getattr(y, "name", None) or "y"), y if hasattr(y, "name") else np.squeeze(y)
    if np.shape(y) != (len(X),):
        raise InputError(
            f"y must have one value for each of the {len(X):,} rows of X; got the shape {np.shape(y)}."
        )
    while name in columns:
        name += "_"
    return columns | {name: y}, name


def _build(kind: Any, keywords: dict[str, Any], **fixed: Any) -> Any:
    """An instance of a dataclass, from the keywords that name its fields. They are used up."""
    own = {field.name: keywords.pop(field.name) for field in fields(kind) if field.name in keywords}
    return kind(**own, **fixed)


def _some_rows(data: Dataset, seed: int) -> Block:
    share = _PICTURED_ROWS / data.shape.rows
    return one_block(
        data.reduce(lambda block: [block.take(np.flatnonzero(uniform(block.row_ids(), seed) < share))])
    )
