"""What a source declares is believed: types, nulls, the index, partitions and the order of levels."""

import datetime
import os

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from made_up_tables import in_small_pieces, least_squares, shops, terms

import steepest
from steepest import InputError
from steepest.readers import sources
from steepest.readers.reading import Reading

SHOPS = shops(60)
DOSES = ["placebo", "low", "high"]
TRIAL = pd.DataFrame({"dose": pd.Categorical(["high", "placebo", "low"] * 20, DOSES), "y": [7.0, 1, 3] * 20})


def saved(write):
    return lambda path: write(path) or path


ORDERED = {
    "pandas": lambda _: TRIAL,
    "polars": lambda _: pl.from_pandas(TRIAL).cast({"dose": pl.Enum(DOSES)}),
    "lazy": lambda _: pl.from_pandas(TRIAL).cast({"dose": pl.Enum(DOSES)}).lazy(),
    "arrow": lambda _: pa.table(TRIAL),
    "parquet from pandas": saved(TRIAL.to_parquet),
    "parquet from polars": saved(pl.from_pandas(TRIAL).cast({"dose": pl.Enum(DOSES)}).write_parquet),
    "feather": saved(TRIAL.to_feather),
    "stata": saved(lambda path: TRIAL.to_stata(path, write_index=False)),
    "spss": saved(
        lambda path: pyreadstat.write_sav(
            TRIAL.assign(dose=TRIAL.dose.cat.codes),
            path,
            variable_value_labels={"dose": dict(enumerate(DOSES))},
        )
    ),
}


@pytest.mark.parametrize("kind", ORDERED)
@pytest.mark.parametrize("cells", [10**6, 20])
def test_a_declared_order_gives_the_baseline(kind, cells, tmp_path):
    with in_small_pieces(cells):
        model = steepest.fit(ORDERED[kind](tmp_path / "trial"))
    assert list(model.coefficients) == ["dose[low]", "dose[high]"]
    assert list(terms(model).values()) == pytest.approx([1, 2, 6])


def test_levels_that_are_all_numbers_sort_as_numbers():
    model = steepest.fit({"k": [100, 2, 10, None] * 3, "y": range(12)}, formula="y ~ C(k)")
    assert [name.partition("[")[2] for name in model.coefficients] == ["10]", "100]", "NA]"]


def test_numbers_that_pandas_saved_as_categories_are_categories(tmp_path):
    TRIAL.assign(dose=pd.Categorical([10, 0, 2] * 20)).to_parquet(path := tmp_path / "trial")
    assert steepest.fit(path).coefficients == pytest.approx({"dose[2]": 2, "dose[10]": 6})


def test_values_of_which_only_some_have_labels_stay_numbers(tmp_path):
    ages = pd.DataFrame({"age": [20.0, 30, 40, 99], "y": [1.0, 2, 3, 0]})
    pyreadstat.write_sav(ages, path := tmp_path / "ages", variable_value_labels={"age": {99: "refused"}})
    assert any("'age'" in note and "--na" in note for note in steepest.fit(path).notes)
    assert steepest.fit(path, na=99).coefficients == pytest.approx({"age": 0.1})


def test_the_text_na_is_not_a_blank(tmp_path):
    frame = pd.DataFrame({"region": ["EU", "EU", "NA", "NA", None, None], "y": [1, 3, 4, 6, 8, 10]})
    frame.to_csv(path := tmp_path / "regions.csv", index=False)
    for source in (frame, path):
        model = steepest.fit(source)
        assert model.coefficients == pytest.approx({"region[NA]": 3, "region[(blank)]": 7})
        assert model.predict(source) == pytest.approx([2, 2, 5, 5, 9, 9])
        assert any("--na=NA" in note for note in model.notes)
        assert steepest.fit(source, na="NA").coefficients == pytest.approx({"region[NA]": 5})
    assert steepest.fit(frame[:4], "region", loss="logistic", alpha=1).classes == ("EU", "NA")


def test_one_way_to_write_missing_stands_for_all():
    model = steepest.fit({"g": ["a", "a", "?", "?"], "y": [1, 3, 6, 8]})
    assert model.predict({"g": [None, "NA", "?", "a"]}) == pytest.approx([7, 7, 7, 2])


@pytest.mark.parametrize("index", [None, "shop"])
@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
def test_a_stored_index_is_no_column(tmp_path, index, write):
    frame = SHOPS.sort_values("visits").rename_axis(index)
    getattr(frame, write)(path := tmp_path / "shops")
    assert terms(steepest.fit(path)) == terms(steepest.fit(pa.table(frame))) == least_squares(SHOPS)


def test_a_folder_above_the_data_changes_nothing(tmp_path):
    (folder := tmp_path / "visits=7" / "run=2" / "data").mkdir(parents=True)
    SHOPS[:30].to_parquet(folder / "0.parquet")
    SHOPS[30:].to_csv(folder / "1.csv", index=False)
    (folder / "desktop.ini").write_text("[.ShellClassInfo]\n", encoding="utf-16")
    (folder / "2.csv").touch()
    assert terms(steepest.fit(folder)) == least_squares(SHOPS)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("keys", [["01", "02", "AB"], [1, 2, 10]])
