"""Column names: tidying them, and finding the column that a user means."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from steepest.errors import InputError


def tidy(name: object) -> str:
    """Polars takes '*' and '^x$' for patterns wherever they appear, so such a name gets brackets."""
    if type(name) is str and name.isascii() and name.isidentifier():
        return name
    text = unicodedata.normalize("NFC", str(name)).replace("\u00a0", " ").strip()
    return f"({text})" if text == "*" or (text[:1], text[-1:]) == ("^", "$") else text


def distinct_names(titles: Sequence[str]) -> list[str]:
    """A column without a name is called by its position, and the second 'x' is called 'x (2)'."""
    names, taken = list(titles), set(titles)
    if len(taken) == len(names) and "" not in taken:
        return names
    seen = Counter[str]()
    for position, name in enumerate(names):
        seen[name] += 1
        if name and seen[name] == 1:
            continue
        name = f"{name} ({seen[name]})" if name else str(position + 1)
        while name in taken:
            name += "_"
        names[position] = name
        taken.add(name)
    return names


def match_names(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Map each name that is not wanted to the wanted one that is its only twin in another case."""
    wanted, names = set(wanted), set(names)
    absent, others = wanted - names, names - wanted
    if not (absent and others):
        return {}
    left, right = (Counter(map(str.casefold, side)) for side in (absent, others))
    twins = {name.casefold(): name for name in absent}
    return {name: twins[key] for name in others if left[key := name.casefold()] == right[key] == 1}


def find_column(key: str | int, columns: Sequence[str], option: str) -> str:
    """The column with this header, else with it in another letter case, else at this position from 1."""
    name = tidy(key)
    if name in columns:
        return name
    twins = [column for column in columns if column.casefold() == name.casefold()]
    if len(twins) == 1:
        return twins[0]
    if twins:
        raise InputError(f"{option} {name!r} could mean {listing(twins)}. Spell it exactly.")
    if name.isdecimal() and 1 <= int(name) <= len(columns):
        return columns[int(name) - 1]
    from difflib import get_close_matches

    close = get_close_matches(name, columns, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"{option}: there is no column {name!r}.{hint} The columns are {listing(columns, 30)}.")


def find_columns(keys: str | int | Iterable[str | int], columns: Sequence[str], option: str) -> list[str]:
    """Columns given as a list, or as text with commas. A name that holds a comma is tried whole first."""
    known = set(columns)
    found: list[str] = []
    for key in [keys] if isinstance(keys, str | int) else keys:
        items = [tidy(key)] if tidy(key) in known else [tidy(item) for item in str(key).split(",")]
        found += [item if item in known else find_column(item, columns, option) for item in items if item]
    return list(dict.fromkeys(found))


def find_combinations(
    keys: str | int | Iterable[str | int | tuple[str, ...]], columns: Sequence[str], option: str
) -> list[tuple[str, ...]]:
    """As `find_columns`, where A^B stands for each combination of the values of A and B.

    So does a tuple among the keys.
    """

    def split(text: object, mark: str) -> list[str]:
        items = [tidy(text)] if tidy(text) in columns else [tidy(item) for item in str(text).split(mark)]
        return list(filter(None, items))

    found: dict[frozenset[str], tuple[str, ...]] = {}
    for key in [keys] if isinstance(keys, str | int) else keys:
        for item in (
            [key] if isinstance(key, tuple) else [split(own, "^") or [own] for own in split(key, ",")]
        ):
            names = tuple(dict.fromkeys(find_column(own, columns, option) for own in item))
            found.setdefault(frozenset(names), names)
    return list(found.values())


def listing(names: Iterable[object], most: int = 10) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
