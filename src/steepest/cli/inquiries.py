"""Commands that put a question to a saved model."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from typing import Any

import click

import steepest
from steepest.cli import flags
from steepest.cli.terminal import print_json, print_notes, working
from steepest.errors import InputError


@click.command()
@flags.model
@click.argument("hypothesis", nargs=-1)
@click.option("--each", type=click.Choice(["term", "column"]), default="term", help="Default: term.")
@flags.as_json
def test(model_file: str, hypothesis: tuple[str, ...], each: str, as_json: bool) -> None:
    """Test each term of a model, or a HYPOTHESIS such as "a = b, c = 0"."""
    with working():
        model = _load(model_file)
        found = model.test(", ".join(hypothesis)) if hypothesis else model.tests(each)
    _print(found, as_json)


@click.command()
@click.argument("small")
@click.argument("large")
@flags.as_json
def anova(small: str, large: str, as_json: bool) -> None:
    """Test a model against a larger one that contains it."""
    with working():
        found = steepest.anova(_load(small), _load(large))
    _print(found, as_json)


@click.command()
@flags.model
@click.option("--out", metavar="FILE", default="-", help="A .csv, .tsv or .parquet file. Default: print CSV.")
def covariance(model_file: str, out: str) -> None:
    """Write the covariance matrix of a model's coefficients."""
    from steepest.readers.output import check_destination, write_frames

    with working():
        check_destination(out, [model_file])
        write_frames(iter([_load(model_file).covariance("polars")]), out)


_level = click.option("--level", type=float, metavar="LEVEL", help="Of the intervals. Default: 0.95.")


@click.command()
@flags.model
@_level
@flags.as_json
def ratios(model_file: str, as_json: bool, **keywords: Any) -> None:
    """Print a model's odds or rate ratios."""
    with working():
        found = _load(model_file).ratios(**flags.given(keywords))
    _print(found, as_json)


@click.command()
@flags.model
@flags.data
@click.option("--columns", metavar="A,B", multiple=True, help="Only the effects of these.")
@_level
@flags.new_rows
@flags.as_json
def margins(model_file: str, data: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Average each column's effect on the prediction over a table."""
    with working() as bar:
        found = _load(model_file).margins(data, progress=bar, **flags.given(keywords))
    _print(found, as_json)


@click.command()
@flags.model
@flags.data
@click.option("--count", type=int, metavar="N", help="How many rows. Default: 10.")
@click.option("--keep", metavar="A,B", multiple=True, help="Show these columns of the input too.")
@flags.new_rows
@flags.as_json
def influential(model_file: str, data: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """List the rows that move the fit most, by Cook's distance."""
    from steepest.inference.text import aligned

    with (
        working() as bar,
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as told,
    ):
        found = _load(model_file).influential(data, library="polars", progress=bar, **flags.given(keywords))
    notes = [str(own.message) for own in told]
    if as_json:
        print_json({"rows": json.loads(found.write_json()), "notes": notes})
    else:
        rows = [[f"{own:.6g}" if isinstance(own, float) else str(own) for own in row] for row in found.rows()]
        click.echo("\n".join(aligned([found.columns, *rows])))
    print_notes(notes)


COMMANDS = (test, anova, covariance, ratios, margins, influential)


def _load(path: str) -> Any:
    if isinstance(model := steepest.load(path), Mapping):
        raise InputError(
            f"{path} holds a model for each group. Save one group's in Python, with "
            "steepest.load(path)[label].save(...), or fit them together, as in y ~ x * group."
        )
    return model


def _print(found: Any, as_json: bool) -> None:
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(found.results())
    print_notes(found.notes)
