"""Users' text, made safe and lined up for a terminal or a page."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With terminal codes, line breaks and direction overrides spelt out."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char)
    )


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Lines of a table whose first columns are on the `left` and whose others are on the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [min(60, max(map(_width, column))) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join(
            [*map(str.__add__, row[:left], gaps), *map(str.__add__, gaps[left:], row[left:])]
        ).rstrip()

    return list(map(line, rows))


def as_html(
    heading: Sequence[str],
    header: Sequence[Sequence[str]],
    rows: Sequence[Sequence[str]],
    footer: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> str:
    """A table for a notebook, with lines above and below it. The heading's first line is a title."""

    def each(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(printable(text))}</{tag}>" for text in texts)

    def paragraph(lines: Sequence[str]) -> str:
        return f"<p>{'<br>'.join(lines)}</p>" * bool(lines)

    head = "".join(f"<tr>{each('th', row)}</tr>" for row in header)
    body = "".join(f"<tr>{each('th', row[:1])}{each('td', row[1:])}</tr>" for row in rows)
    # The classes keep MathJax from reading a name with dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        + paragraph([each("span" if at else "strong", [line]) for at, line in enumerate(heading)])
        + f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        + paragraph([escape(printable(line)) for line in footer])
        + f"<ul>{each('li', notes)}</ul>" * bool(notes)
        + "</div>"
    )


def with_notes(results: str, notes: Sequence[str]) -> str:
    return "\n".join([results, *[""] * bool(notes), *(f"Note: {printable(note)}" for note in notes)])
