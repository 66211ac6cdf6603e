"""Standard errors, intervals and formulas, against statsmodels and glum. The data are made up."""

import os
import tempfile
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor

import steepest
from benchmarks.files import File, run_python
from benchmarks.harness import HEADER, duration, measure, report

LOSSES = {  # ours, statsmodels' and glum's
    "squared": (steepest.LinearRegression, sm.OLS, "normal"),
    "logistic": (steepest.LogisticRegression, sm.Logit, "binomial"),
    "poisson": (steepest.PoissonRegression, sm.Poisson, "poisson"),
}
KINDS = {"classical": "nonrobust", "hc1": "HC1", "hc3": "HC3", "cluster": "cluster"}
_BUDGET = 0.3
BOTH = ["statsmodels", "glum"]
ERRORS = (  # title, rows, columns, loss, errors, peers, goal
    ("Classical errors, 1M × 100", 1_000_000, 100, "squared", "classical", ["statsmodels"], 25),
    ("HC1 errors, 1M × 100", 1_000_000, 100, "squared", "hc1", ["glum"], 2),
    ("HC3 errors, 400k × 30", 400_000, 30, "squared", "hc3", ["statsmodels"], 2),
    ("Clusters of 80 rows, 400k × 30", 400_000, 30, "squared", "cluster", BOTH, 2),
    ("Logistic, classical errors, 400k × 30", 400_000, 30, "logistic", "classical", ["statsmodels"], 2),
    ("Logistic, HC1 errors, 400k × 30", 400_000, 30, "logistic", "hc1", ["glum"], 2),
    ("Classical errors alone, 500 × 10", 500, 10, "squared", "classical", ["statsmodels"], 1),
    ("HC1 errors alone, 500 × 10", 500, 10, "squared", "hc1", ["statsmodels"], 1),
    ("HC3 errors alone, 500 × 10", 500, 10, "squared", "hc3", ["statsmodels"], 1),
    ("Clusters of 80 rows, 2,400 × 4", 2400, 4, "squared", "cluster", ["statsmodels"], 1),
    ("Logistic, classical errors alone, 500 × 10", 500, 10, "logistic", "classical", ["statsmodels"], 1),
    ("Poisson, classical errors alone, 500 × 10", 500, 10, "poisson", "classical", ["statsmodels"], 1),
    ("HC3 errors, 15k × 20", 15_000, 20, "squared", "hc3", ["statsmodels"], 2),
    ("Poisson, clusters of 80 rows, 15k × 20", 15_000, 20, "poisson", "cluster", BOTH, 2),
    ("HC1 errors, 2M × 1", 2_000_000, 1, "squared", "hc1", ["statsmodels"], 2),
    ("Clusters of 80 rows, 2M × 1", 2_000_000, 1, "squared", "cluster", ["statsmodels"], 2),
    ("Logistic, classical errors, 1M × 1", 1_000_000, 1, "logistic", "classical", ["statsmodels"], 2),
    ("Classical errors, 5k × 1,000", 5000, 1000, "squared", "classical", BOTH, 2),
    ("HC1 errors, 5k × 1,000", 5000, 1000, "squared", "hc1", BOTH, 2),
    ("Logistic, classical errors, 10k × 400", 10_000, 400, "logistic", "classical", BOTH, 2),
)
SUMMARIES = (  # title, rows, columns, loss, errors, whether it is printed
    ("Whole summary, 500 × 10", 500, 10, "squared", "classical", False),
    ("Whole summary, HC1, 500 × 10", 500, 10, "squared", "hc1", False),
    ("Whole summary, HC3, 40 × 1", 40, 1, "squared", "hc3", False),
    ("Whole summary, logistic, 500 × 10", 500, 10, "logistic", "classical", False),
    ("Whole summary, Poisson, 500 × 10", 500, 10, "poisson", "classical", False),
    ("Printed summary, 500 × 10", 500, 10, "squared", "classical", True),
)
INTERVALS = (  # title, rows to predict, columns, goal
    ("Intervals for 1 row × 10", 1, 10, 1),
    ("Intervals for 2M rows × 1", 2_000_000, 1, 2),
    ("Intervals for 500k rows × 30", 500_000, 30, 2),
    ("Intervals for 10k rows × 280", 10_000, 280, 2),
)
FORMULA = "np.log(price) ~ carat * cut + I(depth**2) + colour"
STREAMED = (
    ["--target=y", "--drop=town", "--errors=classical"],
    ["--target=y", "--drop=town", "--errors=hc3"],
    ["--target=y", "--drop=town", "--errors=cluster:town"],
    ["--drop=town", "--formula=y ~ . + x0:x1 + I(x2**2)"],
)


