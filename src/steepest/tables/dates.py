"""Dates as people write them, counted in days from 1 January 1970 (UTC, where a zone is given)."""

import polars as pl

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_CLOCK = r"(?:(?:T|,? +)(?<clock>[0-9]{1,2}:[0-9]{2}.*))?$"
_LONG, _SHORT, _TWO = "[0-9]{4}", "[0-9]{1,2}", "[0-9]{2}"

# A shape, and its format under each order of day, month and year. Marks become '-' before parsing.
_SHAPES = {
    rf"{_LONG}[-/.]{_SHORT}[-/.]{_SHORT}": "%Y-%m-%d",
    rf"{_SHORT}\.?[- /]{_MONTH}[-., /]+{_LONG}": "%d-%B-%Y",
    rf"{_SHORT}[- /]{_MONTH}[- /]{_TWO}": "%d-%B-%y",
    rf"{_MONTH}[-. /]+{_SHORT}[-, /]+{_LONG}": "%B-%d-%Y",
    rf"{_SHORT}[-/.]{_SHORT}[-/.]{_LONG}": {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"},
    rf"{_SHORT}[-/]{_SHORT}[-/]{_TWO}|{_TWO}\.{_TWO}\.{_TWO}": {
        "dmy": "%d-%m-%y",
        "mdy": "%m-%d-%y",
        "ymd": "%y-%m-%d",
    },
}
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
DATE = rf"^{_WEEKDAY}(?<day>{'|'.join(_SHAPES)}){_CLOCK}"
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S%p", "%I:%M%p")
_MICROSECONDS_A_DAY = 86_400e6


def days(moments: pl.Series) -> pl.Series:
    """Dates, times or durations as days."""
    if moments.dtype == pl.Date:
        return moments.to_physical().cast(pl.Float64)
    return moments.dt.cast_time_unit("us").to_physical() / _MICROSECONDS_A_DAY


def read_dates(cells: pl.Series, order: str | None) -> pl.Series:
    """Stripped cells as days, null where unreadable. With no `order`, a date that needs one is unreadable."""
    day, clock = cells.str.extract_groups(DATE).struct.unnest()
    distinct = day.drop_nulls().unique()
    dashed = distinct.str.replace_all("[-/., ]+", "-").str.replace("(?i)sept-", "sep-")
    found = pl.repeat(None, len(distinct), dtype=pl.Date, eager=True)
    for shape, formats in _SHAPES.items():
        form = formats.get(order or "") if isinstance(formats, dict) else str(formats)
        fits = distinct.str.contains(f"^(?:{shape})$")
        if form and fits.any():
            found = dashed.str.to_date(form, strict=False).zip_with(fits, found)
    whole = day.replace_strict(distinct, found, default=None, return_dtype=pl.Date)
    if clock.null_count() == len(clock):
        return days(whole)
    stamps = "1970-01-01 " + clock.fill_null("0:00:00").str.replace_all(" ", "").str.replace("UTC|GMT", "Z")
    within = pl.repeat(None, len(stamps), dtype=pl.Int64, eager=True)
    for form in _CLOCKS:
        if within.has_nulls():
            within = within.fill_null(stamps.str.to_datetime(f"%Y-%m-%d {form}", strict=False).dt.epoch("us"))
    return (whole.dt.epoch("us") + within) / _MICROSECONDS_A_DAY
