"""What `--errors` and `--formula` mean for the columns that a fit reads."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import polars as pl

from steepest.core.options import one_of
from steepest.design.encoding import Design
from steepest.errors import InputError
from steepest.inference.uncertainty import ERRORS
from steepest.readers.cells import ABSENT
from steepest.readers.names import find_column, find_columns, find_combinations
from steepest.readers.roles import Choices
from steepest.solvers.objective import Objective

if TYPE_CHECKING:
    from steepest.formulas.parsing import Parsed


def read_errors(errors: str | None, choices: Choices) -> tuple[str | None, Choices]:
    """The kind of errors, and the choices with the columns that make the clusters or give the time."""
    if errors is None:
        return None, choices
    kind, colon, columns = str(errors).partition(":")
    kind = kind.strip().lower()
    one_of("errors", kind, (*ERRORS, "none"))
    if bool(columns.strip(" ,")) != (kind in ("cluster", "hac")) or (colon and not columns.strip(" ,")):
        raise InputError(
            f"Columns go with two kinds of errors, as in cluster:firm,year and hac:date; got {errors!r}."
        )
    if kind != "hac":
        return kind, replace(choices, clusters=columns or ())
    time, comma, lags = columns.rpartition(",")
    if comma and not lags.strip().isdecimal():
        raise InputError(
            f"hac takes the time and then a whole number of lags, as in hac:date,4; got {errors!r}. "
            "A panel needs no column for its units."
        )
    return kind, replace(choices, time=time if comma else columns, lags=int(lags) if comma else None)


def read_formula(
    text: str, columns: list[str], choices: Choices, objective: Objective
) -> tuple[Parsed, Choices, Objective]:
    from steepest.formulas.parsing import parse
    from steepest.formulas.targets import split_target

    if choices.target is not None or choices.features is not None:
        raise InputError("A formula names the target and the features, so leave out --target and --features.")
    owners = dict.fromkeys(find_columns(choices.drop or (), columns, "--drop"), "given to --drop")
    sizes = {
        find_column(key, columns, f"--{role}"): f"given to --{role}"
        for role in ("weights", "frequency", "trials", "offset", "exposure")
        if (key := getattr(choices, role)) is not None
    }
    owners |= sizes
    by = chain.from_iterable(find_combinations(choices.by, columns, "--by"))
    owners |= dict.fromkeys(by, "given to --by, so that it does not vary in a group")
    parsed = parse(text, columns, [*owners, *find_columns(choices.groups, columns, "--groups")])
    absorbed = [*find_combinations(choices.absorb, columns, "--absorb"), *parsed.absorbed]
    choices = replace(choices, absorb=absorbed)  # type: ignore[arg-type]
    derived, response = split_target(parsed.response, columns, objective.family.is_location)
    sources, (target,), factors = parsed.response.columns, response.columns, parsed.factors
    used = dict.fromkeys(column for factor in factors for column in factor.columns)
    # A ratio's denominator may be a feature too.
    for column, owner in (
        owners | {sources[0]: "its target"} if set(sources) <= set(used) else owners
    ).items():
        is_size = sizes.get(column) == owner
        if column in used and (parsed.has_dot or not is_size):
            advice = " List the features in place of the dot." * is_size
            raise InputError(f"The formula's features use {column!r}, which is {owner}.{advice}")
    parsed = replace(parsed, response=response)
    forced = find_columns(choices.categorical or (), columns, "--categorical")
    forced += [factor.columns[0] for factor in factors if factor.forced]
    choices = replace(choices, target=derived or target, categorical=forced, features=list(used))
    if parsed.has_dot:  # As without a formula, a row index is then left out.
        roles = {target, *(column for column, owner in owners.items() if owner != "given to --drop")}
        choices = replace(
            choices, features=None, drop=[own for own in columns if own not in used and own not in roles]
        )
    return (
        parsed,
        choices,
        replace(objective, intercept=bool(absorbed) or (objective.intercept and parsed.intercept)),
    )


def check_categories(parsed: Parsed, design: Design) -> None:
    """In `C(year) + state:year` the second year is meant as a number, but a column has one kind."""
    forced = {factor.column for factor in parsed.factors if factor.forced}
    both = forced & {factor.column for factor in parsed.factors if not factor.forced}
    for term in design.categories if both and not parsed.has_dot else ():
        levels = pl.Series([level for level in term.levels if level not in ABSENT], dtype=pl.String)
        if term.column in both and not levels.cast(pl.Float64, strict=False).has_nulls():
            raise InputError(
                f"The formula uses {term.column!r} both as a category and as a number. Write "
                f"C({term.column}) throughout, or give the table a copy of the column for the number."
            )
