"""A fit for each group, against the same fit of that group's rows alone."""

import json
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces
from numpy.testing import assert_allclose

import steepest
from steepest.cli.commands import main
from steepest.model import grouping
from steepest.readers import regrouping

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = {
    "s": list("AAAAABBBBBC"),
    "g": list("ppqqqqqrrrp"),
    "x": [1, 2, 3, 4, 6, 1, 3, 2, 5, 6, 1],
    "y": [1, 3, 6, 6, 9, 2, 5, 8, 12, 15, 4],
}


@pytest.fixture
def alone(monkeypatch):
    """Counts the groups that get a fit to themselves."""
    calls, fit = [], grouping.fit_table
    monkeypatch.setattr(grouping, "fit_table", lambda *arguments: calls.append(1) or fit(*arguments))
    return calls


def stores(seed=0, rows=360):
    """Store 0 lacks the baseline, 1 has one level, 2 a constant column, and 3 a large offset."""
    rng = np.random.default_rng(seed)
    store, kind = rng.permutation(rows) % 6, rng.choice(list("abc"), rows)
    kind = np.where(store == 1, "c", np.where((store == 0) & (kind == "a"), "b", kind))
    x, z = rng.normal(size=rows), np.where(store == 2, 0.1, rng.uniform(1, 2, rows))
    y = np.exp(0.1 * store * x + z / 2 + (kind == "b") / 3 + rng.normal(size=rows) / 3)
    columns = {"store": store, "kind": kind, "x": x + 1e5 * (store == 3), "z": z, "y": y}
    return pd.DataFrame(columns | {"w": rng.uniform(1, 3, rows), "week": rng.integers(20, size=rows)})


def assert_as_if_alone(groups, frame, new=None, **options):
    assert list(groups) == sorted(set(frame.store) - set(groups.skipped))
    table, new = groups.to_frame(), frame if new is None else new
    predicted = groups.predict(new)
    for label, model in groups.items():
        own = steepest.fit(frame[frame.store == label], **options)
        found, expected = model.summary(), own.summary()
        assert (found.terms, model.baselines, model.left_out) == (expected.terms, own.baselines, own.left_out)
        assert (found.heading, model.notes) == (expected.heading, own.notes)
        assert found.statistics == pytest.approx(expected.statistics, rel=1e-6)
        assert model.scores == pytest.approx(own.scores, rel=1e-6, abs=1e-9)
        rows = table[table.store == label].set_index("term")
        for frame_of in (rows, found.to_frame()):
            pd.testing.assert_frame_equal(
                frame_of[expected.to_frame().columns], expected.to_frame(), rtol=1e-6
            )
        mine = new[new.store == label]
        assert_allclose(predicted[new.store == label], own.predict(mine), rtol=1e-7)
        if own.inference.covariance and not own.absorbed:
            assert_allclose(groups.predict(mine, interval=0.9), own.predict(mine, interval=0.9), rtol=1e-6)


def test_each_group_has_its_own_levels_and_a_tiny_one_is_skipped(alone):
    groups = steepest.fit(SMALL, formula="y ~ x + g", by="s")
    found = [value for own in groups.values() for value in (own.coefficients["x"], own.std_errors["x"])]
    assert found == pytest.approx([1.161290, 0.316063, 1.625, 0.216506], abs=1e-6)
    assert groups["B"].baselines == {"g": "q"} and list(groups.skipped) == ["C"] and "C" not in groups
    assert any("'C'" in note and "fewer rows" in note for note in groups.notes) and not alone
    with pytest.warns(UserWarning, match="no model"):
        assert np.isnan(groups.predict(SMALL)).tolist() == [False] * 10 + [True]
    with pytest.raises(steepest.InputError, match=r"row 11.*no model for the group 'C'"):
        groups.predict(SMALL, missing="error")
    found = groups.evaluate(SMALL)
    assert (found.rows_used, found.rows_dropped) == (10, 1) == (groups.rows_used, groups.rows_dropped)


PLAIN = {"target": "y", "features": "kind,x,z"}


