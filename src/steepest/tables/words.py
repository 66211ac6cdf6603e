"""A quick way to see that text is only words, which spares it the search for numbers and dates."""

import re
from collections.abc import Iterable

from steepest.tables.dates import MONTHS, WEEKDAYS
from steepest.tables.numbers import CURRENCY

# A number or a date has a digit. If it begins with a letter, that is of a currency, a month or a weekday.
_WORD = re.compile(
    rf"(?!(?i:inf(?:inity)?|nan)$)[^\W\d_]\D*|(?!{CURRENCY}|(?i:{MONTHS}|{WEEKDAYS}))[A-Za-z][ -#%-~]*"
)


def are_words(cells: Iterable[str]) -> bool:
    """If false, they may still be."""
    return all(map(_WORD.fullmatch, cells))
