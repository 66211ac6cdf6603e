"""Tables on a cluster, against the same tables on one machine."""

import gzip
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces, least_squares, shops, terms
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest import InputError
from steepest.cluster.files import deal
from steepest.readers.formats.part import Want
from steepest.readers.reading import Reading
from steepest.readers.sources import open_table


@pytest.fixture(autouse=True)
def small_pieces():
    """A text file takes its chunks' size along to the workers, so even a short one is shared."""
    with in_small_pieces(memory=1 << 26):
        yield


def in_parts(frame, folder, suffix="parquet", count=4):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        getattr(frame.iloc[rows], f"to_{suffix}")(folder / f"part-{number}.{suffix}", index=False)
    return folder


def assert_same(client, data, *arguments, rel=1e-8, **options):
    here, there = (steepest.fit(data, *arguments, **options, cluster=own) for own in (None, client))
    assert list(there.coefficients) == list(here.coefficients)
    assert terms(there) == pytest.approx(terms(here), rel=rel)
    assert_allclose(there.summary().std_errors, here.summary().std_errors, rtol=max(rel, 1e-7))
    assert (there.rows_used, there.rows_dropped, there.notes) == (
        here.rows_used,
        here.rows_dropped,
        here.notes,
    )
    assert there.scores == pytest.approx(here.scores, rel=rel)
    return here, there


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("count", [1, 3])
def test_categories_agree_though_each_share_has_its_own(client, tmp_path, suffix, count):
    frame = shops().sort_values("town", ascending=False)
    model = steepest.fit(in_parts(frame, tmp_path, suffix, count), "sales", cluster=client)
    assert terms(model) == least_squares(frame)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Quoted line breaks, an empty row, and gaps, in each kind of file that can be cut."""
    folder, text = (
        tmp_path_factory.mktemp("awkward"),
        [f'{n},"a\n{n}"\n' + "\n" * (n == 70) for n in range(400)],
    )
    (folder / "0.csv").write_text("n,text\n" + "".join(text))
    (folder / "1.csv.gz").write_bytes(gzip.compress((folder / "0.csv").read_bytes()))
    frame = pl.read_csv(folder / "0.csv").drop_nulls()
    frame.write_parquet(folder / "2.parquet", row_group_size=30)
    frame.write_ipc(folder / "3.arrow")
    frame.head(0).write_parquet(folder / "4.parquet")
    return folder


@given(count=st.integers(1, 40))
def test_shares_hold_every_row_once_and_in_order(awkward, count):
    with open_table(awkward, Reading()) as table:
        shares = deal(table.parts, count)
        frames = [piece.read().frame for own in shares for part in own for piece in part.pieces(Want(["n"]))]
    assert len(shares) <= count
    assert [int(n) for frame in frames for n in frame["n"]] == list(range(400)) * 4


@pytest.mark.parametrize(
    "options",
    [
        {"missing": "drop", "weights": "visits", "errors": "hc3"},
        {"missing": "fill", "errors": "cluster:batch", "drop": "visits"},
        {"errors": "cluster:batch,visits"},
        {"errors": "hac:visits,3"},
        {"formula": "sales ~ late | visits ~ town + change", "errors": "cluster:batch"},
        {"alpha": "cv", "l1_ratio": 1, "test_size": 0.2, "seed": 3},
        {"formula": "log(visits) ~ scale(change) * town + late"},
        {"formula": "sales ~ ns(change, df=4) + I(late & visits > 3) + offset(log(visits))"},
        {"formula": "log(visits / (1 + abs(sales))) ~ 1"},
    ],
    ids=["weights", "fill", "two-way", "hac", "instruments", "cv", "formula", "spline", "mean"],
)
def test_options_give_the_same_model(client, tmp_path, options):
    frame = shops().sort_values("town").assign(batch=np.arange(300) % 30, code=[f"k{n}" for n in range(300)])
    frame.loc[frame.index[::17], "change"] = np.nan
    target = None if "formula" in options else "sales"
    here, there = assert_same(client, in_parts(frame, tmp_path, "csv", 3), target, **options)
    assert there.test_scores == pytest.approx(here.test_scores)


@pytest.mark.parametrize(
    "options", [{"errors": "cluster:week"}, {"errors": "hac:week"}], ids=["summed", "alone"]
)
def test_a_fit_for_each_group(client, tmp_path, options):
    frame = shops().assign(batch=np.arange(300) % 4, week=np.arange(300) // 6).sort_values("town")
    options = options | {"formula": "sales ~ visits + town", "by": "batch", "weights": "visits2"}
    frame["visits2"] = 1 + frame.week % 3
    here, folder = steepest.fit(frame, **options), in_parts(frame, tmp_path)
    for data in (folder, dd.from_pandas(frame.reset_index(drop=True), 3)):
        there = steepest.fit(data, **options, cluster=client)
        pd.testing.assert_frame_equal(there.to_frame(), here.to_frame(), rtol=1e-7)
        assert_allclose(there.predict(data, cluster=client), here.predict(frame))
        assert there.score(data, cluster=client) == pytest.approx(here.score(frame))


def test_classes_are_agreed_though_each_share_has_one(client, tmp_path):
    frame = shops().assign(good=lambda own: np.where(own.sales > own.sales.median(), "yes", "no"))
    folder = in_parts(frame.sort_values("good", ascending=False).drop(columns="sales"), tmp_path)
    here, _ = assert_same(client, folder, "good", loss="logistic", errors="hc1", rel=1e-6)
    stochastic = steepest.fit(folder, "good", loss="logistic", solver="minibatch", cluster=client)
    assert stochastic.scores["log_loss"] <= here.scores["log_loss"] * (1 + 1e-6)
    with pytest.raises(InputError, match="numbers or two classes"):
        steepest.fit(in_parts(frame.sort_values("town"), tmp_path), "town", loss="squared", cluster=client)


def test_sparse_text_whose_shares_have_other_columns(client, tmp_path):
    random = np.random.default_rng(0)
    lines = [
        f"{random.normal()} {n % 3 + 1}:{random.normal()} {9 - n // 50}:{random.normal()}" for n in range(200)
    ]
    for number in range(2):
        (tmp_path / f"{number}.svm").write_text("\n".join(lines[100 * number : 100 * number + 100]))
    assert_same(client, tmp_path)


def test_a_spelling_that_only_the_last_share_settles(client, tmp_path):
    days = [f"{n % 12 + 1:02}/{n % 7 + 1:02}/2024" for n in range(299)] + ["25/12/2024"]
    assert_same(client, in_parts(shops().assign(opened=days), tmp_path, "csv"), "sales")


def test_a_row_of_totals_is_noticed_though_no_worker_sees_all_that_it_sums(client, tmp_path):
    frame = shops()[["visits", "sales"]]
    frame.loc[len(frame)] = frame.sum()
    with pytest.raises(InputError, match="row 301: its numbers are the sums"):
        steepest.fit(in_parts(frame, tmp_path, count=1), "sales", cluster=client)


def test_a_declared_order_holds(client, tmp_path):
    frame = shops().astype({"town": pd.CategoricalDtype(["Évry", "Cork, south", "Bath"])}).sort_values("town")
    for source in (in_parts(frame, tmp_path), dd.from_pandas(frame, npartitions=3)):
        assert steepest.fit(source, "sales", cluster=client).baselines["town"] == "Évry"


def test_partitions_and_a_labelled_total(client, tmp_path):
    for town, rows in shops().groupby("town"):
        (folder := tmp_path / f"town={town}").mkdir()
        total = f"Total,{rows.change.sum()},{rows.visits.sum()},,\n"
        (folder / "0.csv").write_text(rows.drop(columns="town").to_csv(index=False) + total)
    assert terms(assert_same(client, tmp_path, "sales")[1]) == least_squares(shops())


@pytest.mark.parametrize("joined", [False, True])
def test_a_dask_frame_with_empty_partitions_and_unknown_lengths(client, request, joined):
    if not joined:
        request.getfixturevalue("unjoined")
    frame = shops().assign(row=np.arange(300)).sort_values("town")
    far = dd.from_pandas(frame.reset_index(drop=True), npartitions=12)
    frame, far = (own[(own.town != "Bath") & (own.row % 5 > 0)].drop(columns="row") for own in (frame, far))
    here, there = (steepest.fit(own, "sales", errors="hc1", test_size=0.2) for own in (frame, far))
    assert terms(there) == pytest.approx(terms(here), rel=1e-8)
    assert there.test_scores == pytest.approx(here.test_scores)
    assert_allclose(there.summary().std_errors, here.summary().std_errors, rtol=1e-7)
    assert_array_equal(here.predict(far), here.predict(frame))
    with pytest.raises(InputError, match="no rows"):
        steepest.fit(far[far.visits < 0], "sales")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_predictions_are_those_of_one_machine(client, tmp_path, suffix):
    model, frame = steepest.fit(shops(), "sales"), shops(seed=1)
    frame.loc[::40, "town"] = "=Derry"
    folder, options = in_parts(frame, tmp_path / "new", "csv", 3), {"keep": "town", "interval": 0.9}
    here, there = tmp_path / f"here.{suffix}", tmp_path / f"there.{suffix}"
    notes = model.write_predictions(folder, here, **options)
    assert model.write_predictions(folder, there, **options, cluster=client) == notes
    read = getattr(pd, f"read_{suffix}".replace("xlsx", "excel"))
    pd.testing.assert_frame_equal(read(there), read(here))
    assert {path.name for path in tmp_path.iterdir()} == {"new", here.name, there.name}
    found, expected = model.evaluate(folder, cluster=client), model.evaluate(folder)
    assert (found.scores, found.notes) == (pytest.approx(expected.scores), expected.notes)


def test_a_report_is_that_of_one_machine_and_brings_no_rows_here(client, tmp_path):
    folder, here, there = (
        in_parts(shops(), tmp_path / "parts"),
        tmp_path / "here.html",
        tmp_path / "there.html",
    )
    steepest.fit(folder, "sales", report=here)
    labels = set()
    steepest.fit(folder, "sales", report=there, cluster=client, progress=lambda label, _: labels.add(label))
    assert labels == {"Reading", "Reading on the workers"}  # The first is for the columns' kinds.
    pages = [re.sub(r"base64,[^\"]+", "", path.read_text()) for path in (here, there)]
    assert pages[0] == pages[1]


def test_a_folder_gets_a_part_from_each_worker(client, tmp_path):
    model = steepest.fit(shops(), "sales")
    model.write_predictions(in_parts(shops(), tmp_path / "new"), f"{tmp_path}/out/", cluster=client)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "part-00000.parquet",
        "part-00001.parquet",
    ]
    assert_array_equal(pd.read_parquet(tmp_path / "out").prediction, model.predict(shops()))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_bad_cell_deep_in_a_shared_file_is_named_as_on_one_machine(client, tmp_path, suffix):
    frame, model = shops(), steepest.fit(shops(), "sales")
    frame.loc[250, "change"] = np.inf
    folder, messages = in_parts(frame, tmp_path / "new", suffix, 1), []
    for cluster in (None, client):
        with pytest.raises(InputError, match=r"row 25[12], column 'change'") as fault:
            steepest.fit(folder, "sales", cluster=cluster)
        messages.append(str(fault.value))
    assert messages[0] == messages[1]
    with pytest.raises(InputError, match=r"row 25[12], column 'change'"):
        model.write_predictions(folder, tmp_path / "out.csv", cluster=client)
    assert not (tmp_path / "out.csv").exists()
