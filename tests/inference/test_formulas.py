"""Formulas, against formulaic's own model matrices."""

import json
import pickle
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formula_tables import made_up
from formulaic import model_matrix
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces, terms

import steepest
from steepest import InputError
from steepest.model import file

FRAME, NEW = made_up(), made_up(25, seed=1)


def check_against_formulaic(model, formula):
    y, X = model_matrix(formula, FRAME)
    fit, summary = sm.OLS(y, X).fit("qr"), model.summary()
    found = summary.to_frame()[["estimate", "std_error"]]
    found.index = [name.replace("(intercept)", "Intercept") for name in found.index]
    names = [re.sub(r"C\((\w+)\)", r"\1", name.replace("[T.", "[")) for name in X]
    assert sorted(found.index) == sorted(names)
    np.testing.assert_allclose(found.loc[names], np.transpose([fit.params, fit.bse]), rtol=1e-7)
    assert summary.statistics["adjusted_r2"] == pytest.approx(fit.rsquared_adj, rel=1e-9)
    return fit.get_prediction(X.model_spec.get_model_matrix(NEW)).summary_frame().drop(columns="mean_se")


@pytest.mark.parametrize("reading", [nullcontext, in_small_pieces])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * a + I(z**2)",
        "y ~ a * b * x",
        "y ~ a:b + x:c",
        "y ~ 0 + a + b + x",
        "y ~ a / x - 1",
        "y ~ (x + z + b)**2",
        "y ~ C(n) + np.log(x):np.sqrt(z)",
        "y ~ poly(z, 3) * b + scale(log(x)) + center(x):a",
        "y ~ poly(x, 2):poly(z, 2) + I(center(scale(z) ** 2) * (x > 2))",
        "y ~ . - c",
        "y ~ x %in% a",
    ],
)
def test_fits_and_intervals_match_formulaic(tmp_path, formula, reading):
    FRAME.to_csv(path := tmp_path / "t.csv", index=False)
    with reading():
        model = steepest.fit(path, formula=formula, out=tmp_path / "m.json")
    expected, loaded = check_against_formulaic(model, formula), steepest.load(tmp_path / "m.json")
    np.testing.assert_allclose(np.transpose(loaded.predict(NEW, interval=0.95)), expected, rtol=1e-7)
    assert (
        loaded.predict(NEW[3:4])[0]
        == model.predict(NEW)[3]
        == pickle.loads(pickle.dumps(model)).predict(NEW)[3]
    )
    assert str(loaded.summary()) == str(model.summary())


@given(
    st.lists(st.lists(st.sampled_from("abcxz"), min_size=1, max_size=3), min_size=1, max_size=4),
    st.booleans(),
)
def test_any_terms_span_what_formulaic_spans_with_no_column_to_spare(products, intercept):
    formula = f"y ~ {int(intercept)} + " + " + ".join(":".join(factors) for factors in products)
    model, (y, X) = steepest.fit(FRAME, formula=formula), model_matrix(formula, FRAME)
    assert model.coef.size + intercept == X.shape[1] and None not in model.std_errors.values()
    np.testing.assert_allclose(model.predict(FRAME), sm.OLS(y, X).fit().fittedvalues, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "forward", "back"),
    [
        ("log", np.log, np.exp),
        ("np.log10", np.log10, lambda v: 10**v),
        ("log2", np.log2, np.exp2),
        ("log1p", np.log1p, np.expm1),
        ("sqrt", np.sqrt, np.square),
    ],
)
def test_a_transformed_target_is_predicted_in_its_own_units(name, forward, back):
    model = steepest.fit(FRAME, formula=f"{name}(y) ~ .")
    plain = steepest.fit(FRAME.assign(y=forward(FRAME.y)))
    assert terms(model) == pytest.approx(terms(plain)) and model.r2 == pytest.approx(plain.r2)
    residuals, fitted = forward(FRAME.y.to_numpy()) - plain.predict(FRAME), plain.predict(NEW, interval=0.9)
    found = model.predict(NEW, interval=0.9)
    np.testing.assert_allclose(found.prediction, back(fitted.prediction[:, None] + residuals).mean(axis=1))
    np.testing.assert_allclose(found.upper, back(fitted.upper))
    assert any("Predictions are of the mean of 'y'" in note for note in model.notes)
    error = np.sqrt(np.mean((found.prediction - NEW.y) ** 2))
    assert model.evaluate(NEW).scores["rmse"] == pytest.approx(error)


@pytest.mark.parametrize("reading", [nullcontext, in_small_pieces])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "n", "offset": "z", "errors": "cluster:c", "test_size": 0.2},
        {"alpha": "cv", "l1_ratio": 0.5},
        {"solver": "sgd", "tol": 1e-12},
        {"loss": "huber", "tol": 1e-12},
        {"missing": "fill", "fit_intercept": False},
    ],
)
def test_a_formula_equals_the_same_columns_made_by_hand(tmp_path, options, reading):
    frame = FRAME.assign(x=FRAME.x.mask(FRAME.index % 11 == 0))
    frame.to_parquet(path := tmp_path / "t.parquet")
    with reading():
        model = steepest.fit(path, formula="log(y) ~ x + a + b", **options)
    expected = steepest.fit(frame.assign(y=np.log(frame.y)), "y", features="x,a,b", **options)
    assert terms(model) == pytest.approx(terms(expected), rel=1e-4)
    found, wanted = (own.summary().to_frame().std_error.sort_index() for own in (model, expected))
    np.testing.assert_allclose(found, wanted, rtol=1e-7)
    assert model.test_scores == (expected.test_scores and pytest.approx(expected.test_scores))