@pytest.mark.parametrize(
    ("options", "own_fits"),
    [
        (PLAIN, 0),
        (PLAIN | {"errors": "none", "offset": "week"}, 0),
        (PLAIN | {"weights": "w", "errors": "hc1"}, 0),
        (PLAIN | {"weights": "w", "errors": "hc3"}, 0),
        (PLAIN | {"weights": "w", "errors": "cluster:week"}, 0),
        ({"target": "y", "features": "w,z", "no_intercept": True, "errors": "hc1"}, 0),
        ({"formula": "y ~ 0 + kind + w"}, 0),
        ({"formula": "y ~ 1", "errors": "hc1"}, 0),
        ({"formula": "log(y) ~ kind + x + log(z)", "weights": "w"}, 0),
        ({"formula": "y ~ kind * w"}, 2),
        ({"formula": "y ~ w + I(2 * w) + z"}, 6),
        ({"formula": "y ~ poly(w, 2) + kind"}, 6),
        ({"formula": "y ~ x | week"}, 6),
        ({"formula": "y ~ kind | w ~ week + x"}, 6),
        (PLAIN | {"errors": "hac:week,2"}, 6),
        (PLAIN | {"loss": "gamma"}, 6),
        (PLAIN | {"alpha": 0.1}, 6),
    ],
    ids=str,
)
def test_each_group_is_as_if_alone(options, own_fits, alone, tmp_path):
    frame, new = stores(), stores(1, 90).assign(kind=list("abcd" * 23)[:90])
    new.loc[::7, "x"], new.loc[::5, "z"] = np.nan, 1.5
    steepest.fit(frame, by="store", **options, out=tmp_path / "groups.json")
    assert len(alone) == own_fits
    assert_as_if_alone(steepest.load(tmp_path / "groups.json"), frame, new, **options)


@pytest.mark.parametrize(
    "options", [{"errors": "hc1"}, {"errors": "cluster:week"}, {"loss": "huber"}], ids=str
)
@pytest.mark.parametrize("way", ["streamed", "compiled"])
def test_the_way_through_the_rows_changes_nothing(options, way, tmp_path, monkeypatch, eager_threads):
    frame, options = (
        stores(rows=900 if way == "streamed" else 9000),
        PLAIN | options | {"by": "store", "weights": "w"},
    )
    frame.to_csv(tmp_path / "stores.csv", index=False)
    expected = steepest.fit(frame, **options).to_frame()
    if way == "compiled":
        monkeypatch.setattr("steepest.data.group_sums.is_worth_compiling", lambda cells: True)
        monkeypatch.setattr("steepest.data.arrays._THREAD_CELLS", 2000)
    monkeypatch.setattr(regrouping, "RUN_BYTES", 20_000)
    with in_small_pieces() if way == "streamed" else nullcontext():
        found = steepest.fit(tmp_path / "stores.csv", **options).to_frame()
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3 if "loss" in options else 1e-8)


@given(st.integers(0, 10**6), st.sampled_from(["classical", "hc1", "hc3", "cluster:week"]))
def test_tiny_and_degenerate_groups(seed, errors):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        rng.integers([5, 3, 2, 4, 4], size=(22, 5)), columns=["store", "x", "z", "y", "week"]
    )
    frame, options = frame.assign(kind=rng.choice(list("aab"), 22)), PLAIN | {"errors": errors}
    groups = steepest.fit(frame, by="store", **options)
    for label, rows in frame.groupby("store"):
        assert (label in groups.skipped) == (len(rows) < 2 + rows.kind.nunique())
        if label in groups:
            found, expected = groups[label].summary(), steepest.fit(rows, **options).summary()
            assert_allclose(
                [found.estimates, found.std_errors], [expected.estimates, expected.std_errors], atol=1e-7
            )


@pytest.mark.parametrize("width", [1, 6, 7, 20])
def test_compiled_sums_of_any_width(width, monkeypatch):
    monkeypatch.setattr("steepest.data.group_sums.is_worth_compiling", lambda cells: True)
    monkeypatch.setattr("steepest.data.arrays._THREAD_CELLS", 200)
    values, store = np.random.default_rng(0).normal(5, size=(300, width + 1)), np.arange(300) % 3
    groups = steepest.fit(pd.DataFrame(values).add_prefix("x").assign(store=store), by="store")
    own = values[store == 1]
    expected = np.linalg.lstsq(np.c_[np.ones(100), own[:, :-1]], own[:, -1])[0]
    assert_allclose(groups[1].summary().estimates, expected, rtol=1e-9)
    assert groups._whole.stacked[:-1].all()


def test_frequencies_in_each_group():
    frame = stores().assign(n=np.arange(360) % 4 + 1)
    found = steepest.fit(frame, **PLAIN, by="store", frequency="n").to_frame()
    expected = steepest.fit(frame.loc[frame.index.repeat(frame.n)], **PLAIN, by="store").to_frame()
    pd.testing.assert_frame_equal(found.drop(columns="rows"), expected.drop(columns="rows"), rtol=1e-6)


