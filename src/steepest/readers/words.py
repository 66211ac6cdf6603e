"""A quick way to see that text is only words, which spares it the search for numbers and dates."""

import re
from collections.abc import Iterable

from steepest.readers.dates import MONTHS, QUARTER, WEEKDAYS
from steepest.readers.numbers import CURRENCY

# A number or a date has a digit, and few letters can come before that.
_LEADS = rf"{CURRENCY}|{QUARTER}|(?i:{MONTHS}|{WEEKDAYS})"
_WORD = re.compile(rf"(?!(?i:inf(?:inity)?|nan)\s*$)(?:[^\W\d_]\D*|(?!{_LEADS})[A-Za-z][ -#%-~]*)")


def are_words(cells: Iterable[str]) -> bool:
    """If false, they may still be."""
    return all(map(_WORD.fullmatch, cells))