def test_partitions_are_typed_over_all_parts_however_they_are_named(tmp_path, suffix, keys):
    frame, paths = SHOPS.assign(k=np.repeat(keys, 20)), []
    for key, rows in frame.groupby("k"):
        (folder := tmp_path / f"k={key}").mkdir()
        paths.append(folder / f"part.{suffix}")
        getattr(rows.drop(columns="k"), f"to_{suffix}")(paths[-1], index=False)
    for source in (tmp_path, paths, f"{tmp_path}/*/*"):
        assert terms(model := steepest.fit(source, "sales")) == least_squares(frame)
    assert model.predict(paths[1]) == pytest.approx(model.predict(frame[20:40]))


def test_int96_reaches_the_year_9999(tmp_path):
    days = [datetime.datetime(1970, 1, 2), datetime.datetime(1970, 1, 5), datetime.datetime(9999, 12, 31)]
    table = pa.table({"until": days, "y": [1, 4, 2_932_896]})
    pq.write_table(table, path := tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert steepest.fit(path).coefficients == pytest.approx({"until": 1})


def test_zones_periods_and_intervals(tmp_path, capfd):
    zone = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    plain = SHOPS.assign(month=SHOPS.opened[::-1].dt.to_period("M").dt.to_timestamp().to_numpy())
    frame = plain.assign(
        opened=plain.opened.dt.tz_localize("UTC").dt.tz_convert(zone),
        month=plain.month.dt.to_period("M"),
        span=pd.interval_range(0, 60),
        items=[[1]] * 60,
    )
    frame.to_parquet(tmp_path / "a")
    frame.to_feather(tmp_path / "b")
    for source in (frame, pa.table(frame), tmp_path / "a", tmp_path / "b"):
        assert terms(steepest.fit(source, "sales", drop="span,items")) == least_squares(plain)
    assert not capfd.readouterr().err


def test_a_sheets_times_merged_labels_and_visibility(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [2, 1], [3, 7]):
        book.active.append(row)
    book.active.sheet_state = "hidden"
    sheet, random = book.create_sheet("Data"), np.random.default_rng(0)
    frame = pd.DataFrame({"team": np.repeat(["a", "b"], 5), "took": random.integers(1, 200, 10) / 4})
    frame = frame.assign(began=random.integers(0, 24, 10) + 0.5, y=random.normal(size=10))
    sheet.append(list(frame))
    for team, took, began, y in frame.itertuples(index=False):
        sheet.append([team, datetime.timedelta(hours=took), datetime.time(int(began), 30), y])
    sheet.merge_cells("A2:A6")
    sheet.merge_cells("A7:A11")
    book.active = 1
    book.save(path := tmp_path / "book.xlsx")
    assert terms(steepest.fit(path)) == least_squares(frame, "y")


@pytest.mark.parametrize("held", [0, 1 << 26])
def test_a_database_query_and_a_stream_that_runs_once(monkeypatch, held):
    monkeypatch.setattr(sources, "_HELD_BYTES", held)
    with duckdb.connect() as database:
        database.register("shops", SHOPS)
        query = database.sql("select interval 1 day as span, * from shops")
        assert terms(steepest.fit(query, drop="span")) == least_squares(SHOPS)
    table = pa.table(SHOPS)
    stream = pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(7)))
    assert terms(steepest.fit(stream)) == least_squares(SHOPS)


def test_json_lines_may_bring_a_key_or_a_type_late(tmp_path):
    lines = [f'{{"x": {at}, "y": {at}}}\n' for at in range(300)] + ['{"y": 9.5, "x": 0.5, "g": "a"}\n']
    (path := tmp_path / "rows").write_text("".join(lines))
    with in_small_pieces():
        assert steepest.fit(path, "y").coefficients == pytest.approx({"x": 1, "g[NA]": -9})


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ipc", "write_ndjson"])
def test_a_file_that_is_cut_short_during_the_fit(tmp_path, write):
    getattr(pl.from_pandas(shops(3000)), write)(path := tmp_path / "shops")
    calls = []

    def cut(label, share):
        if len(calls) == 3:
            os.truncate(path, path.stat().st_size // 20)
        calls.append(share)

    with in_small_pieces(), pytest.raises(InputError, match="shops changed while it was being read"):
        steepest.fit(path, progress=cut)


def test_no_file_stays_open_after_a_fault(tmp_path):
    """Windows could not remove the copy of piped input."""
    import psutil

    from steepest.readers.formats.part import Want
    from steepest.readers.scan import scan

    shops(3000).to_csv(path := tmp_path / "shops.csv")
    with in_small_pieces(), sources.open_table(path, Reading()) as table:
        next(unfinished := scan(table, Want(["town"]), len, ""))
        assert str(path) in [file.path for file in psutil.Process().open_files()]
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    unfinished.close()


def test_another_binary_file_is_told_what_it_is_not(tmp_path):
    SHOPS.to_pickle(path := tmp_path / "shops")
    with pytest.raises(InputError, match="not a Parquet, Arrow, Excel, Stata, SPSS or SAS file"):
        steepest.fit(path)
