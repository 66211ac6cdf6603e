"""A query predicts as its model does, in DuckDB and in SQLite."""

import sqlite3
import warnings

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from numpy.testing import assert_allclose

import steepest
from steepest.formulas.transforms import PLAIN

ENGINES = pytest.mark.parametrize("engine", ["duckdb", "sqlite"])


def made_up(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(0.5, 3, rows),
            "z": rng.normal(size=rows),
            "g": rng.choice(["a", "b", "it's", None], rows),
            "k": rng.integers(3, size=rows),
            "flag": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(9000, size=rows), "h"),
        }
    )
    eta = 0.3 * frame.x + 0.2 * frame.z + 0.3 * (frame.g == "b") - 0.1 * frame.k
    return frame.assign(
        y=rng.gamma(5, np.exp(eta) / 5),
        count=rng.poisson(np.exp(eta)),
        bought=np.where(eta + rng.logistic(size=rows) > 0.5, "yes", "no"),
    )


OLD, NEW = made_up(400, 0), made_up(60, 1)
OLD.loc[:9, "z"] = np.nan
NEW.loc[:5, "z"], NEW.loc[4:9, "g"], NEW.loc[8:12, "k"], NEW.loc[20:21, "x"] = np.nan, "new", 7, [0.1, 4]


def run(model, frame, engine, table="t", **options):
    query = model.to_sql(table, engine, **options)
    if engine == "duckdb":
        return duckdb.connect().register(table, frame).sql(query).df()
    with sqlite3.connect(":memory:") as database:
        frame.to_sql(table, database, index=False)
        return pd.read_sql(query, database)


def check(model, frame, engine):
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(run(model, frame, engine).prediction, model.predict(frame), rtol=1e-8)


@ENGINES
@pytest.mark.parametrize(
    "options",
    [
        {"target": "y"},
        {"target": "y", "missing": "fill", "categorical": "k"},
        {"target": "y", "no_intercept": True, "alpha": 0.05, "l1_ratio": 1},
        {"target": "y", "loss": "gamma", "link": "inverse", "features": "x,g"},
        {"target": "count", "loss": "poisson", "features": "z,g", "exposure": "x"},
        {"target": "bought"},
        {"target": "bought", "link": "probit"},
        {"target": "bought", "link": "cloglog"},
        {"target": "y", "features": "x,z", "absorb": "g,k^flag"},
        {"formula": "y ~ 1"},
        {"formula": "log(y) ~ x * g * C(k, 1) + z:flag", "missing": "fill"},
        {"formula": "sqrt(y) ~ poly(x, 6) + scale(z):g + center(day)"},
        {"formula": "log1p(count) ~ bs(x, df=6) + ns(z, df=4):flag"},
        {"formula": "y ~ I(g == 'b' & x > 1 | !flag) + I(k %in% c(0, 2)) + I(day > '2020-06-01')"},
        {
            "formula": "count ~ I(1 / x %% 1) + I(-x ** 2) + I(z - (x - k)) + offset(log(x))",
            "loss": "poisson",
        },
    ],
    ids=str,
)
def test_a_query_predicts_as_the_model_does(engine, options):
    check(steepest.fit(OLD, **options), NEW, engine)


@ENGINES
def test_every_function_of_a_formula_has_its_sql(engine):
    terms = [f"{name}({', '.join(['x', '1.5', '2'][:count])})" for name, (_, count) in PLAIN.items()]
    check(steepest.fit(OLD, formula=f"y ~ {' + '.join(terms)}", alpha=0.01), NEW, engine)


@ENGINES
def test_a_factor_that_is_undefined_at_a_mean_takes_its_own_and_is_otherwise_null(engine):
    model = steepest.fit({"x": [-3, -2, 2, 3], "y": [1, 2, 3, 1.5]}, formula="y ~ log(abs(x))")
    check(model, pd.DataFrame({"x": [2, None]}), engine)
    assert run(model, pd.DataFrame({"x": [0.0, 1]}), engine).prediction.isna().tolist() == [True, False]


@ENGINES
def test_names_and_levels_stay_text(engine):
    odd = {"x": 'x"; DROP TABLE t; --', "g": "v1", "z": "select", "k": "prediction"}
    old, new = (own.replace({"g": {"a": "a\\' OR 1=1 --"}}).rename(columns=odd) for own in (OLD, NEW))
    model = steepest.fit(old, "bought")
    found = run(model, new, engine, 'my "table"', keep=["v1", "y"])
    with pytest.warns(UserWarning):
        assert_allclose(found.prediction, model.predict(new))
        assert found["class"].tolist() == model.classify(new).tolist()
    assert list(found) == ["v1", "y", "prediction", "class"] and found.y.equals(new.y)


@ENGINES
def test_words_and_markers_of_a_missing_value_are_not_numbers(engine):
    model = steepest.fit(OLD, "y", features="x,g,k", categorical="k", na="-200")
    new = {
        "x": ["1.5", "NA", "", "-200.0", "#N/A"],
        "g": [" a", "NA", "", "-200", "?"],
        "k": [1, 2, None, 0, 1],
    }
    check(model, pd.DataFrame(new), engine)


@ENGINES
def test_a_wide_model_nests_no_deeper_than_databases_allow(engine):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 1101))).add_prefix("c")
    check(steepest.fit(frame if engine == "sqlite" else frame.iloc[:, :120], alpha=1), frame, engine)


def test_a_missing_column_is_an_error_in_sqlite_too():
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        run(steepest.fit(OLD, "y"), NEW.drop(columns="g"), "sqlite")


def test_dialects():
    model = steepest.fit(OLD, formula="log(y) ~ x * g + day")
    for dialect in ("postgres", "bigquery", "snowflake", "mysql", "tsql", "spark"):
        assert sqlglot.parse_one(model.to_sql("sales.t", dialect), dialect).named_selects == ["prediction"]
    with pytest.raises(steepest.InputError, match="dialect"):
        model.to_sql("t", "sqllite")
