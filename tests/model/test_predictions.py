"""Predictions, scores, and the files that they are written to."""

import errno
import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from made_up_tables import design_matrix, in_small_pieces, shops, terms

import steepest
from steepest import InputError

SHOPS = shops()


@pytest.fixture(scope="module")
def model():
    return steepest.fit(SHOPS)


def test_columns_are_matched_by_name(model):
    expected = design_matrix(SHOPS.drop(columns="sales")) @ pd.Series(terms(model))
    other = SHOPS.drop(columns="sales").iloc[:, ::-1].rename(columns=str.title).assign(extra="?")
    assert model.predict(other) == pytest.approx(expected.to_numpy())


def test_a_long_table_predicts_the_bits_of_a_short_one(model):
    assert (model.predict(pd.concat([SHOPS] * 800)).reshape(800, -1) == model.predict(SHOPS)).all()


def test_a_row_predicts_the_same_bits_alone_or_in_any_company(model):
    whole = model.predict(SHOPS)
    assert [model.predict(SHOPS[at : at + 1])[0] for at in range(8)] == whole[:8].tolist()
    bath = SHOPS.town == "Bath"
    with in_small_pieces():
        assert (model.predict(SHOPS[bath]) == whole[bath]).all()


def test_gaps_count_as_the_mean_and_new_levels_as_the_average(model):
    row = SHOPS[:1].assign(change=np.nan, town="Oslo")
    with pytest.warns(UserWarning) as caught:
        (found,) = model.predict(row)
    everywhere = row.loc[[0] * len(SHOPS)].assign(change=SHOPS.change.mean(), town=SHOPS.town.to_numpy())
    assert found == pytest.approx(model.predict(everywhere).mean())
    assert [str(note.message).split(": ")[1] for note in caught] == ["'change' 1.", "'town' 1 ('Oslo')."]
    for cells, message in (
        ({"change": np.nan}, "'change': the value is missing"),
        ({"town": "Oslo"}, "'Oslo'"),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(SHOPS.assign(**cells), missing="error")


def test_the_fits_own_markers_and_date_order_hold_for_new_rows():
    frame = {
        "day": ["25/01/1970", "02/01/1970", "03/02/1970", "04/01/1970"],
        "x": [1, 5, 3, 1],
        "y": [24, 1, 33, 3],
    }
    model = steepest.fit(frame, na="-200")
    with pytest.warns(UserWarning) as caught:
        assert model.predict({"day": ["01/02/1970"], "x": [-200]}) == pytest.approx([31])
    assert len(caught) == 2


def test_scores_cover_every_row_with_a_target(model):
    frame = SHOPS.assign(change=SHOPS.change.mask(SHOPS.index < 9), sales=SHOPS.sales.mask(SHOPS.index == 20))
    with pytest.warns(UserWarning):
        errors = (frame.sales - model.predict(frame)).dropna()
    found = model.evaluate(frame)
    assert (found.rows_used, found.rows_dropped) == (299, 1)
    assert found.scores["mae"] == pytest.approx(errors.abs().mean())
    assert model.score(SHOPS) == pytest.approx(model.r2)


@pytest.mark.filterwarnings("ignore:There is no header")
def test_a_file_without_a_header_is_read_by_position(model, tmp_path):
    for frame in (SHOPS, SHOPS.drop(columns="sales")):
        frame.to_csv(path := tmp_path / "bare.csv", index=False, header=False)
        assert (model.predict(path) == model.predict(SHOPS)).all()
    SHOPS.iloc[:, :3].to_csv(path, index=False, header=False)
    with pytest.raises(InputError, match="no header row and 3 columns"):
        model.predict(path)


def test_an_empty_line_in_a_single_column_is_a_row(tmp_path):
    model = steepest.fit({"x": [0, 1, 5], "y": [0, 2, 10]})
    (path := tmp_path / "x.csv").write_text("x\n1\n\n4\n\n")
    with pytest.warns(UserWarning):
        assert model.predict(path) == pytest.approx([2, 4, 8])


@pytest.mark.filterwarnings("ignore:Missing numbers", "ignore:Left out")
def test_a_row_of_empty_cells_keeps_its_place(tmp_path):
    model = steepest.fit({"a": [0, 1, 5], "b": [1, 0, 2], "y": [1, 1, 7]})
    (path := tmp_path / "x.csv").write_text("a,b\n1,1\n,\n\n4,4\n,\n,\n")
    assert model.predict(path) == pytest.approx([2, 3, 8, 3, 3])
    pd.read_csv(path).to_excel(book := tmp_path / "x.xlsx", index=False)
    assert model.predict(book) == pytest.approx([2, 3, 8])


def test_what_the_model_needs_is_named(model):
    with pytest.raises(InputError, match="no column 'visits'"):
        model.predict(SHOPS.drop(columns="visits"))
    with pytest.raises(InputError, match="row 1, column 'opened': '45000' is not a date"):
        model.predict(SHOPS.assign(opened=45000))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet"])
@pytest.mark.parametrize("rows", [300, 0])
def test_predictions_stream_to_a_file_with_kept_columns(model, tmp_path, name, rows):
    frame = SHOPS.assign(zip=[f"{at:05}" for at in range(300)])[:rows]
    frame.to_csv(path := tmp_path / "in.csv", index=False)
    with in_small_pieces():
        model.write_predictions(path, out := tmp_path / name, keep="zip,change")
    text = {"schema_overrides": {"zip": pl.String}, "separator": "\t" if "tsv" in name else ","}
    written = pl.read_parquet(out) if "parquet" in name else pl.read_csv(out, **text)
    assert written.columns == ["zip", "change", "prediction"]
    assert written["zip"].to_list() == frame.zip.tolist()
    assert written["prediction"].to_list() == model.predict(frame).tolist()


def test_kept_text_is_never_a_spreadsheet_formula(model, tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+cmd|x", "-1.5e3", "a=b"]
    notes = model.write_predictions(SHOPS[:5].assign(**{"=x": cells}), out := tmp_path / "out.csv", keep="=x")
    assert pl.read_csv(out)["'=x"].to_list() == ["'=1+1", "'@SUM(A1)", "'-2+cmd|x", "-1.5e3", "a=b"]
    assert "4 of the cells" in notes[0]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(
    "failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left"), InputError()]
)
def test_a_failure_half_way_leaves_the_old_output_whole(model, tmp_path, name, failure):
    def progress(label, share):
        if label == "Predicting" and share > 0.5:
            raise failure

    (out := tmp_path / name).write_text("old")
    with in_small_pieces(), pytest.raises(type(failure)):
        model.write_predictions(SHOPS, out, progress=progress)
    assert (out.read_text(), os.listdir(tmp_path)) == ("old", [name])


def test_an_output_never_overwrites_an_input(model, tmp_path):
    SHOPS.to_csv(path := tmp_path / "in.csv", index=False)
    before = path.read_bytes()
    (link := tmp_path / "link.csv").symlink_to(path)
    for write in (
        lambda: model.write_predictions(tmp_path / "in*", link),
        lambda: steepest.fit(path, out=path),
        lambda: steepest.fit(path).save(link),
    ):
        with pytest.raises(InputError, match="is an input"):
            write()
    assert path.read_bytes() == before
