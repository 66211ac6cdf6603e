"""The table rules: levels, missing values, weights and what is left out. In memory and streamed alike."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import design_matrix, in_small_pieces, least_squares, shops, terms

import steepest
from steepest import InputError
from steepest.design import levels
from steepest.readers.formats import part

SHOPS = shops()


@pytest.fixture(params=["in memory", "streamed"])
def either_way(request):
    with in_small_pieces(*((10**6, 10**9) if request.param == "in memory" else ())):
        yield


pytestmark = pytest.mark.usefixtures("either_way")


def has_note(model, *words):
    return any(all(word in note for word in words) for note in model.notes)


def filled(frame, *columns):
    """As `missing="fill"` does it, by pandas."""
    for name in columns:
        frame = frame.assign(
            **{f"{name}[NA]": frame[name].isna() * 1.0, name: frame[name].fillna(frame[name].mean())}
        )
    return frame


def test_the_baseline_is_first_by_code_point_and_missing_is_last():
    frame = SHOPS.assign(town=np.resize(["a", "None", "N/A", "Z"], len(SHOPS)))
    model = steepest.fit(frame, features="town")
    assert model.baselines == {"town": "None"}
    assert list(model.coefficients) == ["town[Z]", "town[a]", "town[NA]"]
    assert has_note(model, "last column", "'sales'")


def test_levels_come_from_the_rows_used():
    frame = SHOPS.copy()
    frame.loc[7, ["town", "sales"]] = "Aachen", np.nan
    frame.loc[[7, 9], "change"] = np.nan
    model = steepest.fit(frame)
    assert terms(model) == least_squares(frame.dropna())
    assert (model.rows_used, model.rows_dropped) == (298, 2)
    assert has_note(model, "Dropped 2 rows", "'change' 2", "'sales' 1")


def test_levels_and_types_may_first_appear_on_the_last_row(tmp_path):
    frame = SHOPS.assign(word=pd.Series(None, SHOPS.index, object), number=np.nan, nothing=np.nan)
    frame.loc[299, "word"], frame.loc[298, "town"], frame.loc[[296, 297], "number"] = (
        "new",
        "Aachen",
        [5.0, 7.0],
    )
    frame.to_csv(path := tmp_path / "late.csv", index=False)
    model = steepest.fit(path, "sales", missing="fill")
    assert terms(model) == least_squares(filled(frame.drop(columns="nothing"), "number"))
    assert has_note(model, "empty", "'nothing'")


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("gaps", [slice(None, None, 3), slice(0, 130)])
def test_fill_uses_the_mean_and_an_indicator(gaps, offset):
    frame = SHOPS.copy()
    frame.loc[gaps, "change"] = np.nan
    expected = least_squares(filled(frame, "change"))
    model = steepest.fit(frame.assign(change=frame.change + offset), missing="fill")
    assert terms(model) | {"(intercept)": model.intercept + offset * model.coefficients["change"]} == expected


def test_missing_can_be_an_error():
    with pytest.raises(InputError, match="row 201, column 'change': the value is missing"):
        steepest.fit(SHOPS.assign(change=SHOPS.change.mask(SHOPS.index == 200)), missing="error")


def test_losing_over_half_the_rows_stops_the_fit():
    with pytest.raises(InputError, match=r"151 of 300.*'change' 151.*--drop.*--missing fill"):
        steepest.fit(SHOPS.assign(change=SHOPS.change.mask(SHOPS.index > 148)))


def test_a_marker_that_is_a_number_matches_by_value():
    frame = SHOPS.assign(change=SHOPS.change.mask(SHOPS.index % 9 == 0, -200))
    for cells in (frame, frame.astype({"change": str})):
        assert terms(steepest.fit(cells, na=-200)) == least_squares(frame[frame.change != -200])


@pytest.mark.parametrize(("count", "kept"), [(300, False), (61, False), (60, True), (20, True)])
def test_identifiers_are_left_out(count, kept):
    frame = SHOPS.assign(code=[f"c{at % count}" for at in range(300)])
    model = steepest.fit(frame, "sales")
    assert terms(model) == least_squares(frame if kept else SHOPS)
    assert has_note(model, "identifier", "'code'") != kept
    assert "code" in steepest.fit(frame, "sales", features="code", categorical="code").baselines


def test_a_category_that_starts_like_an_identifier_is_kept():
    frame = pd.DataFrame({"code": [f"c{at % 1200}" for at in range(6000)], "y": np.arange(6000.0) ** 0.5})
    model = steepest.fit(frame)
    assert model.predict(frame) == pytest.approx(frame.groupby("code").y.transform("mean"))


def test_numbers_can_be_categories_in_any_spelling():
    frame = SHOPS.assign(visits=SHOPS.visits % 3)
    model = steepest.fit(frame.astype({"visits": float}), categorical="visits")
    assert terms(model) == least_squares(frame.astype({"visits": str}))


def test_a_frames_own_categories_are_categories():
    frame = SHOPS.assign(visits=pd.Categorical(SHOPS.visits % 3), change=pd.cut(SHOPS.change, 2))
    assert terms(steepest.fit(frame)) == least_squares(frame.astype({"visits": str, "change": str}))


def test_weight_k_is_k_copies():
    frame = SHOPS.assign(k=np.resize([2, 0, 1, 3], 300), change=SHOPS.change.mask(SHOPS.index % 7 == 0))
    frame.loc[1, "town"] = "Aachen"
    copies = frame.loc[frame.index.repeat(frame.k)].drop(columns="k")
    model, plain = steepest.fit(frame, weights="k", missing="fill"), steepest.fit(copies, missing="fill")
    assert terms(model) == least_squares(filled(copies, "change"))
    assert model.r2 == pytest.approx(plain.r2)
    assert model.design.categories[0].shares == pytest.approx(plain.design.categories[0].shares)
    with pytest.raises(InputError, match="row 2, column 'k': the weight -1 is negative"):
        steepest.fit(frame.assign(k=frame.k - 1), weights="k", drop="change")


def test_without_an_intercept_the_first_category_keeps_all_levels():
    model = steepest.fit(SHOPS, no_intercept=True)
    assert (model.intercept, model.baselines) == (0, {"late": "false"})
    assert model.predict(SHOPS) == pytest.approx(steepest.fit(SHOPS).predict(SHOPS))


def test_an_offset_is_taken_from_the_target():
    model = steepest.fit(SHOPS, offset="change")
    rest = SHOPS.assign(sales=SHOPS.sales - SHOPS.change).drop(columns="change")
    assert terms(model) == least_squares(rest)
    assert model.predict(SHOPS) == pytest.approx(steepest.fit(rest).predict(rest) + SHOPS.change)
    assert model.score(SHOPS) == pytest.approx(model.r2)


def test_the_held_out_rows_take_no_part_in_the_fit():
    from steepest.data.deals import HoldingOut, deal
    from steepest.data.extents import Layout

    test = deal(Layout(300), HoldingOut(0.25), 3).at(np.arange(300)) == 1
    model = steepest.fit(SHOPS, test_size=0.25, seed=3)
    assert terms(model) == least_squares(SHOPS[~test])
    errors = SHOPS.sales[test] - (design_matrix(SHOPS.drop(columns="sales")) @ pd.Series(terms(model)))[test]
    r2 = 1 - (errors**2).mean() / SHOPS.sales[test].var(ddof=0)
    assert model.test_scores == pytest.approx(
        {"r2": r2, "rmse": (errors**2).mean() ** 0.5, "mae": errors.abs().mean()}
    )
    assert (model.rows_used, model.rows_held_out) == (225, 75)


def test_a_two_valued_target_suggests_the_logistic_loss():
    for late in (SHOPS.late, SHOPS.late * 1.0):
        model = steepest.fit(SHOPS.assign(late=late), "late", loss="squared")
        assert terms(model) == least_squares(SHOPS.assign(late=SHOPS.late * 1.0), "late")
        assert has_note(model, "--loss logistic")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "town", "loss": "squared"}, "numbers or two classes"),
        ({"target": "sales", "drop": "sales"}, "both --drop and --target"),
        ({"target": "sales", "features": []}, "No features"),
        ({"missing": "skip"}, "missing must be one of"),
        ({"test_size": 25}, "test_size"),
        ({"exposure": "visits"}, "--loss poisson"),
        ({"weights": "town"}, "is not a number"),
        ({"encoding": "klingon"}, "no text encoding"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(SHOPS, **options)


def test_limits(monkeypatch):
    monkeypatch.setattr(levels, "MAX_LEVELS", 40)
    with pytest.raises(InputError, match="'code' has more than 40 levels"):
        steepest.fit(SHOPS.assign(code=[f"c{at % 45}" for at in range(300)]), "sales")
    assert terms(steepest.fit(SHOPS.assign(code=[f"c{at}" for at in range(300)]), "sales")) == least_squares(
        SHOPS
    )
    monkeypatch.setattr(part, "MAX_COLUMNS", 5)
    with pytest.raises(InputError, match="6 columns, and the limit is 5"):
        steepest.fit(SHOPS)


@given(seed=st.integers(0, 999), missing=st.sampled_from(["drop", "fill"]))
def test_any_pattern_of_gaps_matches_pandas(seed, missing):
    frame = shops(150, seed).drop(columns=["opened", "late"])
    frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.1)
    used = frame.dropna(subset=["sales"] if missing == "fill" else ["sales", "change", "visits"])
    expected = filled(used, "change", "visits") if missing == "fill" else used
    assert terms(steepest.fit(frame, missing=missing)) == least_squares(expected)
