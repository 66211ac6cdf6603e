"""compare."""

import re
from typing import Any

import click

import steepest
from steepest.cli import flags
from steepest.cli.terminal import print_json, print_notes, working


def _rates(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    try:
        return [float(word) for text in texts for word in text.split(",")]
    except ValueError:
        raise click.BadParameter(
            f"{','.join(texts)!r} is not a list of numbers, such as 0.01,0.1,1."
        ) from None


def _names(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    """A comma before a digit is between a rule's constants."""
    return [word.strip() for text in texts for word in re.split(r",(?=\s*[^\d.\s])", text)]


@click.command()
@flags.data
@click.option(
    "--plot", metavar="FILE", help="Draw the descents' paths: .png, .svg, .pdf, or an animated .gif."
)
@click.option(
    "--learning-rate",
    metavar="R,S,T",
    multiple=True,
    callback=_rates,
    help="Run the textbook descents at each of these rates. Default: automatic.",
)
@click.option(
    "--solver", metavar="A,B", multiple=True, callback=_names, help="Race these. Default: gd,sgd,minibatch."
)
@click.option(
    "--update",
    metavar="A,B",
    multiple=True,
    callback=_names,
    help="Race these rules, as in plain,momentum,adam.",
)
@flags.no_shuffle
@click.option("--parameters", metavar="A,B", help="The picture's axes: two terms, or one and intercept.")
@flags.columns
@flags.formula
@flags.objective
@click.option("--batch-size", type=flags.NumberOr("auto", "auto"), help="Rows per minibatch update.")
@click.option(
    "--max-iter", type=float, metavar="N", help="The most passes. Default: 1000; at a given rate, 100."
)
@click.option("--tol", type=flags.NumberOr("none", None), help="Relative gap to the optimum.")
@click.option("--seed", type=int, metavar="N", help="For the shuffles. Default: 0.")
@flags.reading
@flags.as_json
def compare(data: tuple[str, ...], as_json: bool, parameters: str | None, **keywords: Any) -> None:
    """Race solvers, update rules and rates on a table, and draw the descents."""
    pair = None if parameters is None else [name.strip() for name in parameters.split(",")]
    with working() as bar:
        found = steepest.compare(data, parameters=pair, progress=bar, **flags.given(keywords))
    if as_json:
        print_json(found.to_dict())
    else:
        click.echo(repr(found))
    print_notes(found.notes)
