"""A guess changes a number or drops a row only where the data proves it."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces, least_squares, shops, terms

import steepest
from steepest import InputError
from steepest.readers.formats.part import Want
from steepest.readers.reading import Reading
from steepest.readers.sources import open_table

SHOPS = shops(40)
CLEAN = SHOPS.to_csv(index=False)


@pytest.fixture(params=[10**6, 30], ids=["whole", "in pieces"])
def save(request, tmp_path):
    def save(text):
        (path := tmp_path / "rows.csv").write_text(text, encoding="utf-8", newline="")
        return path

    with in_small_pieces(request.param):
        yield save


def column(cells):
    return "x,y\n" + "".join(f"{cell},{at**2 % 7}\n" for at, cell in enumerate(cells))


def has_note(model, *words):
    return any(all(word in note for word in words) for note in model.notes)


def test_thousands_beside_bare_numbers_are_refused(save):
    with pytest.raises(InputError, match="row 2, column 'x': '850' is not a number in K"):
        steepest.fit(save(column(["850", "920", "1.2K", "2.5K", "3.1K", "4.4K", "7.5K"])))


@pytest.mark.parametrize(
    "labels",
    [
        ["1A", "2A", "3A", "4A", "5A"],
        ["50:50", "60:40", "70:30"],
        ["02134", "02139", "10001"],
        ["0", "1", "2", "3+"],
    ],
)
def test_labels_made_of_digits_are_levels(save, labels):
    model = steepest.fit(save(column(np.repeat(labels[::-1], 40))))
    assert list(model.coefficients) == [f"x[{label}]" for label in labels[1:]]


def test_playing_cards_are_levels(save):
    assert len(steepest.fit(save(column([*range(2, 11), *"JQKA"] * 4))).coefficients) == 12


def test_what_r_writes(save):
    text = (
        '"","g","1990","y"\n"1","a",1,2\n"2",NA,2,1e+01\n"3","b",NA,4\n"4","a",4,8\n"5","b",7,3\n"6",NA,1,0\n'
    )
    frame = pd.read_csv(path := save(text), index_col=0).dropna(subset="1990")
    assert terms(steepest.fit(path)) == least_squares(frame, "y")


def test_a_carriage_return_that_pandas_leaves_unquoted(save):
    frame = shops(300).assign(remark=["none"] * 299 + ["one\rtwo"])
    model = steepest.fit(save(frame.iloc[:, ::-1].to_csv(index=False)), "sales", drop="remark")
    assert terms(model) == least_squares(shops(300))


def test_a_top_group_is_never_called_missing(save):
    with pytest.raises(InputError, match=r"'90\+' is not a number") as fault:
        steepest.fit(save(column([*range(20, 90), "90+"])))
    assert "--na" not in str(fault.value)


def test_a_unit_in_one_sign_and_new_rows_without_it(save):
    model = steepest.fit(save(column(f"{area}㎡" for area in range(10, 50))))
    assert terms(model) == least_squares(pd.read_csv(io.StringIO(column(range(10, 50)))), "y")
    assert model.predict({"x": ["20"]}) == model.predict({"x": ["20 m²"]}) == model.predict({"x": [20]})


def test_a_company_called_total_is_data(save):
    frame = SHOPS.assign(town=[*SHOPS.town[:-1], "Total"])
    model = steepest.fit(path := save(frame.to_csv(index=False)))
    assert terms(model) == least_squares(frame)
    assert len(model.predict(path)) == 40


def test_predictions_line_up_with_every_row(save):
    total = f"Total,,{SHOPS.change.sum()},{SHOPS.visits.sum()},,\n"
    with pytest.warns(UserWarning):
        assert len(steepest.fit(SHOPS).predict(save(CLEAN + total + ",,,,,\n\n"))) == 42


@pytest.mark.parametrize("above", [False, True])
def test_subtotals_that_are_labelled_in_an_unused_column(save, above):
    text = "region,x,y\n"
    for region, rows in (("East", SHOPS[:3]), ("West", SHOPS[3:])):
        lines = "".join(f"{region},{x},{y}\n" for x, y in zip(rows.visits, rows.sales, strict=True))
        total = f"{region} Total,{rows.visits.sum()},{rows.sales.sum()}\n"
        text += total + lines if above else lines + total
    with pytest.raises(InputError, match=f"row {2 if above else 5}, column 'region'.*'East Total' add up"):
        steepest.fit(save(text), features="x")


@pytest.mark.parametrize("between", ["\n", "Next year\n", ",,,,,\nNext year,,,,,\n"])
@pytest.mark.parametrize("second", [CLEAN, CLEAN.replace("change", "gain")], ids=["alike", "renamed"])
def test_two_tables_are_not_pooled(save, between, second):
    with pytest.raises(InputError, match=f"row {42 + between.count(chr(10))}: a second table"):
        steepest.fit(save(CLEAN + between + second))


def test_the_header_that_pandas_writes_over_ranges(save):
    frame = pd.DataFrame({"age": ["25-34", "35-44"] * 6, "dose": ["0-9g/day", "10-19", "20-29"] * 4})
    frame = frame.assign(cases=np.arange(12) ** 2 % 5, y=np.arange(12) % 7)
    assert terms(steepest.fit(save(frame.to_csv()))) == least_squares(frame, "y")


@pytest.mark.parametrize("names", [["400", "410", "420"], ["1.2.1", "1.2.2", "1.3.1"]])
def test_wavelengths_and_codes_above_fractions_are_asked_about(save, names):
    frame = pd.DataFrame(np.random.default_rng(0).random((12, 3)), columns=names)
    with pytest.raises(InputError, match="--header or --no-header"):
        steepest.fit(path := save(frame.to_csv(index=False)))
    assert terms(steepest.fit(path, header=True)) == least_squares(frame, names[-1])


@pytest.mark.parametrize("index", [False, True])
def test_years_above_counts_are_asked_about(save, index):
    counts = np.random.default_rng(0).poisson(0.4, (30, 6)) * 1500
    frame = pd.DataFrame(counts, columns=["1990", "1991", "1992", "1994", "1995", "1996"])[::-1]
    with pytest.raises(InputError, match="--header or --no-header"):
        steepest.fit(path := save(frame.to_csv(index=index)))
    assert terms(steepest.fit(path, header=True)) == least_squares(frame, "1996")


def test_one_column_of_words_is_not_split_at_their_spaces(save):
    model = steepest.fit({"city": ["New York", "San Jose"] * 2, "y": [1, 2, 1, 2]})
    assert model.predict(save("city\nSan Jose\nNew York\nSan Jose\n")) == pytest.approx([2, 1, 2])


@pytest.mark.parametrize("remark", ["# remark", "# made up rows", "# a, much longer; remark on the rows"])
def test_a_remark_above_aligned_text(save, remark):
    frame = SHOPS[["change", "visits", "sales"]]
    assert terms(steepest.fit(save(f"{remark}\n{frame.to_string(index=False)}"))) == least_squares(frame)


def test_an_inch_mark_among_cells_of_several_lines(save):
    rows = [f'{at},"two\nlines",{at % 5}\n' if at % 3 else f"{at},rod,{at % 3}\n" for at in range(300)]
    rows[100] = '100,12" pipe,4\n'
    path = save("x,part,y\n" + "".join(rows))
    assert terms(steepest.fit(path)) == least_squares(pd.read_csv(path), "y")


def test_a_quoted_cell_of_2_mb(save):
    frame = SHOPS.assign(essay=["short"] * 39 + ["A line, with a comma\n" * 100_000])
    frame = pd.concat([frame] * 2)
    assert terms(steepest.fit(save(frame.to_csv(index=False)), drop="essay")) == least_squares(SHOPS)


CELLS = st.one_of(
    st.from_regex(r'a[b" ]{0,3}', fullmatch=True), st.from_regex(r'"a(b|,|\n|""){0,4}"(c"?)?', fullmatch=True)
)


@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12))
def test_any_quoting_is_read_as_pandas_reads_it(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "quotes.csv"
    path.write_text("p,q\n" + "".join(f"{p},{q}\n" for p, q in rows), newline="")
    with in_small_pieces(4), open_table(path, Reading(separator=",", header=True, skip=0)) as table:
        found = [
            row for piece in table.parts[0].pieces(Want(["p", "q"])) for row in piece.read().frame.rows()
        ]
    assert found == list(pd.read_csv(path).itertuples(index=False, name=None))


def test_whole_number_identifiers_get_a_note(save):
    frame = SHOPS.assign(row=range(1, 41), shop_id=SHOPS.visits % 97, year=range(1980, 2020))
    model = steepest.fit(save(frame.drop(columns="year").to_csv(index=False)), "sales")
    assert has_note(model, "'row', 'shop_id'. --drop")
    assert not has_note(steepest.fit(frame, "sales", drop="row,shop_id"), "--drop")


def test_blank_cluster_labels_are_counted(save):
    frame = SHOPS.assign(firm=np.resize(["a", "b", "c", None], 40))
    model = steepest.fit(save(frame.to_csv(index=False)), "sales", drop="firm", errors="cluster:firm")
    assert has_note(model, "'firm' is blank in 10 rows")


def test_no_exposure_and_no_count_is_dropped(save):
    text = "x,years,n\n0,2,2\n0,0,0\n1,1,3\n1,2,6\n"
    model = steepest.fit(save(text), loss="poisson", exposure="years")
    assert terms(model) == pytest.approx({"(intercept)": 0, "x": np.log(3)}, abs=1e-6)
    assert model.rows_dropped == 1 and has_note(model, "1 row with an exposure of 0")
    with pytest.raises(InputError, match="row 6, column 'years': the exposure 0"):
        steepest.fit(save(text + "1,0,1\n"), loss="poisson", exposure="years")