def test_raw_powers():
    raw, spelt = (steepest.fit(FRAME, formula=f"y ~ {own}") for own in ("poly(x, 2, raw=True)", "x + I(x^2)"))
    assert raw.coefficients["poly(x, 2, raw=True)[2]"] == pytest.approx(spelt.coefficients["I(x ** 2)"])


def test_a_logistic_formula():
    model = steepest.fit(FRAME, formula="b ~ log(x) * a", loss="logistic")
    fit = sm.Logit(FRAME.b == "v", model_matrix("log(x) * a", FRAME)).fit(disp=0)
    np.testing.assert_allclose(model.summary().std_errors, fit.bse, rtol=1e-7)
    np.testing.assert_allclose(model.predict(FRAME), fit.predict(), rtol=1e-7)


def test_transforms_learn_from_the_training_rows_alone():
    model = steepest.fit(FRAME, formula="y ~ center(z)", test_size=0.5)
    plain = steepest.fit(FRAME, "y", features="z", test_size=0.5)
    assert model.intercept == pytest.approx(plain.predict({"z": [plain.design.numbers[0].mean]})[0])


def test_new_rows_with_unseen_levels_and_undefined_values():
    model = steepest.fit(FRAME, formula="y ~ log(x) * a * b")
    shares = FRAME.a.value_counts(normalize=True)
    average = sum(share * model.predict(NEW.assign(a=level)) for level, share in shares.items())
    with pytest.warns(UserWarning, match="average level"):
        np.testing.assert_allclose(model.predict(NEW.assign(a="new")), average)
    for use in (model.predict, model.score):
        with pytest.raises(InputError, match=r"column 'x': the formula's log\(x\) is not a finite number"):
            use(NEW.assign(x=-1, y=1))


def test_a_missing_number_is_predicted_even_if_a_transform_is_undefined_at_its_mean():
    table = {"x": [-2.0, -1, 1, 2], "y": [1.0, 3, 2, 6]}
    with pytest.warns(UserWarning, match="training mean"):
        found = steepest.fit(table, formula="y ~ I(1 / x)").predict({"x": [np.nan, 1]})
    assert found[0] == pytest.approx(3)


def test_an_undefined_transform_is_placed_as_a_bad_cell_is(tmp_path):
    def message(cell):
        (tmp_path / "a.csv").write_text(f"x,y\n1,2\n\n2,NA\n3,5\n4,4\n{cell},7\n5,9\n")
        with pytest.raises(InputError) as caught:
            steepest.fit(tmp_path / "a.csv", formula="y ~ scale(log(x))")
        return str(caught.value)

    assert all("a.csv, row 7, column 'x': " in message(cell) for cell in ("0", "oops"))


def test_names_as_people_have_them(tmp_path):
    names = {"x": "Sepal.Length", "z": "floor area", "n": "floor area (m²)", "a": "class", "y": "价格"}
    formula = (
        "log(价格) ~ log(sepal.length) + I(`floor area` * `floor area (m²)`) + {Q('floor area')^2} + Class"
    )
    steepest.fit(FRAME.rename(columns=names), formula=formula, out=tmp_path / "m.json")
    expected = steepest.fit(FRAME, formula="log(y) ~ log(x) + I(z * n) + I(z**2) + a").predict(NEW)
    np.testing.assert_allclose(
        steepest.load(tmp_path / "m.json").predict(NEW.rename(columns=names)), expected
    )


@pytest.mark.parametrize("base", ["'q'", "base='q'", "Treatment('q')", "contr.treatment(base='q')"])
def test_choosing_the_baseline(base):
    model, plain = (steepest.fit(FRAME, formula=f"y ~ x * {term}") for term in (f"C(a, {base})", "a"))
    assert model.baselines == {"a": "q"} and re.search(r"a\[q\] +baseline", str(model.summary()))
    assert model.coefficients["x:a[p]"] == pytest.approx(-plain.coefficients["x:a[q]"])


