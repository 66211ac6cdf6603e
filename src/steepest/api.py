"""`steepest.fit` and `steepest.load`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from steepest import families
from steepest.cluster import open_table
from steepest.core.options import flag
from steepest.core.schedules import Rate
from steepest.core.settings import MAX_ITER, TOLERANCE, Auto, Settings, Solver
from steepest.core.update_rules import RuleName, Update
from steepest.errors import InputError
from steepest.families.common.choices import AnyLink, Loss
from steepest.model import file
from steepest.model.model import Model
from steepest.penalties import stated
from steepest.readers.names import find_combinations
from steepest.readers.output import Destination, check_destination
from steepest.readers.reading import Reading
from steepest.readers.roles import Choices, Key, Keys
from steepest.readers.sources import Progress
from steepest.report import check_report
from steepest.solvers.objective import Objective


def fit(
    data: Any,
    target: Key | None = None,
    *,
    features: Keys | None = None,
    drop: Keys = (),
    categorical: Keys = (),
    absorb: Keys = (),
    by: Keys | None = None,
    formula: str | None = None,
    weights: Key | None = None,
    frequency: Key | None = None,
    trials: Key | None = None,
    offset: Key | None = None,
    exposure: Key | None = None,
    missing: str = "drop",
    test_size: float | None = None,
    groups: Keys | None = None,
    loss: Loss = families.AUTO,
    alpha: float | Literal["cv"] | None = None,
    quantile: float | None = None,
    link: AnyLink | None = None,
    power: float | None = None,
    dispersion: float | None = None,
    l1_ratio: float = 0.0,
    alphas: int | Sequence[float] | None = None,
    unpenalised: Keys = (),
    penalty_weights: str | Mapping[str, float] | Sequence[str] = (),
    bounds: str | Mapping[str, tuple[float | None, float | None]] | Sequence[str] = (),
    threshold: float | None = None,
    standardize: bool | None = None,
    fit_intercept: bool = True,
    no_intercept: bool = False,
    errors: str | None = None,
    solver: Solver = "auto",
    learning_rate: Rate | Auto = "auto",
    batch_size: int | Auto = "auto",
    update: Update | RuleName | Auto = "auto",
    shuffle: bool = True,
    no_shuffle: bool = False,
    every_update: bool = False,
    max_iter: int = MAX_ITER,
    tol: float | None = TOLERANCE,
    folds: Any = 5,
    seed: int = 0,
    callback: Callable[[Any], object] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    na: Sequence[str] | str = (),
    cluster: Any = None,
    out: Destination | None = None,
    report: Destination | None = None,
    all_levels: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Fit a linear model to a table of any size.

    `data` is a path, a pattern, a folder, "-" for standard input, a pandas, Polars or Arrow frame, a dict of
    columns, or a list of these. The keywords are the options of `steepest fit`; `no_intercept=True` and the
    estimators' `fit_intercept=False` mean the same. `progress(what, share)` is called as rows are read.
    `cluster` is "local", a Dask scheduler's address or a client; a Dask frame needs none.

    Returns a `Model` or, given `by`, `Groups`: a mapping from each group to its own.

    Raises `InputError` for a fault in the data or the options, and `DivergenceError` if a given learning
    rate is too large. What was left out or assumed is in the model's `notes`.
    """
    from steepest.model.training import fit_table  # A loaded model needs no solver.

    flag("fit_intercept", fit_intercept)
    flag("shuffle", shuffle)
    reading = Reading(
        format=format,
        encoding=encoding,
        separator=separator,
        header=header,
        skip=skip,
        sheet=sheet,
        decimal=decimal,
        date_order=date_order,
        na=na,  # type: ignore[arg-type]
    )
    choices = Choices(
        target=target,
        features=features,
        drop=drop,
        categorical=categorical,
        absorb=absorb or (),
        by=() if by is None else by,
        weights=weights,
        frequency=frequency,
        trials=trials,
        offset=offset,
        exposure=exposure,
        missing=missing,
        test_size=test_size,
        unpenalised=unpenalised,
        penalty_weights=penalty_weights,
        bounds=bounds,
        groups=() if groups is None else groups,
    )
    scaled = True if standardize is None else standardize
    objective = Objective(
        loss=loss,
        alpha=stated.alpha(alpha, alphas),
        alphas=alphas,
        l1_ratio=l1_ratio,
        intercept=fit_intercept and not no_intercept,
        standardize=scaled,
        threshold=threshold,
        quantile=quantile,
        link=link,
        power=power,
        dispersion=dispersion,
    )
    settings = Settings(
        solver=solver,
        learning_rate=learning_rate,
        batch_size=batch_size,
        update=update,
        shuffle=shuffle and not no_shuffle,
        every_update=every_update,
        max_iter=max_iter,
        tol=tol,
        seed=seed,
        z_scores=bool(standardize),
        may_penalise=alpha is None and alphas is None,
        folds=folds,
        callback=callback,
    )
    with open_table(data, reading, progress, cluster, settings, repeatable=test_size is not None) as table:
        if out is not None:
            check_destination(out, table.paths)
            file.check_name(out)
        if report is not None:
            check_report(report, table.paths, out)
        if find_combinations(choices.by, table.columns, "--by"):
            from steepest.model.grouping import fit_groups

            if report is not None:
                raise InputError("A report is of one fit, so leave out --report or --by.")
            model: Any = fit_groups(table, choices, objective, settings, errors, formula)
        else:
            model = fit_table(table, choices, objective, settings, errors, formula)
            model = replace(model, all_levels=True) if all_levels else model
        if out is not None:
            model.save(out)
        if report is not None:
            from steepest.report.page import write_report

            write_report(model, table, model.selection, report)
    return model


def load(path: Destination) -> Any:
    """Read a model that `Model.save` or `steepest fit --out` wrote. Nothing in the file is run."""
    return file.read(path, _loaded)


def _loaded(content: dict[str, Any]) -> Any:
    if "groups" not in content:
        return Model(**file.fields_of(content))
    from steepest.model.groups import of_content

    return of_content(content)
