"""The command's options, in groups that commands share. Each is a keyword of the same name in Python."""

from collections.abc import Callable
from typing import Any

import click
from click import Choice, option

from steepest import families

Decorator = Callable[[Any], Any]


class Program(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """On Windows Click would expand every argument as a pattern, the formula y~a*b and --na ? too."""
        options.setdefault("windows_expand_args", False)
        return super().main(*arguments, **options)


class NumberOr(click.ParamType):
    """A number, or a word that stands for `meaning`, or one of more such words."""

    def __init__(self, word: str, meaning: object, **more: object) -> None:
        self.words = {word: meaning, **more}
        self.name = "|".join(["number", *self.words])

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if (word := str(value).lower()) in self.words:
            return self.words[word]
        try:
            return float(value)
        except ValueError:
            self.fail(f"{value!r} is neither a number nor {' nor '.join(map(repr, self.words))}.", param, ctx)


class Alphas(click.ParamType):
    name = "A,B,C"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return [float(part) for part in str(value).replace(",", " ").split()]
        except ValueError:
            self.fail(f"{value!r} is not a list of numbers, such as 1,0.1,0.01.", param, ctx)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Only what the user typed, so that each default is stated once, in the library."""
    source = click.get_current_context().get_parameter_source
    return {
        name: value for name, value in options.items() if source(name) != click.core.ParameterSource.DEFAULT
    }


data = click.argument("data", nargs=-1, required=True)
model = click.argument("model_file", metavar="MODEL")
as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object.")

columns = together(
    option(
        "--target",
        metavar="COL",
        help="The column to predict, by name or position from 1. Default: the last.",
    ),
    option("--features", metavar="A,B", multiple=True, help="Use only these columns."),
    option("--drop", metavar="A,B", multiple=True, help="Leave these columns out."),
    option("--categorical", metavar="A,B", multiple=True, help="Take these columns as categories."),
    option("--absorb", metavar="A,B", multiple=True, help="Fixed effects, of any size. A^B is one per pair."),
    option(
        "--weights",
        metavar="COL",
        help="How much each row counts in the fit. Errors still count it as one row.",
    ),
    option(
        "--frequency", metavar="COL", help="How many equal rows each stands for, in errors and tests too."
    ),
    option("--trials", metavar="COL", help="The target counts successes out of this many trials."),
    option("--offset", metavar="COL", help="A known term of the linear predictor."),
    option("--exposure", metavar="COL", help="For Poisson counts: the time or size that each row covers."),
    option(
        "--missing",
        type=Choice(["drop", "fill", "error"]),
        help="Drop a row that lacks a number (the default), fill in the mean with an indicator, or stop.",
    ),
    option(
        "--test-size", type=float, metavar="SHARE", help="Hold out this share of the rows, and score them."
    ),
    option("--groups", metavar="COL", help="Rows with one label stay together in folds and held-out rows."),
)

formula = option("--formula", metavar="F", help='The target and features, as in "log(price) ~ carat * cut".')

by = option("--by", metavar="COL", multiple=True, help="Fit each group of rows on its own.")

inference = together(
    formula,
    option(
        "--errors",
        metavar="KIND",
        help="classical (the default), pearson, hc1, hc3, cluster:A, cluster:A,B (two-way), "
        "cluster:A^B, hac:TIME[,LAGS] or none.",
    ),
)

objective = together(
    option(
        "--loss",
        type=Choice([families.AUTO, *families.names()]),
        help=f"Default: {families.FOR_CLASSES} for a target of labels, {families.DEFAULT} for numbers.",
    ),
    option(
        "--link",
        type=Choice(["log", "identity", "inverse", "logit", "probit", "cloglog"]),
        help="From the mean to the linear predictor. Default: the loss's usual one.",
    ),
    option("--quantile", type=float, metavar="Q", help="For the quantile loss. Default: 0.5, the median."),
    option("--power", type=float, metavar="P", help="Tweedie's: 0, or 1 and up. Default: 1.5."),
    option("--dispersion", type=float, metavar="K", help="The negative binomial's. Default: estimated."),
    option(
        "--alpha",
        type=NumberOr("cv", "cv", path="path"),
        help="The penalty's strength (not the learning rate); cv cross-validates it, path fits at many.",
    ),
    option("--alphas", type=Alphas(), help="The strengths for cv (the default with them) or path."),
    option("--l1-ratio", type=float, metavar="R", help="0 is ridge (the default) and 1 is lasso."),
    option("--unpenalised", metavar="A,B", multiple=True, help="Features that the penalty leaves alone."),
    option("--penalty-weights", metavar="A=W,B=W", multiple=True, help="Multiply these features' penalties."),
    option("--bounds", metavar="LIMITS", multiple=True, help='On coefficients, as in "price<=0,0<=ads<=1".'),
    option("--folds", type=int, metavar="K", help="For --alpha cv. Default: 5."),
    option("--threshold", type=float, metavar="T", help="Huber's. Default: 1.345 robust deviations."),
    option(
        "--standardize/--no-standardize",
        default=None,
        help="Numbers are penalised as z-scores unless this is off. If on, a given rate runs on them too.",
    ),
    option("--no-intercept", is_flag=True, help="Fit through the origin."),
)

no_shuffle = option("--no-shuffle", is_flag=True, help="Stochastic steps take the rows in order.")

solving = together(
    option(
        "--solver",
        metavar="NAME",
        help="auto (the default), exact, gd, sgd, minibatch, newton, lbfgs, cg or coordinate.",
    ),
    option(
        "--update",
        metavar="RULE",
        help="plain, momentum, nesterov, adagrad, rmsprop or adam. Constants may follow: momentum:0.5.",
    ),
    no_shuffle,
    option("--learning-rate", type=NumberOr("auto", "auto"), help="A number is obeyed to the letter."),
    option("--batch-size", type=NumberOr("auto", "auto"), help="Rows per minibatch update."),
    option("--max-iter", type=float, metavar="N", help="The most passes over the data."),
    option("--tol", type=NumberOr("none", None), help="Relative gap to the optimum. none runs every pass."),
    option("--seed", type=int, metavar="N", help="For shuffles, folds and the held-out rows. Default: 0."),
)

reading = together(
    option("--na", metavar="TEXT", multiple=True, help="Also read this as missing. Repeat it for more."),
    option("--encoding", metavar="E", help="Of text files, such as latin-1. Default: UTF-8."),
    option(
        "--format",
        type=Choice(
            ["csv", "tsv", "text", "parquet", "arrow", "excel", "stata", "spss", "sas", "jsonl", "svmlight"]
        ),
        help="Default: as the content shows. text is aligned with spaces.",
    ),
    option("--separator", metavar="CHAR", help="Between cells: a character, tab or space."),
    option("--decimal", type=Choice([".", ","]), help="The decimal mark, where the cells leave it open."),
    option("--date-order", type=Choice(["dmy", "mdy", "ymd"]), help="For dates such as 01/02/03."),
    option("--header/--no-header", default=None, help="Whether the table's first row names its columns."),
    option("--skip", type=int, metavar="N", help="Rows above the table."),
    option("--sheet", metavar="NAME", help="Of a workbook, by name or position. Default: the first table."),
)

cluster = option(
    "--cluster",
    metavar="local|ADDRESS",
    help="Work on Dask: on this machine's cores, or at a running scheduler.",
)

new_rows = together(
    option(
        "--missing",
        type=Choice(["fill", "error"]),
        help="Stand in for missing numbers and unseen levels (the default), or stop.",
    ),
    reading,
    cluster,
)
