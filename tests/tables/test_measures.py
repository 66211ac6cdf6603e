"""Months, times, units and subtotals are read for what they are, and labels that resemble them are not."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces, least_squares, terms

import steepest
from steepest import InputError
from steepest.readers.dates import DATE
from steepest.readers.numbers import readings
from steepest.readers.words import are_words

Y = np.random.default_rng(0).normal(size=40)
QUARTERS = pd.period_range("2015-01", periods=40, freq="Q")
MINUTES = np.arange(40) * 35 + 7


def reads_as(cells, values):
    model = steepest.fit(pd.DataFrame({"x": cells, "y": Y}))
    assert terms(model) == least_squares(pd.DataFrame({"x": values, "y": Y}), "y")
    assert model.predict({"x": [str(cells[13])]}) == pytest.approx(
        model.predict(pd.DataFrame({"x": values}))[13]
    )


@pytest.mark.parametrize(
    "form", ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B, %Y", "%Y %b", "%Y年%m月", "%YM%m", "%YQ%q", "Q%q %Y"]
)
def test_a_month_or_a_quarter_is_its_first_day(form):
    reads_as(list(QUARTERS.asfreq("M", "start").strftime(form)), QUARTERS.to_timestamp())


def test_periods_are_dates():
    reads_as(QUARTERS, QUARTERS.to_timestamp())


@pytest.mark.parametrize("form", ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S%p", None])
def test_times_are_hours(form):
    times = [datetime.time(*divmod(minute, 60)) for minute in MINUTES.tolist()]
    reads_as([time.strftime(form) for time in times] if form else times, MINUTES / 60)


@pytest.mark.parametrize("unit", ["V", "mAh", "mmHg", "dB"])
def test_one_word_that_touches_every_number_is_a_unit(unit):
    reads_as([f"{minute / 4}{unit}" for minute in MINUTES], MINUTES / 4)


@pytest.mark.parametrize(
    "levels",
    [
        ["2WD", "4WD", "2WD", "4WD", "2WD", "AWD", "FWD", "RWD"],
        ["3G", "4G", "5G"],
        ["12A", "12B", "13A", "14C", "15A", "16B"],
        ["6th", "7th", "8th", "9th", "10th"],
        ["2008-09", "2009-10", "2010-11", "2011-12", "2012-13"],
        ["Marketing 2023", "Marketing 2024"],
    ],
)
def test_labels_with_digits_stay_levels(levels):
    assert steepest.fit({"x": np.resize(levels, 40), "y": Y}).baselines == {"x": min(levels)}


@pytest.mark.parametrize(
    ("form", "last", "message"),
    [
        ("{}V", "500mV", "'500mV' is not a number in V"),
        ("1:{}:10", "59:30", "'59:30' is not a number in h:mm:ss"),
        ("8:{}", "830", "'830' is not a number in h:mm"),
        ("25/12/{}", "25/12/68", "'25/12/68' could be in the 1960s or the 2060s"),
    ],
)
def test_a_cell_on_another_scale_is_refused(form, last, message):
    cells = [*map(form.format, range(10, 49)), last]
    with pytest.raises(InputError, match=f"row 40, column 'x': {message}"):
        steepest.fit({"x": cells, "y": Y}, date_order="dmy")


@pytest.mark.parametrize("twin", ["york", "York.", "Ｙｏｒｋ"])
def test_levels_that_may_be_one_are_named(twin):
    model = steepest.fit({"town": np.resize(["York", "Bath", twin], 40), "y": Y})
    assert f"'town' has both 'York' and {twin!r}, which count as two levels." in model.notes


@given(st.from_regex(r"(Q|R|kr|Rs|EUR|US|Mar|Tue|zł|A|inf|nan)[ .$€]?[-0-9 ,./]{0,9}", fullmatch=True))
@example("Q1 2024")
@example("R$ 5")
@example("inf")
@example("Tue 2024-01-02")
def test_the_quick_test_for_words_takes_no_value_for_one(cell):
    cells = pl.Series([cell.strip()])
    value = readings(cells)["."], readings(cells)[","], cells.cast(float, strict=False)
    assert not are_words([cell]) or not (any(own.count() for own in value) or cells.str.contains(DATE).any())


@pytest.mark.parametrize("label", ["Total", "{} Total", "Subtotal"])
@pytest.mark.parametrize("cells", [10**6, 30])
def test_subtotals_are_not_data(label, cells):
    rows = pd.DataFrame({"town": np.repeat(list("ABCD"), 10), "x": MINUTES, "y": np.abs(Y)})
    sums = rows.groupby("town", as_index=False).sum()
    parts = pd.concat([rows, sums.assign(town=sums.town.map(label.format)).set_axis([9, 19, 29, 39])])
    with (
        in_small_pieces(cells),
        pytest.raises(InputError, match=r"row 11, column 'town'.* add up the others"),
    ):
        steepest.fit(parts.sort_index(kind="stable"))
    assert steepest.fit(rows.replace({"town": {"A": "total loss"}})).rows_used == 40
