"""The parts of a formula after a bar."""

import pytest

from steepest import InputError
from steepest.formulas.parsing import parse

COLUMNS = ["y", "x", "a", "b", "c", "price", "z1", "z2", "p|q"]


def parts(text):
    parsed = parse(text, COLUMNS, [])
    spelt = [
        [":".join(factor.text for factor in term) for term in terms]
        for terms in (parsed.terms, parsed.endogenous, parsed.instruments)
    ]
    return spelt[0], parsed.absorbed, *spelt[1:]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ x | a + b^c", (["x"], (("a",), ("b", "c")), [], [])),
        ("y~x|a|price~z1+z2", (["x"], (("a",),), ["price"], ["z1", "z2"])),
        ("y ~ x | log(price) ~ z1*z2", (["x"], (), ["log(price)"], ["z1", "z2", "z1:z2"])),
        ("y ~ 1 | 0 | price + x ~ z1 + z2", ([], (), ["price", "x"], ["z1", "z2"])),
        ("y ~ 1 | C(a) + b:c + c^b + `p|q`", ([], (("a",), ("b", "c"), ("p|q",)), [], [])),
        ("y ~ . | a^b | price ~ z1", (["x", "c", "z2", "`p|q`"], (("a", "b"),), ["price"], ["z1"])),
        ("y ~ I(a | b) + `p|q`", (["I(a | b)", "`p|q`"], (), [], [])),
    ],
)
def test_effects_and_instruments_are_told_from_the_features(text, expected):
    assert parts(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x |", "After a"),
        ("y ~ x | a | b", "After a"),
        ("y ~ x | price ~ z1 | a", "After a"),
        ("y ~ x | price ~", "After a"),
        ("y ~ x | price ~ 1", "Name what is instrumented"),
        ("y ~ x | a*b", "An absorbed effect is"),
        ("y ~ x | a[x]", "An absorbed effect is"),
        ("y ~ x | log(a)", "An absorbed effect is"),
        ("y ~ x | a +", "An absorbed effect is"),
        ("y ~ x | y", "its target"),
        ("y ~ x | firm", "firm"),
        ("y ~ x + (1 | a)", "random effect"),
        ("y ~ x + price | price ~ z1", "price is both"),
        ("y ~ x | price ~ x", "x is both"),
    ],
)
def test_parts_that_mean_nothing_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parts(text)
