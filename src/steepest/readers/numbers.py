"""Numbers as people write them: decimal commas, thousands marks, currency signs, (negatives)."""

import re
from functools import cache

import polars as pl

_LOOKALIKES = dict(zip("０１２３４５６７８９．，－＋％−–’", "0123456789.,-+%--'", strict=True))
_LOOKALIKES |= {"㎡": "m²", "㎥": "m³", "㎏": "kg", "㎞": "km", "㎝": "cm", "㎜": "mm", "℃": "°C"}
_LOOKALIKES |= dict.fromkeys("\u00a0\u202f\u2009", " ")
_LOOKALIKES |= dict.fromkeys("\u200b\u200e\u200f\u202a\u202c\ufeff", "")
CURRENCY = r"EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|kr\.?|Rs\.?|Rp|zł|Kč"
_PREFIX = rf"[A-Z]{{0,2}}\p{{Sc}}|{CURRENCY}"
_UNIT = (
    r"\p{Sc}|[%‰円元원]|°[CF]?|[kmcµ]?m[²³]?|[km]?g|lbs?|oz|m?s|sec|min|h|hrs?|ft|mi|m?[lL]|cc|[kM]Wh?|[kKM]"
    r"|km/h|m/s[2²]?|[km]ph|mpg|rpm|hp|[kKMGT]i?B|[kMG]?Hz|[hkM]Pa|psi|mmHg|mAh|dB|kcal|ppm"
    r"|sq\.? ?(?:ft|m)\.?"
)
# Any other word is `loose`: only the whole column tells 12V from the labels 1A, 2nd and 4WD.
_WORD = r"\p{L}[\p{L}/²³]{0,7}"
_SUFFIX = rf" ?(?:{_UNIT}|{CURRENCY})| ?(?<loose>{_WORD})"
_PARTS = (
    rf"^(?<open>\()?(?<sign>[-+])?(?<prefix>{_PREFIX})? *(?<inner>-)?"
    rf"(?<body>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:[eE][-+]?[0-9]+)?)(?<suffix>{_SUFFIX})?(?<close>[-)])?$"
)
_CLOCK = (
    r"^(?<first>[0-9]{1,3}):(?<second>[0-5][0-9](?:\.[0-9]+)?)(?::(?<third>[0-5][0-9](?:\.[0-9]+)?))?"
    r"(?: ?(?<half>[AaPp])\.?[Mm]\.?)?$"
)
# The two are kept apart, since 59:30 is less than 1:02:10 in a race and 14:30 is more on a clock.
CLOCK_UNITS = ("h:mm", "h:mm:ss")
# A bare 0.5 may mean 0.5% or 50%, a bare 830 may mean 8:30, and a bare 850 is not 850K.
NEVER_BARE = re.compile(r"(?:%|h:mm.*|(?<![a-zA-Z])[kKM])$")
_MONEY = re.compile(rf"(?:[A-Z]{{0,2}}[^\w%‰°]|[円元원]|{CURRENCY})?")
# With one mark before three digits, the mark may be a decimal or a thousands mark.
TWO_READINGS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# In place of a decimal mark: a point is assumed, but nothing shows yet what a comma would mean.
PLAIN = "plain"


def may_be_bare(unit: str) -> bool:
    """Whether a number without the unit can stand among those with it. A currency sign scales nothing."""
    return bool(_MONEY.fullmatch(unit))


def _value(decimal: str) -> pl.Expr:
    marks = "[,' ]" if decimal == "." else "[.' ]"
    # Groups of three, or India's groups of two before the last three.
    grouped = rf"[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    body = pl.col("body")
    valid = body.str.contains(rf"^(?:[0-9]*|{grouped})(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?$")
    value = body.str.replace_all(marks, "").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    opened, closed = pl.col("open").is_not_null(), pl.col("close").eq_missing(")")
    minuses = pl.sum_horizontal(
        opened, *(pl.col(name).eq_missing("-") for name in ("sign", "inner", "close"))
    )
    return pl.when(valid & (opened == closed) & (minuses <= 1)).then(value * (1.0 - 2.0 * minuses))


