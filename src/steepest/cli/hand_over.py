"""`steepest export`."""

from pathlib import Path
from typing import Any

import click

import steepest
from steepest.cli import flags
from steepest.cli.terminal import print_notes, working


@click.command()
@flags.model
@click.option(
    "--to",
    type=click.Choice(["sql", "csv", "xlsx"]),
    help="A query that predicts, or the coefficients. Default: as --out ends.",
)
@click.option("--out", metavar="FILE", help="Default: print it. A workbook is named after the model.")
@click.option("--table", metavar="NAME", default="data", show_default=True, help="What the query reads.")
@click.option("--dialect", metavar="NAME", help="duckdb (the default), sqlite, postgres, and others.")
@click.option("--keep", metavar="A,B", multiple=True, help="Columns that the query copies to its result.")
def export(model_file: str, to: str | None, out: str | None, table: str, **keywords: Any) -> None:
    """Hand a model over, as SQL or as a table of coefficients."""
    from steepest.readers.output import atomic, check_destination

    ending, notes = Path(out or "").suffix.lower()[1:], []
    if not (to or ending):
        raise click.UsageError("Give --to sql, csv or xlsx.")
    if (to == "xlsx" and out and ending != to) or (to and ending in ("sql", "csv", "xlsx") and ending != to):
        raise click.UsageError(f"With --to {to}, the name of --out must end in .{to}.")
    with working():
        if to == "xlsx" and not out:
            if Path(out := f"{Path(model_file).stem}.xlsx").exists():
                raise steepest.InputError(f"{out} exists. Name the workbook with --out.")
            notes.append(f"Wrote {out}.")
        check_destination(out or "-", [model_file])
        model = steepest.load(model_file)
        if (to or ending) == "sql":
            with atomic(out or "-") as file:
                file.write(f"{model.to_sql(table, **flags.given(keywords))}\n".encode())
        else:
            notes += model.write_coefficients(out or "-")
    print_notes(notes)
