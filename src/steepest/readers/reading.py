"""What a user can say about how a table is written."""

from dataclasses import dataclass

from steepest.core.options import count, one_of
from steepest.errors import InputError

FORMATS = ("csv", "tsv", "text", "parquet", "arrow", "excel", "stata", "spss", "sas", "jsonl", "svmlight")
DATE_ORDERS = ("dmy", "mdy", "ymd")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Reading:
    """How to read a source. Whatever is None is worked out from the source itself."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    na: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for option, choices in (("format", FORMATS), ("decimal", (".", ",")), ("date_order", DATE_ORDERS)):
            if getattr(self, option) is not None:
                one_of(option, getattr(self, option), choices)
        if self.skip is not None:
            object.__setattr__(self, "skip", count("skip", self.skip, 0))
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise InputError(
                    f"There is no text encoding called {self.encoding!r}. Try latin-1, cp1252 or utf-16."
                ) from None
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise InputError(f"separator must be one ASCII character, tab or space, not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        markers = self.na if isinstance(self.na, list | tuple | set) else [self.na]
        object.__setattr__(self, "na", tuple(str(marker).strip() for marker in markers))
