"""Least squares for each group of a Polars frame."""

from functools import partial

import numpy as np
import polars as pl
import polars_ds
from polars_ols import compute_least_squares

import steepest
from benchmarks.harness import compare

CASES = [  # Title, groups, rows in each, columns, whether rows are in order, whether labels are text.
    ("50,000 groups of 100 × 5, shuffled", 50_000, 100, 5, False, False),
    ("The same, in order", 50_000, 100, 5, True, False),
    ("The same, shuffled, with text labels", 50_000, 100, 5, False, True),
    ("300,000 groups of 12 × 2, shuffled", 300_000, 12, 2, False, False),
    ("500 groups of 2,000 × 30, shuffled", 500, 2000, 30, False, False),
]


def _frame(groups, rows, columns, ordered, text):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(columns, groups * rows)), np.arange(groups * rows) // rows
    group = group if ordered else rng.permutation(group)
    y = X.sum(axis=0) + X[0] * np.sin(group) + rng.normal(size=group.size)
    frame = pl.DataFrame({**{f"x{at}": own for at, own in enumerate(X)}, "g": group, "y": y})
    return frame.with_columns(g=pl.format("store {}", "g")) if text else frame


def _loss(frame, found):
    """The squared error of the coefficients: a list for each group, with the intercept last."""
    if not isinstance(found, pl.DataFrame):
        terms = found.to_frame("polars").sort(pl.col("term") == "(intercept)", maintain_order=True)
        found = terms.group_by("g").agg(coef="estimate")
    elif "report" in found.columns:
        found = found.select("g", coef=pl.col("report").list.eval(pl.element().struct.field("beta")))
    elif isinstance(found["coef"].dtype, pl.Struct):
        found = found.select("g", coef=pl.concat_list(pl.col("coef").struct.unnest()))
    names, coef = frame.columns[:-2], pl.col("coef").list
    fit = coef.last() + pl.sum_horizontal(pl.col(name) * coef.get(at) for at, name in enumerate(names))
    return frame.join(found, on="g").select(((pl.col("y") - fit) ** 2).sum()).item()


def run(words):
    print(
        "| Work | steepest | Fastest peer | Ratio | Goal | Memory | Others |\n|---|---|---|---|---|---|---|"
    )
    for title, *shape in (case for case in CASES if words in case[0]):
        frame = _frame(*shape)
        names, groups = frame.columns[:-2], frame.group_by("g")
        peers = {
            "polars-ds": partial(groups.agg, coef=polars_ds.lin_reg(*names, target="y", add_bias=True)),
            "polars-ds with errors": partial(
                groups.agg, report=polars_ds.lin_reg_report(*names, target="y", add_bias=True)
            ),
            "polars-ols": partial(
                groups.agg, coef=compute_least_squares("y", *names, add_intercept=True, mode="coefficients")
            ),
        }
        peers = peers if title == CASES[0][0] else {"polars-ds": peers["polars-ds"]}
        compare(title, partial(steepest.fit, frame, "y", by="g"), peers, partial(_loss, frame), 2, 1e-10)
