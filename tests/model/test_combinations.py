"""Options that are tested alone elsewhere, used together."""

import numpy as np
import pandas as pd
import pytest

import steepest
from steepest.errors import InputError

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(300, 4)), columns=["x", "z", "near", "y"]).assign(
    near=lambda own: own["z"] + own["near"] / 10, kind=RANDOM.choice(list("abc"), 300)
)


def test_a_splines_own_columns_raise_no_note_on_variance_inflation():
    assert not steepest.fit(TABLE, formula="y ~ bs(x, df=8)").notes
    (note,) = steepest.fit(TABLE, formula="y ~ bs(x, df=8) + z + near").notes
    assert "variance inflation" in note and "near (" in note and "bs(" not in note


@pytest.mark.parametrize("options", [{"target": "kind"}, {"target": "y", "loss": "quantile"}])
def test_pearsons_errors_are_refused_where_there_is_no_dispersion(options):
    with pytest.raises(InputError, match="no Pearson's dispersion"):
        steepest.fit(TABLE, errors="pearson", **options)
    assert steepest.fit(TABLE, errors="hc1", **options).inference.errors == "hc1"


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("idle", [{"unpenalised": "x"}, {"l1_ratio": 1}, {"groups": "near"}])
def test_a_fit_by_group_says_once_that_an_option_does_nothing(idle, loss):
    groups = steepest.fit(TABLE, "y", features="x,z", by="kind", loss=loss, **idle)
    assert sum("nothing without" in note for note in groups.notes) == 1


def test_whole_groups_are_not_held_out_of_a_fit_by_group():
    with pytest.raises(InputError, match="whole groups of --by"):
        steepest.fit(TABLE, "y", by="kind", groups="kind", test_size=0.3)
    assert steepest.fit(TABLE, "y", by="kind", test_size=0.3).test_scores


def test_a_group_that_lacks_the_first_class_names_its_baseline():
    table = TABLE.assign(side=np.where(TABLE["x"] > 0, "right", "left")).query("x > 0 or kind != 'a'")
    notes = steepest.fit(table, "kind", features="z", by="side").notes
    assert "side 'left': Its rows have only the classes 'b', 'c', and the first is its baseline." in notes


def test_a_bound_on_an_instrument_is_refused():
    with pytest.raises(InputError, match="take 'z' out of --bounds"):
        steepest.fit(TABLE, formula="y ~ x | near ~ z", bounds="z>=1")
    assert steepest.fit(TABLE, formula="y ~ x | near ~ z", bounds="*>=1").coefficients == {"x": 1, "near": 1}


def test_groups_go_side_by_side_only_with_each_other():
    groups = steepest.fit(TABLE, "y", by="kind")
    with pytest.raises(InputError, match="a model for each group"):
        steepest.table([groups, groups["a"]])
    assert str(steepest.table(groups)).split()[:3] == ["a", "b", "c"]


@pytest.mark.filterwarnings("ignore:Dropped 1 row")
@pytest.mark.parametrize("role", ["weights", "frequency", "trials", "offset", "exposure"])
@pytest.mark.parametrize(
    "options",
    [
        {"formula": "won ~ x + log(size)"},
        {"formula": "won ~ x + size", "by": "kind"},
        {"formula": "won ~ x + size | kind", "test_size": 0.2},
        {"target": "won", "features": "size,x", "missing": "fill"},
    ],
)
def test_a_rows_size_may_be_a_feature_too(role, options, tmp_path):
    random = np.random.default_rng(1)
    size = random.integers(1, 9, 300)
    table = TABLE.assign(size=np.where(np.arange(300) == 7, np.nan, size), won=random.binomial(size, 0.4))
    table, whole = table.assign(copy=table["size"]), table.assign(copy=table["size"]).dropna()
    options = options | ({} if role == "trials" else {"loss": "poisson"})
    expected = steepest.fit(table if "test_size" in options else whole, **options, **{role: "copy"})
    table.to_csv(path := tmp_path / "table.csv", index=False)
    fitted = steepest.fit(path, **options, **{role: "size"}, out=tmp_path / "m.json")
    for model in (fitted, steepest.load(tmp_path / "m.json")):
        assert model.rows_used == expected.rows_used
        assert model.predict(whole) == pytest.approx(expected.predict(whole))
        assert model.score(table) == pytest.approx(expected.score(table))


def test_margins_say_that_an_offset_is_held_fixed():
    model = steepest.fit(TABLE, formula="y ~ x + z", offset="z")
    assert "with the offset held fixed" in str(model.margins(TABLE))
    assert "held fixed" not in str(model.margins(TABLE, columns="x"))


def test_instruments_with_three_classes_get_advice_that_works():
    with pytest.raises(InputError, match="one class against the rest"):
        steepest.fit(TABLE, formula="kind ~ x | near ~ z")
    model = steepest.fit(TABLE, formula="I(kind == 'a') ~ x | near ~ z", loss="squared")
    peer = steepest.fit(TABLE.assign(y=1.0 * (TABLE["kind"] == "a")), formula="y ~ x | near ~ z")
    assert model.coefficients == pytest.approx(peer.coefficients)