def readings(cells: pl.Series) -> pl.DataFrame:
    """Stripped cells' values with the decimal mark '.' and with ',' (or null), and their units."""
    cells = cells.str.replace_many(_LOOKALIKES)
    # Accountants keep the currency sign at the cell's edge, outside the brackets, and write 0 as a dash.
    cells = cells.str.replace(rf"^({_PREFIX}) *\(", "($1").str.replace(
        r"^(\p{Sc}) *-$|^- *(\p{Sc})$", "${1}0${2}"
    )
    parts = cells.str.extract_groups(_PARTS).struct.unnest()
    found = parts.select(
        _value(".").alias("."),
        _value(",").alias(","),
        unit=pl.concat_str("prefix", "suffix", ignore_nulls=True).str.strip_chars(),
        loose=pl.col("loose").is_not_null(),
    )
    if not (clocks := cells.str.contains(_CLOCK)).any():
        return found
    # Times count in units of their first part. With two parts alone, 50:50 may be a ratio.
    first, second, third = (pl.col(part).cast(pl.Float64) for part in ("first", "second", "third"))
    first = pl.coalesce(first % 12 + 12 * (pl.col("half").str.to_lowercase() == "p"), first)
    value = first + second / 60 + third.fill_null(0) / 3600
    times = (
        cells.str.extract_groups(_CLOCK)
        .struct.unnest()
        .select(
            value.alias("."),
            value.alias(","),
            unit=pl.when(third.is_null()).then(pl.lit(CLOCK_UNITS[0])).otherwise(pl.lit(CLOCK_UNITS[1])),
            loose=third.is_null() & pl.col("half").is_null(),
        )
    )
    return pl.DataFrame([own.zip_with(clocks.fill_null(False), found[own.name]) for own in times])


def plain_numbers(cells: pl.Expr, decimal: str | None) -> pl.Expr:
    """The quick reading of cells without marks or units. Whatever it leaves null goes to `read_numbers`."""
    if decimal in (".", PLAIN):
        return cells.cast(pl.Float64, strict=False)
    pointless: pl.Expr = pl.when(~cells.str.contains(".", literal=True)).then(cells)
    if decimal == ",":
        pointless = pointless.str.replace(",", ".", literal=True)
    return pointless.cast(pl.Float64, strict=False)


def usual_numbers(cells: pl.Series, decimal: str | None, unit: str) -> pl.Series:
    """The next quickest reading: with the column's unit and thousands marks, but nothing else."""
    point, mark = (",", ".") if decimal == "," else (".", ",")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+" if decimal in (".", ",") else "[0-9]+"
    number = rf"(?:{whole})(?:[{point}][0-9]+)?" if decimal else whole
    sign = pl.escape_regex(unit)
    usual = cells.str.contains(rf"^ *-?(?:{sign} ?{number}|{number} ?{sign}) *$")
    changes = dict.fromkeys(filter(None, (unit, " ", mark)), "") | {point: "."}
    return cells.str.replace_many(changes, leftmost=True).cast(pl.Float64, strict=False).set(~usual, None)


def read_numbers(cells: pl.Series, decimal: str | None, unit: str) -> pl.Series:
    """Stripped cells as floats, null where unreadable. With no `decimal`, two readings are unreadable."""
    point, comma = pl.col("."), pl.col(",")
    sure = ~cells.str.contains("[,，]") if decimal == PLAIN else point == comma
    value = pl.col(decimal) if decimal in (".", ",") else pl.when(sure).then(point).otherwise(None)
    bare = (pl.col("unit") == "") & (may_be_bare(unit) | (value == 0))
    return readings(cells).select(pl.when(bare | (pl.col("unit") == unit)).then(value)).to_series()


@cache
def numeric_markers(na: tuple[str, ...], decimal: str | None) -> list[float]:
    """The user's markers of a missing value that are numbers, so that -200 also stands for -200,0."""
    if not na:
        return []
    markers = pl.Series(na, dtype=pl.String)
    found = readings(markers)
    local = found["," if decimal == "," else "."].set(found["loose"], None)
    return local.fill_null(markers.cast(pl.Float64, strict=False)).drop_nulls().to_list()
