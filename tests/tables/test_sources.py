"""Every container and format gives the same model."""

import gzip
import os
import sys
import threading
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from made_up_tables import in_small_pieces, least_squares, shops, terms

import steepest
from steepest import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SHOPS = shops()
CSV = SHOPS.to_csv(index=False).encode()
POLARS = pl.from_pandas(SHOPS)


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._shops.csv", b"\0\5")
        archive.writestr("shops.csv", CSV)


def aligned(path):
    quoted = SHOPS.assign(town='"' + SHOPS.town + '"')
    path.write_text(quoted.to_string(index=False), encoding="utf-8")


WRITERS = {
    "csv": lambda path: path.write_bytes(CSV),
    "tsv": lambda path: SHOPS.to_csv(path, sep="\t", index=False),
    "gzip": lambda path: path.write_bytes(gzip.compress(CSV)),
    "zstd": lambda path: path.write_bytes(zstd.compress(CSV)),
    "zip": zipped,
    "aligned": aligned,
    "parquet": lambda path: POLARS.write_parquet(path, row_group_size=40),
    "parquet in one group": lambda path: pq.write_table(pa.Table.from_pandas(SHOPS), path),
    "arrow": POLARS.write_ipc,
    "arrow stream": POLARS.write_ipc_stream,
    "json lines": lambda path: POLARS.write_ndjson(path),
    "spss": lambda path: pyreadstat.write_sav(SHOPS.astype({"late": str}), path),
    "stata": lambda path: SHOPS.astype({"late": str}).to_stata(path, write_index=False, version=118),
    "sas": lambda path: pyreadstat.write_xport(SHOPS.astype({"late": str}), path),
    "excel": lambda path: SHOPS.to_excel(
        path.open("wb"), index=False, engine="openpyxl", startrow=2, startcol=1
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_formats_are_told_by_their_content(kind, tmp_path):
    path = tmp_path / "shops [1].dat"
    WRITERS[kind](path)
    assert terms(steepest.fit(path)) == least_squares(SHOPS)
    with in_small_pieces():
        assert terms(steepest.fit(path)) == least_squares(SHOPS)


@pytest.mark.parametrize(
    "frame",
    [
        SHOPS,
        SHOPS.convert_dtypes(),
        SHOPS.astype(object),
        SHOPS.astype(str),
        SHOPS.astype({"town": "category"}).set_index(SHOPS.index[::-1]),
        SHOPS.astype({"town": pd.CategoricalDtype(["Unused", "Bath ", *sorted(SHOPS.town.unique())])}),
        POLARS,
        POLARS.lazy(),
        POLARS.cast({"town": pl.Categorical, "opened": pl.Date, "change": pl.Decimal(12, 2)}),
        POLARS.to_arrow(),
        POLARS.to_dict(as_series=False),
        [SHOPS[:100], POLARS[100:].select(reversed(POLARS.columns))],
    ],
)
def test_frames(frame):
    assert terms(steepest.fit(frame)) == least_squares(SHOPS)
    with in_small_pieces():
        assert terms(steepest.fit(frame)) == least_squares(SHOPS)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_column_of_nan_is_empty_and_one_that_begins_with_it_is_not(frame):
    numbers = {"x": [np.nan, 1, 2, 3], "y": [9.0, 3, 5, 7], "none": [np.nan] * 4}
    assert terms(steepest.fit(frame(numbers))) == pytest.approx({"(intercept)": 1, "x": 2})


def test_a_frame_is_not_modified():
    frame = pd.DataFrame({"x": [1.0, None, 3, 4], "y": [1.0, 2, 2, 5]})
    before = frame.copy()
    model = steepest.fit(frame, missing="fill")
    with pytest.warns(UserWarning, match="training mean"):
        model.predict(frame)
    steepest.fit(frame, missing="fill", na=3)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CSV], daemon=True).start()
    assert terms(steepest.fit(pipe)) == least_squares(SHOPS)


