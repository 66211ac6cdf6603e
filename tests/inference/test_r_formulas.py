"""What R's users write in a formula, against the same columns made by hand."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formula_tables import made_up
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces

import steepest
from steepest import InputError
from steepest.formulas.expressions import Expression, Scope

FRAME = made_up()
ROWS = FRAME.assign(
    flag=FRAME.z > 50,
    day=pd.date_range("2020-01-01", periods=len(FRAME)),
    count=FRAME.y.round(),
    won=(FRAME.y > 3).astype(int),
)
SMOKERS = {"age": [20, 40, 20, 40, 25, 45, 25, 45], "smoker": [0, 0, 1, 1] * 2, "y": [1, 2, 1, 7, 2, 1, 2, 6]}


@pytest.fixture(params=[nullcontext, in_small_pieces])
def saved(request, tmp_path):
    """Fits a file, and gives the model as it is loaded."""

    def fit(formula, rows=ROWS, **options):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        with request.param():
            steepest.fit(tmp_path / "rows.csv", formula=formula, out=tmp_path / "model.json", **options)
        return steepest.load(tmp_path / "model.json")

    return fit


def test_comparisons_bind_before_and():
    model = steepest.fit(SMOKERS, formula="y ~ I(age > 30 & smoker)")
    assert model.coefficients == pytest.approx({"I((age > 30) & smoker)": 5})


def test_a_file_of_version_1_keeps_the_meaning_of_its_logic():
    model = steepest.load(Path(__file__).with_name("version-1-logic.json"))
    assert model.predict({**SMOKERS, "TRUE": [1, 4, 2, 2, 5, 3, 1, 0]}) == pytest.approx(
        [1.4, 1.4, 1.4, 7, 1.4, 1.4, 4, 4]
    )


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(x > 2 & x < 4 | n == 1)", (ROWS.x > 2) & (ROWS.x < 4) | (ROWS.n == 1)),
        ("(!x > 2 || flag && n != 2)", ~(ROWS.x > 2) | ROWS.flag & (ROWS.n != 2)),
        ("I(flag == FALSE)", ~ROWS.flag),
        ("I(a == 'q')", ROWS.a == "q"),
        ('I(x * ("q" != a))', ROWS.x * (ROWS.a != "q")),
        ("I(a %in% c('p', 'r') & n not in (1, 2))", (ROWS.a != "q") & (ROWS.n > 2)),
        ("I(day >= '2020-06-01')", ROWS.day >= "2020-06-01"),
        ("I('2020-06-01' > day)", ROWS.day < "2020-06-01"),
        ("factor(n %% 2 == 1)", ROWS.n % 2),
        ("as.factor(won)", ROWS.won),
    ],
)
def test_a_term_is_the_column_that_it_describes(term, column, saved):
    model, peer = saved(f"y ~ {term}"), sm.OLS(ROWS.y, sm.add_constant(column.to_numpy(float))).fit()
    assert [model.intercept, *model.coef] == pytest.approx(list(peer.params))
    assert model.predict(ROWS) == pytest.approx(peer.fittedvalues.to_numpy())


@given(
    st.recursive(
        st.sampled_from("abc"),
        lambda part: st.builds(
            str.format,
            st.sampled_from(["({} & {})", "({} | {})", "({} > {})", "(!{})", "({} + {})"]),
            part,
            part,
        ),
        max_leaves=8,
    )
)
def test_the_saved_spelling_of_logic_means_what_was_typed(text):
    columns = dict(zip("abc", np.indices((3, 3, 3)).reshape(3, -1).astype(float), strict=True))
    typed, scope = Expression(text), Scope(columns.get, lambda _: None, None)
    assert np.array_equal(Expression(typed.text).values(scope), typed.values(scope))


def test_a_new_level_is_simply_unequal():
    model = steepest.fit(ROWS, formula="y ~ I(a == 'q')")
    with pytest.warns(UserWarning, match="equal none that the formula names: 1 row"):
        assert model.predict({"a": ["new"]}) == pytest.approx(ROWS.y[ROWS.a != "q"].mean())


def test_offsets_add_up(saved):
    model = saved("count ~ x + offset(log(z)) + offset(x / 9)", loss="poisson", exposure="n")
    offset = np.log(ROWS.z * ROWS.n) + ROWS.x / 9
    peer = sm.GLM(ROWS["count"], sm.add_constant(ROWS.x), sm.families.Poisson(), offset=offset).fit()
    assert model.std_errors["x"] == pytest.approx(peer.bse["x"], rel=1e-5)
    assert model.predict(ROWS) == pytest.approx(peer.fittedvalues.to_numpy(), rel=1e-5)
    slope, level = np.polyfit(ROWS.x, ROWS.y - ROWS.n, 1)
    assert saved("y ~ x + offset(n)").predict(ROWS) == pytest.approx(list(level + slope * ROWS.x + ROWS.n))


@pytest.mark.parametrize(
    ("target", "loss", "family"),
    [
        ("y", "squared", sm.families.Gaussian()),
        ("won", "logistic", sm.families.Binomial()),
        ("count", "poisson", sm.families.Poisson()),
        ("y", "gamma", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_a_fit_with_no_features_gives_the_mean_and_its_error(target, loss, family, saved):
    model, peer = saved(f"{target} ~ 1", loss=loss), sm.GLM(ROWS[target], np.ones(len(ROWS)), family).fit()
    assert model.summary().to_frame().std_error.to_list() == pytest.approx(list(peer.bse), rel=1e-5)
    assert model.predict({"other": [1, 2, 3]}) == pytest.approx([ROWS[target].mean()] * 3)


@pytest.mark.parametrize(
    ("target", "column", "options"),
    [
        ("y > 3 | z > 55", (ROWS.y > 3) | (ROWS.z > 55), {"loss": "logistic"}),
        ("(a == 'q')", ROWS.a == "q", {"loss": "logistic", "errors": "hc1"}),
        ("I(y > z / 9 & flag)", (ROWS.y > ROWS.z / 9) & ROWS.flag, {"loss": "squared"}),
        ("y / x", ROWS.y / ROWS.x, {"test_size": 0.2}),
        ("I(y / n)", ROWS.y / ROWS.n, {"loss": "gamma", "weights": "n"}),
        ("{y / 100}", ROWS.y / 100, {"loss": "gamma"}),
    ],
)
def test_a_computed_target_is_as_good_as_a_column(target, column, options, saved):
    model = saved(f"{target} ~ x + b", **options)
    plain = steepest.fit(made := ROWS.assign(made=column), formula="made ~ x + b", **options)
    assert model.std_errors == pytest.approx(plain.std_errors, rel=1e-5)
    assert model.predict(ROWS[["x", "b"]]) == pytest.approx(plain.predict(ROWS), rel=1e-5)
    assert model.evaluate(ROWS).scores == pytest.approx(plain.evaluate(made).scores, rel=1e-4)
    assert model.classes == plain.classes


def test_the_logarithm_of_a_ratio_is_transformed_back(saved):
    model, plain = saved("log(y / z) ~ x"), steepest.fit(ROWS.assign(r=ROWS.y / ROWS.z), formula="log(r) ~ x")
    assert model.predict(ROWS[["x"]]) == pytest.approx(plain.predict(ROWS))


@pytest.mark.parametrize("target", ["y / x", "y > x"])
def test_a_target_is_never_computed_from_a_filled_cell(target, saved):
    rows = ROWS.assign(x=ROWS.x.mask(ROWS.n == 1), y=ROWS.y.mask(ROWS.index < 5))
    model = saved(f"{target} ~ x", rows, missing="fill", loss="squared")
    assert model.coef == pytest.approx(saved(f"{target} ~ x", rows.dropna(), loss="squared").coef)
    assert model.rows_used == len(rows.dropna())


def test_rows_of_weight_0_need_no_ratio():
    rows = ROWS.assign(n=ROWS.n - 1)
    model = steepest.fit(rows, formula="y / n ~ 1", weights="n")
    assert model.intercept == pytest.approx(rows.y[rows.n > 0].sum() / rows.n.sum())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y / (n - 1) ~ x", "where 'y' is .* and 'n' is 1"),
        ("y / a ~ x", "'a' is a category"),
        ("y > 3 ~ y", "its target"),
        ("a == 'Q' ~ x", "'false' in every row"),
        ("scale(y / z) ~ x", "one column of numbers"),
        ("y ~ x > 2", "needs parentheses"),
        ("y ~ flag & won", "needs parentheses"),
        ("y ~ I(1 < x < 3)", "join comparisons with &"),
        ("y ~ I(a == 'Q')", "no level 'Q'"),
        ("y ~ I(a > 'p')", "orders the category"),
        ("y ~ I(a & flag)", "compare it with a level"),
        ("y ~ I(n == '3')", "holds numbers"),
        ("y ~ I(day > '1/6/2020')", "Write a date as"),
        ("y ~ x:offset(n)", "term of its own"),
        ("y ~ x - offset(n)", "term of its own"),
        ("y ~ x + offset(log(n - 1))", "where 'n' is 1"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(ROWS, formula=formula)