def _arrays(rows, columns, loss="squared"):
    """X, X with the column of ones that statsmodels is given for free, and y."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    X += 0.5 * random.standard_normal((rows, 1))
    eta = X @ random.standard_normal(columns) / np.sqrt(columns)
    y = eta + random.standard_normal(rows) if loss == "squared" else eta > random.logistic(size=rows)
    return (
        X,
        np.column_stack([np.ones(rows), X]),
        1.0 * (random.poisson(np.exp(eta)) if loss == "poisson" else y),
    )


def _statsmodels(ones, y, loss, **options):
    return LOSSES[loss][1](y, ones).fit(**options, **({} if loss == "squared" else {"disp": 0}))


def _glum_errors(model, X, y, robust, **options):
    """Less the factor n / (n − k) that it alone gives to classical variances."""
    errors = model.std_errors(X, y, robust=robust, expected_information=True, **options)
    return errors if robust else errors * np.sqrt(1 - errors.size / len(y))


def _against(title, ours, peers, goal):
    """A peer counts as accurate if its numbers agree with ours, which the tests check, to four digits."""
    own, runs = measure(ours, _BUDGET), {name: measure(work, _BUDGET) for name, work in peers.items()}

    def loss(found):
        return 1 + np.abs(np.sort(found) / np.sort(own.result) - 1).max()

    report(title, own, runs, loss, goal, tolerance=1e-4)


def _errors(title, rows, columns, loss, errors, peers, goal):
    """The peers give only the errors. Ours come with the rest of the summary."""
    X, ones, y = _arrays(rows, columns, loss)
    groups = np.random.default_rng(1).integers(rows // 80, size=rows) if errors == "cluster" else None
    again = () if (loss, errors) == ("squared", "classical") and columns < 300 else (X, y)

    def ours():
        return LOSSES[loss][0]().fit(X, y).summary(*again, errors=errors, clusters=groups).std_errors

    def by_statsmodels():
        return _statsmodels(
            ones, y, loss, cov_type=KINDS[errors], cov_kwds=None if groups is None else {"groups": groups}
        ).bse

    def by_glum():
        model = GeneralizedLinearRegressor(family=LOSSES[loss][2], alpha=0).fit(X, y)
        return _glum_errors(model, X, y, robust=errors != "classical", clusters=groups)

    works = {"statsmodels": by_statsmodels, "glum": by_glum}
    _against(title, ours, {name: works[name] for name in peers}, goal)


def _summary(title, rows, columns, loss, errors, printed):
    """Each side fits, and gives errors, p-values, intervals, R², the test of the whole fit, AIC and BIC."""
    X, ones, y = _arrays(rows, columns, loss)
    again = () if (loss, errors) == ("squared", "classical") else (X, y)
    wanted = ["rsquared_adj", "f_pvalue"] if loss == "squared" else ["prsquared", "llr_pvalue"]

    def ours():
        summary = LOSSES[loss][0]().fit(X, y).summary(*again, errors=errors)
        _ = str(summary) if printed else (summary.p_values, summary.lower, summary.upper, summary.statistics)
        return summary.std_errors

    def peer():
        fit = _statsmodels(ones, y, loss, cov_type=KINDS[errors])
        _ = (
            str(fit.summary())
            if printed
            else (fit.conf_int(), attrgetter("pvalues", "aic", "bic", *wanted)(fit))
        )
        return fit.bse

    _against(title, ours, {"statsmodels": peer}, 2)


def _intervals(title, rows, columns, goal):
    """Both kinds, from a fitted model."""
    (X, ones, y), (new, new_ones, _) = _arrays(2000, columns), _arrays(rows, columns)
    model, fit = steepest.LinearRegression().fit(X, y), _statsmodels(ones, y, "squared")

    def peer():
        found = fit.get_prediction(new_ones)
        return found.conf_int() is None or found.conf_int(obs=True)[:, 1]

    _against(title, lambda: model.predict(new, interval=0.95).upper, {"statsmodels": peer}, goal)


def _stones(rows):
    random = np.random.default_rng(0)
    carat, depth = random.uniform(0.3, 2, rows), random.normal(62, 1, rows)
    cut, colour = random.choice(list("ABCDE"), rows), random.choice(list("DEFGHIJ"), rows)
    price = np.exp(6 + carat * (1.6 + 0.4 * (cut == "E")) + random.normal(0, 0.2, rows))
    return pd.DataFrame({"carat": carat, "cut": cut, "depth": depth, "colour": colour, "price": price})


def _formula_fit(title, rows, goal):
    table = _stones(rows)

    def by_glum():
        model = GeneralizedLinearRegressor(formula=FORMULA, alpha=0, drop_first=True).fit(
            table, context={"np": np}
        )
        return _glum_errors(model, table, np.log(table["price"]), robust=False, context={"np": np})

    peers = {"statsmodels": lambda: smf.ols(FORMULA, table).fit().bse.to_numpy(), "glum": by_glum}
    _against(title, lambda: steepest.fit(table, formula=FORMULA).summary().std_errors, peers, goal)


def _formula_predict(title, rows, interval):
    table, new, formula = _stones(2000), _stones(rows), FORMULA.replace("np.log(price)", "price")
    model, fit = steepest.fit(table, formula=formula), smf.ols(formula, table).fit()
    if interval:
        peers = {"statsmodels": lambda: fit.get_prediction(new).conf_int(obs=True)[:, 1]}
        _against(title, lambda: model.predict(new, interval=0.95).upper, peers, 2)
    else:
        other = GeneralizedLinearRegressor(formula=formula, alpha=0, drop_first=True).fit(table)
        peers = {"statsmodels": lambda: fit.predict(new).to_numpy(), "glum": lambda: other.predict(new)}
        _against(title, lambda: model.predict(new), peers, 2)


FORMULAS = (
    (_formula_fit, "Formula with errors, 300 rows", 300, 1),
    (_formula_fit, "Formula with errors, 20k rows", 20_000, 2),
    (_formula_fit, "Formula with errors, 500k rows", 500_000, 2),
    (_formula_predict, "Formula, predicting 1 row", 1, False),
    (_formula_predict, "Formula, intervals for 1 row", 1, True),
    (_formula_predict, "Formula, predicting 500k rows", 500_000, False),
)


def run(words: str) -> None:
    if words in "Streamed":  # First, since a child's peak memory starts from its parent's.
        _streamed()
    print(f"\n{HEADER}")
    groups = (_errors, ERRORS), (_summary, SUMMARIES), (_intervals, INTERVALS)
    for work, *row in [*((work, *row) for work, rows in groups for row in rows), *FORMULAS]:
        if words in row[0]:
            work(*row)


def _streamed() -> None:
    print("| Streamed Parquet, whole process | 2M × 20 | 8M × 20 |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("STEEPEST_BENCH_FILES", scratch))
        paths = [File(rows, "parquet", levels=4800).made_in(folder) for rows in (2_000_000, 8_000_000)]
        for options in STREAMED:
            runs = [
                run_python("-m", "steepest", "fit", path, "--json", *options, repeats=1) for path in paths
            ]
            print(
                f"| `{options[-1]}` |",
                *(f"{duration(run.seconds)}, {run.megabytes:.0f} MB |" for run in runs),
            )
        options = "--target=y", "--errors=cluster:town"
        run = run_python("-m", "steepest", "fit", paths[0], "--json", *options, repeats=1)
        print(
            f"| Clusters on a feature of 4,800 levels | {duration(run.seconds)}, {run.megabytes:.0f} MB | |"
        )