def test_parts_are_matched_by_name_whatever_their_order_case_and_type(tmp_path):
    SHOPS[:100].to_csv(tmp_path / "part-1.csv", index=False)
    SHOPS[100:200].iloc[:, ::-1].rename(columns=str.upper).to_csv(
        tmp_path / "part-2.csv", index=False, sep=";"
    )
    SHOPS[:0].to_csv(tmp_path / "part-3.csv", index=False)
    SHOPS[200:].astype({"visits": str}).to_parquet(tmp_path / "part-10.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    model = steepest.fit(tmp_path)
    assert terms(model) == least_squares(SHOPS)
    assert (model.predict(str(tmp_path / "part-*")) == model.predict(SHOPS)).all()


def test_parts_with_one_header_are_read_alike_and_blamed_apart(tmp_path):
    for at, end in enumerate(("\n", "\n", "\r")):
        SHOPS[100 * at : 100 * at + 100].to_csv(tmp_path / f"{at}.csv", index=False, lineterminator=end)
    assert terms(steepest.fit(tmp_path)) == least_squares(SHOPS)
    (tmp_path / "3.csv").write_bytes(CSV + b"Bath,2024-01-05,1,500,5,true,1\n")
    with pytest.raises(InputError, match=r"3\.csv, row 302: it has 7 cells"):
        steepest.fit(tmp_path)


@pytest.mark.parametrize("rows", [40, 2500])
def test_a_wide_frame(rows):
    X = np.random.default_rng(0).normal(size=(rows, 1100))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X.sum(axis=1))
    with in_small_pieces(10**5, memory=2**20):
        assert steepest.fit(frame).predict(frame) == pytest.approx(frame.y.to_numpy(), abs=1e-8)


def test_a_part_that_does_not_match_is_refused_by_name(tmp_path):
    SHOPS.to_parquet(tmp_path / "a.parquet")
    SHOPS.drop(columns="visits").to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"b\.parquet has no column 'visits'"):
        steepest.fit(tmp_path)
    SHOPS.assign(visits=SHOPS.opened).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"b\.parquet, row 1, column 'visits'"):
        steepest.fit(tmp_path)


@pytest.mark.parametrize("cells", [10**6, 50])
def test_partition_folders_are_columns(tmp_path, cells):
    SHOPS.to_parquet(tmp_path, partition_cols=["town"], index=False)
    with in_small_pieces(cells):
        assert terms(steepest.fit(tmp_path, "sales")) == least_squares(SHOPS)


def test_excel_keeps_every_digit_and_finds_the_sheet(tmp_path):
    frame = SHOPS.assign(change=SHOPS.change * 1.234567e-14)
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Data", index=False)
        SHOPS[:50].to_excel(book, sheet_name="Few", index=False)
    assert terms(steepest.fit(path)) == least_squares(frame)
    assert steepest.fit(path, sheet="Few").rows_used == 50
    with pytest.raises(InputError, match="'About', 'Data', 'Few'"):
        steepest.fit(path, sheet="Other")


@pytest.mark.parametrize("cells", [10**6, 20])
def test_svmlight(tmp_path, cells):
    frame = SHOPS[["change", "visits", "sales"]].set_axis(["2", "70", "sales"], axis=1)
    frame.loc[:200, "70"] = frame.loc[::7, "2"] = 0
    frame = frame.fillna(0)
    lines = [
        f"{y} qid:1\t"
        + "  ".join(f"{index}:{value}" for index, value in ((70, b), (2, a)) if value)
        + " # a:b"
        for a, b, y in frame.itertuples(index=False)
    ]
    (path := tmp_path / "rows").write_text("# made up\n" + "\r\n".join(lines))
    with in_small_pieces(cells):
        model = steepest.fit(path, format="svmlight")
        assert terms(model) == least_squares(frame)
    path.write_text("2:1 9999:5\n1 3:1\n")
    assert model.predict(path) == pytest.approx([model.intercept + model.coefficients["2"], model.intercept])


@pytest.mark.parametrize("pair", ["3:x", "3", "-1:2", "99999999999:1", "1:5", "2:nan"])
def test_a_bad_svmlight_pair_is_named(tmp_path, pair):
    (path := tmp_path / "rows").write_text(f"1 1:1 2:2\n\n2 1:3 {pair}\n")
    with pytest.raises(InputError, match=f"row 3: '{pair}'"):
        steepest.fit(path, format="svmlight")


@pytest.mark.parametrize(
    "kind", ["gzip", "zstd", "zip", "parquet", "arrow", "arrow stream", "excel", "stata", "spss"]
)
def test_a_file_cut_short_is_refused_by_name(kind, tmp_path):
    WRITERS[kind](path := tmp_path / "cut")
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(InputError, match=r"cut (is|cannot)"):
        steepest.fit(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.csv", "no file 'absent.csv'"),
        ("absent/*.csv", "No file matches"),
        ("file:///absent.csv", "only local files"),
        ([], "No data"),
        (SHOPS.to_numpy(), "LinearRegression"),
        (SHOPS[:0], "no rows"),
        ({"x": [[1], [2]], "y": [1, 2]}, "--drop for 'x'"),
    ],
)
def test_what_is_not_a_table_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(source)


def test_a_file_is_not_counted_twice(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(CSV)
    with pytest.raises(InputError, match="twice"):
        steepest.fit([path, tmp_path])