def test_columns_are_read_as_in_the_whole_table(tmp_path):
    """Alone, the first group's dates could be in either order, and its sizes would be numbers."""
    lines = ["shop;day;size;y"] + [f"a;0{at % 9 + 1}/02/2020;{at % 2 + 1};{at % 5 + 1},5" for at in range(20)]
    lines += [f"b;{at + 9}/03/2020;{('1', '3+')[at % 2]};{at % 7 + 1},5" for at in range(20)]
    (tmp_path / "shops.csv").write_text("\n".join(lines))
    side_by_side, each = (
        steepest.fit(tmp_path / "shops.csv", by="shop", solver=own, tol=1e-14) for own in ("auto", "gd")
    )
    assert list(each["a"].coefficients) == ["day", "size[2]"]
    assert each["a"].coefficients == pytest.approx(side_by_side["a"].coefficients, rel=1e-4)


def test_a_group_that_cannot_be_fitted_is_named():
    frame = stores().assign(up=lambda own: np.where((own.w > 2) | (own.store == 4), "yes", "no"))
    groups = steepest.fit(frame, formula="up ~ week", by="store")
    assert list(groups.skipped) == [4] and "two classes" in groups.skipped[4]
    assert set(groups.classify(frame)) <= {"yes", "no", None} and 0.4 < groups.score(frame) < 0.8
    for options, message in [
        ({"by": "y", "target": "y"}, "both --target and --by"),
        ({"by": "stor"}, "mean 'store'"),
        ({"by": "store", "formula": "y ~ x + store"}, "given to --by"),
        ({"by": "w", "formula": "y ~ x"}, "No group can be fitted"),
    ]:
        with pytest.raises(steepest.InputError, match=message):
            steepest.fit(frame, **options)


def test_labels_of_any_type_and_several_columns():
    frame = stores().assign(day=lambda own: pd.Timestamp("2020-01-01") + pd.to_timedelta(own.store % 2, "D"))
    frame = frame.assign(store=frame.store + 10**17, rows=frame.w > 2)
    groups = steepest.fit(frame, formula="y ~ z", by="store,rows")
    assert len(groups) == 12 and groups[10**17 + 1, True] is groups[str(10**17 + 1), "true"]
    assert groups.to_frame("polars").columns[:3] == ["store", "rows (2)", "term"]
    by_day = steepest.fit(
        pl.from_pandas(frame).with_columns(pl.col("day").dt.date()), formula="y ~ z", by="day"
    )
    assert by_day[frame.day.min().date()] is by_day["2020-01-01"] and 7 not in by_day


def test_held_out_rows_are_scored_by_their_groups():
    frame = stores(rows=3000)
    groups, pooled = (
        steepest.fit(frame, formula="log(y) ~ x + z", test_size=0.3, by=by) for by in ("store", None)
    )
    assert groups.test_scores["r2"] > pooled.test_scores["r2"] + 0.2 and groups.rows_used == pooled.rows_used


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(SMALL).to_csv("small.csv", index=False)

    def run(*arguments):
        with warnings.catch_warnings():
            return CliRunner().invoke(main, arguments, catch_exceptions=False)

    shown = run("fit", "small.csv", "--by", "s", "--out", "m.json")
    assert "2 fitted, 1 skipped" in shown.stdout and "1.16129" in shown.stdout and "'C'" in shown.stderr
    assert run("show", "m.json").output == shown.output
    terms = json.loads(run("show", "m.json", "--json").stdout)["terms"]
    assert [own["term"] for own in terms if own["s"] == "B"] == ["(intercept)", "g[r]", "x"]
    lines = run("predict", "m.json", "small.csv", "--keep", "s", "--interval", "0.9").stdout.splitlines()
    assert lines[0] == "s,prediction,lower,upper,mean_lower,mean_upper" and lines[-1] == "C,,,,,"
    assert run("score", "m.json", "small.csv").stdout.startswith("10 rows: R² 0.9")
    assert run("export", "m.json", "--to", "csv").stdout.startswith("s,term,estimate,std_error")
    assert "one fit" in run("export", "m.json", "--to", "sql").stderr
    assert "--by" in run("fit", "small.csv", "--by", "s", "--report", "r.html").stderr
