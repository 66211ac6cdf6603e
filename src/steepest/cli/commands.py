"""fit, predict, score and show."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import steepest
from steepest.cli import flags, inquiries
from steepest.cli.compare import compare
from steepest.cli.hand_over import export
from steepest.cli.terminal import print_json, print_notes, working

if TYPE_CHECKING:
    from steepest.model.groups import Groups
    from steepest.model.model import Model


_all_levels = click.option("--all-levels", is_flag=True, help="Print each level, even of a large category.")


@click.group(
    cls=flags.Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="steepest")
def main() -> None:
    """Linear models that come out right without tuning, on tables of any size.

    DATA is files, patterns or folders (CSV and other text, Parquet, Arrow, Excel, JSON Lines, Stata, SPSS,
    SAS, svmlight), or - for standard input.
    Results go to standard output, and notes to standard error.
    """
    # Or Python's last collection of garbage would go through every object of every library.
    atexit.register(gc.freeze)


@main.command()
@flags.data
@flags.columns
@flags.by
@flags.inference
@flags.objective
@flags.solving
@flags.reading
@flags.cluster
@click.option("--out", metavar="FILE", help="Save the model, as JSON.")
@click.option("--report", metavar="FILE", help="Write the summary and its pictures as one .html page.")
@_all_levels
@flags.as_json
def fit(data: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Fit a model to a table and print it."""
    with working() as bar:
        model = steepest.fit(data, progress=bar, **flags.given(keywords))
    if keywords["out"] == "-":
        print_notes(model.notes)
    else:
        _print_model(model, as_json, keywords["all_levels"])


@main.command()
@flags.model
@flags.data
@click.option(
    "--out", metavar="FILE", default="-", help="A .csv, .tsv, .xlsx or .parquet file. Default: CSV."
)
@click.option("--keep", metavar="A,B", multiple=True, help="Copy these columns of the input to the output.")
@click.option("--interval", type=float, metavar="LEVEL", help="Add bounds of this level, such as 0.95.")
@click.option("--diagnostics", is_flag=True, help="Add residuals, leverage and Cook's distance.")
@flags.new_rows
def predict(model_file: str, data: tuple[str, ...], out: str, **keywords: Any) -> None:
    """Predict every row of a table, in order."""
    from steepest.readers.output import check_destination

    with working() as bar:
        check_destination(out, [model_file])
        notes = steepest.load(model_file).write_predictions(data, out, progress=bar, **flags.given(keywords))
    print_notes(notes)


@main.command()
@flags.model
@flags.data
@flags.new_rows
@flags.as_json
def score(model_file: str, data: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Score a model on a table that has its target."""
    from steepest.inference.summary import score_line
    from steepest.readers.names import counted

    with working() as bar:
        found = steepest.load(model_file).evaluate(data, progress=bar, **flags.given(keywords))
    if as_json:
        counts = {"rows_used": found.rows_used, "rows_dropped": found.rows_dropped}
        print_json(found.scores | counts | {"notes": found.notes})
    else:
        click.echo(f"{counted(found.rows_used, 'row')}: {score_line(found.scores)}")
    print_notes(found.notes)


@main.command()
@click.argument("model_files", metavar="MODEL...", nargs=-1, required=True)
@click.option("--to", type=click.Choice(["text", "markdown", "latex", "html"]), help="A table for a paper.")
@click.option("--terms", metavar="NAME", multiple=True, help="Show only this term. Repeat it for more.")
@_all_levels
@flags.as_json
def show(
    model_files: tuple[str, ...], to: str | None, terms: tuple[str, ...], as_json: bool, all_levels: bool
) -> None:
    """Print a saved model, or several side by side."""
    is_table = len(model_files) > 1 or to or terms
    if is_table and as_json:
        raise click.UsageError("--json takes one model, and neither --to nor --terms.")
    with working():
        models = list(map(steepest.load, model_files))
        if is_table:
            named = {Path(file).stem: model for file, model in zip(model_files, models, strict=True)}
            found = steepest.table(named if len(named) == len(models) else models, terms=terms or None)
    if is_table:
        click.echo(found if to in (None, "text") else getattr(found, f"to_{to}")())
    else:
        _print_model(models[0], as_json, all_levels)


for command in (compare, *inquiries.COMMANDS):
    main.add_command(command)
main.add_command(export)


def _print_model(model: Model | Groups, as_json: bool, all_levels: bool) -> None:
    notes: Sequence[str] = model.notes
    if as_json:
        print_json(model.to_dict())
    elif isinstance(model, Mapping):
        click.echo(model.results())
    else:
        summary = model.summary(all_levels=all_levels)
        notes = summary.notes
        click.echo(summary.results())
        if model.path and not model.cv:
            from steepest.model.presentation import path_table

            click.echo("\n" + path_table(model.path, model.encoder.names))
    print_notes(notes)
