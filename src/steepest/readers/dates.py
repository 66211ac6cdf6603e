"""Dates as people write them, counted in days from 1 January 1970 (UTC, where a zone is given)."""

import polars as pl

MONTHS, WEEKDAYS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", "mon|tue|wed|thu|fri|sat|sun"
_MONTH = rf"(?i:{MONTHS})[a-zA-Z]*"
_CLOCK = r"(?:(?:[T:]|,? +)(?<clock>[0-9]{1,2}:[0-9]{2}.*))?$"
_LONG, _SHORT, _TWO = "[0-9]{4}", "[0-9]{1,2}", "[0-9]{2}"
_DAY = rf"{_SHORT}(?:st|nd|rd|th)?"
_YEAR, _NUMBERED = "(?:1[89]|2[01])[0-9]{2}", "(?:0[1-9]|1[0-2])"
QUARTER = rf"Q[1-4][- /]?{_YEAR}"

# A shape, and its format under each order of day, month and year. Marks become '-' before parsing.
_SHAPES = {
    rf"{_LONG}[-/.]{_SHORT}[-/.]{_SHORT}": "%Y-%m-%d",
    rf"{_LONG}(?:[年년] ?{_SHORT}[月월] ?{_SHORT}[日일]|\. {_SHORT}\. {_SHORT}\.?)": "%Y-%m-%d",
    rf"{_LONG}[- /]{_MONTH}[- /]{_SHORT}": "%Y-%B-%d",
    rf"{_DAY}\.?[- /]?{_MONTH}[-., /]*{_LONG}": "%d-%B-%Y",
    rf"{_SHORT}[- /]{_MONTH}[- /]{_TWO}": "%d-%B-%y",
    rf"{_MONTH}[-. /]+{_DAY}[-, /]+{_LONG}": "%B-%d-%Y",
    rf"{_SHORT}(?:[-/]|\. ?){_SHORT}(?:[-/]|\. ?){_LONG}": {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"},
    rf"{_SHORT}[-/]{_SHORT}[-/]{_TWO}|{_TWO}\.{_TWO}\.{_TWO}": {
        "dmy": "%d-%m-%y",
        "mdy": "%m-%d-%y",
        "ymd": "%y-%m-%d",
    },
    # A month or a quarter counts as its first day.
    rf"{_YEAR}(?:[-/]{_NUMBERED}|[年년] ?{_SHORT}[月월]|[- ]?Q[1-4])": "%Y-%m",
    rf"{_YEAR}M{_SHORT}": "%Y-M-%m",
    rf"{_YEAR}[- /]{_MONTH}": "%Y-%B",
    rf"(?:[1-9]|{_NUMBERED})[-/]{_YEAR}|{QUARTER}": "%m-%Y",
    rf"{_MONTH}[-., /]*{_YEAR}": "%B-%Y",
}
_WEEKDAY = rf"(?:(?i:{WEEKDAYS})[a-z]*,? +)?"
DATE = rf"^{_WEEKDAY}(?<day>{'|'.join(_SHAPES)}){_CLOCK}"
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S%.f%p", "%I:%M%p")
_QUARTERS = {"Q-1": "1", "Q-2": "4", "Q-3": "7", "Q-4": "10"}
_YEAR_2060, _YEAR_2070 = 32_872, 36_525
_MICROSECONDS_A_DAY = 86_400e6


def days(moments: pl.Series) -> pl.Series:
    """Dates, times or durations as days."""
    if moments.dtype == pl.Date:
        return moments.to_physical().cast(pl.Float64)
    return moments.dt.cast_time_unit("us").to_physical() / _MICROSECONDS_A_DAY


def without_clocks(cells: pl.Series) -> pl.Series:
    """The day in each cell that begins with one, else null."""
    return cells.str.extract(DATE, 1)


def are_seasons(cells: pl.Expr) -> pl.Expr:
    """Such as 2009-10 or 2019/20, of which the first could be a month."""
    year, following = (cells.str.slice(at, 2).cast(pl.Int32, strict=False) for at in (2, 5))
    return cells.str.contains(rf"^{_YEAR}[-/]{_TWO}$") & ((year + 1) % 100 == following)


def lack_century(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Years 69 and 70 are read as 2069 and 1970, so a column that reaches the 60s may be torn apart."""
    return values.is_between(_YEAR_2060, _YEAR_2070, closed="left") & ~cells.str.contains("206[0-9]")


def read_dates(cells: pl.Series, order: str | None) -> pl.Series:
    """Stripped cells as days, null where unreadable. With no `order`, a date that needs one is unreadable."""
    day, clock = cells.str.extract_groups(DATE).struct.unnest()
    distinct = day.drop_nulls().unique()
    dashed = distinct.str.replace("([0-9])(?:st|nd|rd|th)", "$1").str.replace_all("[0-9]+", "-$0-")
    dashed = (
        dashed.str.replace_all("[^0-9a-zA-Z]+", "-").str.strip_chars("-").str.replace("(?i)sept-", "sep-")
    )
    dashed = dashed.str.replace_many(_QUARTERS)
    found = pl.repeat(None, len(distinct), dtype=pl.Date, eager=True)
    for shape, formats in _SHAPES.items():
        form = formats.get(order or "") if isinstance(formats, dict) else str(formats)
        fits = distinct.str.contains(f"^(?:{shape})$")
        if form and fits.any():
            text, form = (dashed, form) if "%d" in form else (dashed + "-1", f"{form}-%d")
            found = text.str.to_date(form, strict=False).zip_with(fits, found)
    whole = day.replace_strict(distinct, found, default=None, return_dtype=pl.Date)
    if clock.null_count() == len(clock):
        return days(whole)
    stamps = "1970-01-01 " + clock.fill_null("0:00:00").str.replace_all(" ", "").str.replace("UTC|GMT", "Z")
    within = pl.repeat(None, len(stamps), dtype=pl.Int64, eager=True)
    for form in _CLOCKS:
        if within.has_nulls():
            within = within.fill_null(stamps.str.to_datetime(f"%Y-%m-%d {form}", strict=False).dt.epoch("us"))
    return (whole.dt.epoch("us") + within) / _MICROSECONDS_A_DAY
