"""Files as people save them give the clean file's model, or a message that names the cause."""

import csv
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces, least_squares, shops, terms

import steepest
from steepest import InputError

SHOPS = shops(120)
CLEAN = SHOPS.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SUMS = f",,{SHOPS.change.sum()},{SHOPS.visits.sum()},,{SHOPS.sales.sum():.0f}\n"


@pytest.fixture
def fit(tmp_path):
    def fit(content, **options):
        path = tmp_path / "shops.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return steepest.fit(path, **options)

    return fit


def spelt(sep=",", **formats):
    cells = {name: SHOPS[name].map(form) for name, form in formats.items()}
    return SHOPS.assign(**cells).to_csv(index=False, sep=sep)


def dated(form):
    return spelt(opened=lambda day: day.strftime(form))


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": HEADER
    + "".join(line[:-1] + ("\r\n", "\n", "\r")[at % 3] for at, line in enumerate(LINES)),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n"
    + HEADER
    + "\n"
    + "".join(LINES[:50])
    + ",,,,,\n  \n"
    + "".join(LINES[50:])
    + "\n,,,,,\n",
    "title rows": "Sales, by shop\nExported:,2024-05-01\n,,,,,\n" + CLEAN,
    "comments": "# Made up, for a test, of comments, with, many, commas\n" + CLEAN,
    "group headings": "Where,When,Money,,,\n" + CLEAN,
    "totals": CLEAN + "Total" + SUMS,
    "totals and footnotes": CLEAN + "Summe" + SUMS + "Average,,1,2,,3\n\nSource: made up, for a test\n",
    "a count of rows": CLEAN + "(120 rows affected)\n",
    "files joined end to end": HEADER + "".join(LINES[:70]) + "\ufeff" + HEADER + "".join(LINES[70:]),
    "currency outside brackets": spelt(change=lambda sum: f" $ ({-sum:,})" if sum < 0 else f" $ {sum:,} "),
    "units that touch": spelt(change="{}km/h".format, visits="kr. {:,}".format),
    "marks of direction": spelt(change="\u200e{}".format),
    "dates from SAS": dated("%d%b%Y:00:00:00"),
    "dates with spaces": dated("%d. %m. %Y"),
    "dates in Chinese": dated("%Y年%m月%d日"),
    "ordinal days": dated("%B %dth, %Y"),
    "declared separator": "sep=|\n" + spelt("|"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows alone": HEADER + "".join(LINES).replace("\n", ",\n"),
    "trailing separators on one row": CLEAN[:-1] + ",,\n",
    "spaces around cells": spelt(";").replace(";", " ; "),
    "spaces before quotes": SHOPS.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "all quoted": SHOPS.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "row index": SHOPS.to_csv(),
    "row names from R": SHOPS.to_csv(index_label=False, sep="\t"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "decimal commas": SHOPS.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": SHOPS.to_csv(index=False, decimal=","),
    "thousands commas": spelt(change="{:,}".format, visits="{:,}".format),
    "thousands points": spelt(";", change=european, visits=european, sales=european),
    "thousands spaces": spelt(visits=lambda count: f"{count:_}".replace("_", "\u202f")),
    "accounting": spelt(change=lambda sum: f"(${-sum:,})" if sum < 0 else f"${sum:,}"),
    "units": spelt(change="{} kg".format, visits="{}%".format),
    "true minus signs": spelt(change=lambda sum: str(sum).replace("-", "−")),
    "truth in capitals": spelt(late=lambda late: str(late).upper()),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "month first, short year": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "month names": dated("%B %d, %Y"),
    "short month names": dated("%d-%b-%y"),
    "weekdays": dated("%a, %d %b %Y"),
    "header as a remark": "# " + CLEAN,
    "zones": dated("%Y-%m-%dT05:30:00+05:30"),
    "twelve-hour clock": dated("%m/%d/%Y 12:00 AM"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_clean_files_model(fit, name):
    assert terms(fit(SAME[name])) == least_squares(SHOPS)
    with in_small_pieces(150):
        model = fit(SAME[name])
    assert terms(model) == least_squares(SHOPS)
    assert (model.rows_used, model.rows_dropped) == (len(SHOPS), 0)


def test_without_a_header_columns_have_positions(fit):
    model = fit("".join(LINES), target=6)
    assert terms(model) == least_squares(SHOPS.set_axis(list("123456"), axis=1), "6")


def test_a_column_is_found_by_case_spaces_or_position(fit):
    model = fit(CLEAN, target=" SALES ", features="Change, 4")
    assert list(model.coefficients) == ["change", "visits"]
    with pytest.raises(InputError, match="Did you mean 'sales'"):
        fit(CLEAN, target="sale")


def test_odd_names_are_only_names(fit):
    model = fit(
        '^x.*$,*,"a,b",x,x,y\n'
        + "".join(f"{i},{i**2},{i % 3},{i % 5},{i % 7},{i % 4}\n" for i in range(1, 30))
    )
    assert list(model.coefficients) == ["(^x.*$)", "(*)", "a,b", "x", "x (2)"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(fit, encoding):
    with pytest.raises(InputError, match="--encoding"):
        fit(CLEAN.encode(encoding))
    assert terms(fit(CLEAN.encode(encoding), encoding=encoding)) == least_squares(SHOPS)


def test_a_bad_byte_far_down_is_noticed(fit):
    with pytest.raises(InputError, match="--encoding"):
        fit(("x,name,y\n" + "1,a,2\n" * 9000 + "2,é,3\n").encode("latin-1"), drop="name")


@pytest.mark.parametrize(
    ("cells", "option", "values"),
    [
        (["1,200", "3,450", "2,000"], {"decimal": "."}, [1200, 3450, 2000]),
        (["1,200", "3,450", "2,000"], {"decimal": ","}, [1.2, 3.45, 2]),
        (["1.200", "3.450", "20"], {"decimal": ","}, [1200, 3450, 20]),
        (["01/02/1970", "01/03/1970", "02/01/1970"], {"date_order": "mdy"}, [1, 2, 31]),
        (["01/02/1970", "01/03/1970", "02/01/1970"], {"date_order": "dmy"}, [31, 59, 1]),
    ],
)
def test_two_readings_are_not_guessed(fit, cells, option, values):
    text = "x;y\n" + "".join(f"{cell};{y}\n" for cell, y in zip(cells, (1, 5, 2), strict=True))
    with pytest.raises(InputError, match=f"row 2, column 'x'.*--{next(iter(option)).replace('_', '-')}"):
        fit(text)
    assert terms(fit(text, **option)) == least_squares(pd.DataFrame({"x": values, "y": [1, 5, 2]}), "y")


def test_the_last_row_can_settle_a_spelling(fit):
    days = [*range(12)] * 20 + [24]
    text = "".join(f"{day + 1:02}/01/1970;{at % 7 + 1},500\n" for at, day in enumerate(days[:-1]))
    with in_small_pieces(50):
        model = fit("x;y\n" + text + "25/01/1970;2,5\n")
    frame = pd.DataFrame({"x": days, "y": [at % 7 + 1.5 for at in range(240)] + [2.5]})
    assert terms(model) == least_squares(frame, "y")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("Bath,2024-01-05,call us,5,true,1", "row 123, column 'change': 'call us' is not a number"),
        ("Bath,2024-02-30,1,5,true,1", "row 123, column 'opened': '2024-02-30' is not a date"),
        ("Bath,2024-01-05,1,5,true,inf", "row 123, column 'sales': inf is not a finite"),
        ('Bath,2024-01-05,"1,5",5,true,1', "row 123, column 'change': '1,5' does not fit"),
        ("Bath,2024-01-05,5 lb,5,true,1", "row 123, column 'change': '5 lb' is not a number"),
        ("Bath,2024-01-05,1,500,5,true,1", "row 123: it has 7 cells"),
        ('"Bath,2024-01-05,1,5,true,1', "row 123: its quotes"),
    ],
)
@pytest.mark.parametrize("cells", [10**6, 60])
def test_a_fault_in_the_last_row_is_located(fit, last, message, cells):
    with in_small_pieces(cells), pytest.raises(InputError, match=f"shops.csv, {message}"):
        fit(HEADER + "\n" + "".join(LINES) + last + "\n")


def test_days_and_months_in_both_orders_are_refused(fit):
    with pytest.raises(InputError, match="'01/25/2024' does not fit"):
        fit("x,y\n25/01/2024,1\n26/01/2024,2\n01/25/2024,4\n")


@pytest.mark.parametrize("cells", [10**6, 60])
def test_numbers_after_many_words_do_not_become_categories(fit, cells):
    text = "x,y\n" + "-,1\n" * 200 + "".join(f"{at}.5,{at % 9}\n" for at in range(300))
    with in_small_pieces(cells):
        with pytest.raises(InputError, match="row 2, column 'x': '-' is not a number"):
            fit(text)
        assert fit(text, na="-").rows_dropped == 200


@pytest.mark.parametrize("first", ["1,oops,3", "0,1,2", "2000,2010,2020"])
def test_a_first_row_that_could_be_either_is_not_guessed(fit, first):
    text = first + "\n" + "".join(f"{at}.5,{at**2},{at % 3}\n" for at in range(9))
    with pytest.raises(InputError, match="--header or --no-header"):
        fit(text)
    assert fit(text, header=True).rows_used == 9
    assert fit(text, header=False, na="oops").rows_used == 10 - ("oops" in first)


def test_numbers_split_by_their_own_commas_are_refused(fit):
    with pytest.raises(InputError, match="the header has 2 cells, but the rows below have 3"):
        fit("x,y\n" + "".join(f"{at},1,{at + 100}\n" for at in range(9)))


def test_a_gap_in_aligned_text_is_refused(fit):
    with pytest.raises(InputError, match="row 4: it has too few cells"):
        fit("a  b  y\n1  2  3\n2  5  1\n3     4\n4  1  1\n5  0  2\n6  6  6\n")


def test_inch_marks_and_line_breaks_in_cells_lose_no_rows(fit):
    rows = [f'{at},5" pipe,{at % 5}\n' if at % 2 else f"{at},rod,{at % 3}\n" for at in range(41)]
    assert fit("x,part,y\n" + "".join(rows)).baselines == {"part": '5" pipe'}
    with in_small_pieces(10):
        model = fit("x,part,y\n" + "".join(rows).replace('5" pipe', '"two\nlines"'))
    assert (model.rows_used, list(model.coefficients)) == (41, ["x", "part[two\nlines]"])


@pytest.mark.filterwarnings("ignore:Numbers far outside")
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=12),
    st.sampled_from([",.", ".,", " ,", "'.", "\u00a0."]),
)
def test_any_grouped_number_reads_back(cents, marks):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    model = steepest.fit({"x": [0, 1, 2], "y": [0, 1, 2]})
    assert model.predict({"x": cells}) == pytest.approx(np.array(cents) / 100, abs=1e-9)


