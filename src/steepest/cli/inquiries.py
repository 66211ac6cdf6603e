"""Commands that put a question to a saved model."""

from __future__ import annotations

from typing import Any

import click

import steepest
from steepest.cli import flags
from steepest.cli.terminal import print_json, print_notes, working


@click.command()
@flags.model
@click.argument("hypothesis", nargs=-1)
@click.option("--each", type=click.Choice(["term", "column"]), default="term", help="Default: term.")
@flags.as_json
def test(model_file: str, hypothesis: tuple[str, ...], each: str, as_json: bool) -> None:
    """Test each term of a model, or a HYPOTHESIS such as "a = b, c = 0"."""
    with working():
        model = steepest.load(model_file)
        found = model.test(", ".join(hypothesis)) if hypothesis else model.tests(each)
    _print(found, as_json)


@click.command()
@click.argument("small")
@click.argument("large")
@flags.as_json
def anova(small: str, large: str, as_json: bool) -> None:
    """Test a model against a larger one that contains it."""
    with working():
        found = steepest.anova(steepest.load(small), steepest.load(large))
    _print(found, as_json)


@click.command()
@flags.model
@click.option("--out", metavar="FILE", default="-", help="A .csv, .tsv or .parquet file. Default: print CSV.")
def covariance(model_file: str, out: str) -> None:
    """Write the covariance matrix of a model's coefficients."""
    from steepest.readers.output import check_destination, write_frames

    with working():
        check_destination(out, [model_file])
        write_frames(iter([steepest.load(model_file).covariance("polars")]), out)


COMMANDS = (test, anova, covariance)


def _print(found: Any, as_json: bool) -> None:
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(found.results())
    print_notes(found.notes)