def test_a_dot_leaves_out_what_a_plain_fit_does(tmp_path):
    FRAME.assign(who=[f"p{at}" for at in range(400)], blank=None).to_csv(path := tmp_path / "t.csv")
    model = steepest.fit(path, formula="y ~ .", drop="c", weights="n")
    assert terms(model) == pytest.approx(terms(steepest.fit(path, "y", drop="c", weights="n")))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + z", "one target, then ~"),
        ("y + x ~ z", "one target, then ~"),
        ("poly(y, 2) ~ z", "must be a column"),
        ("y ~ x +", "cannot be read"),
        ("y ~ (x", "cannot be read"),
        ("y ~ log(x", "cannot be read"),
        ("y ~ x z", "between `x` and `z`"),
        ("y ~ x + x^2", r"write I\(x\*\*2\)"),
        ("y ~ (x | z)", "random effect"),
        ("y ~ 0", "No features"),
        ("y ~ x + 2", "cannot be read"),
        ("y ~ 2:x", "inside I"),
        ("y ~ xx", "no column 'xx'"),
        ("y ~ x + log(y)", "its target"),
        ("y ~ log(a)", "'a' is a category"),
        ("log(b) ~ x", "'b' is a category"),
        ("y ~ log(n - 1)", r"row \d+, column 'n': .* where 'n' is 1"),
        ("y ~ scale(log(n - 1))", r"where 'n' is 1"),
        ("y ~ I(log(n - 2) > 0)", "not a finite number"),
        ("log(z - 50) ~ x", "not a finite number"),
        ("y ~ I(x * 9**9**9**9)", "not a finite number"),
        ("y ~ poly(n, 4)", "distinct values"),
        ("y ~ poly(x, 10**9)", "cannot be read"),
        ("y ~ C(a, 'w')", "no level 'w'"),
        ("y ~ (.)**20", "limit"),
        ("y ~ x**0.5", "whole number"),
        ("y ~ lag(x, 3)", "may hold only"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(FRAME, formula=formula)


@pytest.mark.parametrize(
    "factor",
    [
        "open('marker', 'w')",
        "I(x + open('marker', 'w').write('1'))",
        "Q(open('marker', 'w'))",
        "C(a, open('marker', 'w'))",
        "poly(x, open('marker', 'w'))",
        "np.save('marker', x)",
        "x.tofile('marker')",
        "I((lambda: open('marker', 'w'))())",
        "I([open('marker', 'w') for _ in x])",
        "I(x.__class__)",
    ],
)
def test_neither_a_formula_nor_a_model_file_runs_code(tmp_path, monkeypatch, factor):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ {factor}", f"{factor} ~ ."):
        with pytest.raises(InputError):
            steepest.fit(FRAME, formula=formula)
    steepest.fit(FRAME, formula="y ~ log(x)", out="m.json")
    content = json.loads((tmp_path / "m.json").read_text())
    content["formula"]["products"][0]["factors"] = [factor]
    content["checksum"] = file._checksum(json.dumps(content))
    (tmp_path / "m.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="damaged"):
        steepest.load("m.json")
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]


def test_a_formula_saved_in_version_1_still_gives_intervals():
    """The file is frozen. It was fitted to these made-up rows, with log2(y) ~ center(log2(x)) * g."""
    rows = pd.DataFrame({"x": [1, 2, 4, 8] * 2, "g": list("aaaabbbb"), "y": [2, 1, 8, 4, 4, 16, 8, 64]})
    fit = sm.OLS(np.log2(rows.y), model_matrix("np.log2(x) * g", rows)).fit()
    found = steepest.load(Path(__file__).with_name("version-1-formula.json")).predict(rows, interval=0.95)
    np.testing.assert_allclose(found.prediction, 2**fit.fittedvalues * np.mean(2**fit.resid))
    np.testing.assert_allclose(np.transpose(found[3:]), 2 ** fit.get_prediction().conf_int(obs=True))


def test_a_trend_is_not_silently_made_a_category():
    table = {"year": [1, 2, 3] * 4, "state": list("aaabbb") * 2, "y": [n**2 % 7 for n in range(12)]}
    with pytest.raises(steepest.InputError, match="'year' both as a category and as a number"):
        steepest.fit(table, formula="y ~ C(year) + state:year")
    assert steepest.fit(table, formula="y ~ C(state, 'b') + state:year").baselines["state"] == "b"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("np.log(x + 1)", "log1p(x)"),
        ("log(1+x)", "log1p(x)"),
        ("I(log(x))", "log(x)"),
        ("I(x^0.5)", "sqrt(x)"),
    ],
)
def test_other_spellings_of_a_target_are_transformed_back_too(typed, meant):
    own, other = (steepest.fit(FRAME, formula=f"{target} ~ z").predict(FRAME) for target in (typed, meant))
    np.testing.assert_allclose(own, other)
    assert own.mean() == pytest.approx(FRAME.x.mean(), rel=0.01)


@pytest.mark.parametrize("function", ["log10", "sqrt"])
def test_bounds_for_a_transformed_targets_mean_cover_it(function, tmp_path):
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        x = random.normal(size=1500)
        if function == "sqrt":
            y, mean = (1 + x / 9 + random.exponential(size=x.size)) ** 2, 5
        else:
            y, mean = np.exp(1 + x / 9 + random.normal(size=x.size)), np.exp(1.5)
        model = steepest.fit({"x": x, "y": y}, formula=f"{function}(y) ~ x")
        found = model.predict({"x": [0.0]}, interval=0.9)
        covered.append(found.mean_lower[0] < mean < found.mean_upper[0])
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)
    model.save(tmp_path / "a.json")
    assert steepest.load(tmp_path / "a.json").predict({"x": [0.0]}, interval=0.9) == found