def test_decimal_commas_between_spaces(fit):
    numbers = SHOPS[["change", "visits", "sales"]]
    assert terms(fit(numbers.to_csv(index=False, sep=" ", decimal=","))) == least_squares(numbers)


def test_an_accountants_dash_is_zero(fit):
    model = fit("x,y\n $ 2 ,5\n $ -   ,1\n $ (1),-1\n")
    assert terms(model) == pytest.approx({"(intercept)": 1, "x": 2})


def test_a_first_row_with_units_is_no_header(fit):
    assert fit("1 kg,3 m\n2 kg,4.5 m\n4 kg,9 m\n").rows_used == 3


def test_ditto_marks_do_not_swallow_rows(fit):
    with pytest.raises(InputError, match="row 3, column 'town': a quote opens here and closes 1 line below"):
        fit('town,x,y\nBath,1,2\n",2,3\n",3,5\nYork,4,4\nYork,5,7\n')
    assert fit('town,x,y\n"Bath,\nby Avon, west",1,2\n"New" York,2,3\nYork,4,4\n').rows_used == 3


def test_an_unlabelled_total_is_not_data(fit):
    for cells in (150, 10**6):
        with in_small_pieces(cells), pytest.raises(InputError, match="row 122: its numbers are the sums"):
            fit(CLEAN + SUMS)
    doubling = [2.0**power for power in range(30)]
    assert steepest.fit({"x": doubling, "y": doubling}).rows_used == 30


def test_totals_among_the_rows_get_a_note(fit):
    model = fit(HEADER + "Total,2023-01-01,1,2,True,3\n" + "".join(LINES))
    assert any("'town' has the level 'Total'" in note for note in model.notes)


def test_a_time_that_cannot_be_read_does_not_make_a_category(fit):
    with pytest.raises(InputError, match=r"row 2, column 'opened'.* is not a date"):
        fit(dated("%Y-%m-%d 10:00 EST"))


@pytest.mark.parametrize("cells", [10**6, 20])
@pytest.mark.parametrize("other", ["NA", "?"])
def test_rows_of_missing_numbers_are_dropped_and_not_taken_for_empty(fit, cells, other):
    lines = [f"{at},{at**2}\n" if at % 5 else f"{at},NA\n" for at in range(1, 61)]
    with in_small_pieces(cells):
        model = fit("x,y\n" + "".join(lines) + f"NA,{other}\n")
    assert (model.rows_used, model.rows_dropped) == (48, 13)


def test_json_that_is_not_in_lines_is_named(fit):
    with pytest.raises(InputError, match="not JSON Lines"):
        fit(SHOPS.drop(columns="opened").to_json(orient="records"))
