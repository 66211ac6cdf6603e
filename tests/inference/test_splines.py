"""bs and ns, against patsy and R, and the quantiles that place their knots."""

from contextlib import nullcontext
from functools import reduce
from unittest import mock

import numpy as np
import pytest
import statsmodels.formula.api as smf
from formula_tables import made_up
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import in_small_pieces

import steepest
from steepest import InputError
from steepest.data import order_statistics
from steepest.data.blocks import Block

FRAME = made_up()
CURVE = {"x": [1, 2, 4, 7, 11, 16, 22, 29], "y": [2, 1, 4, 3, 7, 5, 9, 6]}


@pytest.mark.parametrize("reading", [nullcontext, in_small_pieces])
@pytest.mark.parametrize(
    "formula",
    ["y ~ bs(x, df=7)", "y ~ bs(np.log(z), df=4, degree=2) * b", "y ~ bs(center(x), knots=[-1, 0.5])"],
)
def test_b_splines_are_those_of_patsy(formula, reading, tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    with reading():
        steepest.fit(tmp_path / "rows.csv", formula=formula, out=tmp_path / "model.json")
    model, peer = steepest.load(tmp_path / "model.json"), smf.ols(formula, FRAME).fit()
    assert sorted([model.intercept, *model.coef]) == pytest.approx(sorted(peer.params), rel=1e-7)
    assert model.predict(FRAME) == pytest.approx(peer.fittedvalues.to_numpy(), rel=1e-8)


def test_curves_go_on_past_their_knots_as_in_r():
    """The figures are those of R's lm and predict."""
    natural, new = steepest.fit(CURVE, formula="y ~ ns(x, 3)"), {"x": [-5, 10, 40]}
    assert natural.coef == pytest.approx([5.872005894, 7.515542830, 3.766446887])
    with pytest.warns(UserWarning, match=r"1 to 29, ns\(x, df=3\) goes on in a straight line: 2 rows"):
        assert natural.predict(new) == pytest.approx([-0.8148058701, 5.3048924560, 5.1640277378])
    with pytest.warns(UserWarning, match="as its outermost polynomial"):
        found = steepest.fit(CURVE, formula="y ~ bs(x, df=4)").predict(new)
    assert found == pytest.approx([-6.257039343, 4.856191843, -10.215753826])


def test_knots_count_copies_beside_offsets_and_absorbed_effects():
    model = steepest.fit(FRAME, formula="y ~ bs(x, df=5) + offset(z) | a", frequency="n")
    peer = smf.ols("I(y - z) ~ a + bs(x, df=5)", FRAME.loc[FRAME.index.repeat(FRAME.n)]).fit()
    assert model.coef == pytest.approx(peer.params.to_numpy()[-5:])


def test_tied_knots_merge(tmp_path):
    x = np.array([0] * 7 + [1, 2, 3, 4, 5])
    steepest.fit({"x": x, "y": x**3 - x}, formula="y ~ bs(x, df=6)", out=tmp_path / "model.json")
    model = steepest.load(tmp_path / "model.json")
    assert model.formula.learnt["bs(x, df=6): knots"] == [0, 2.25, 5]
    assert "bs(x, df=6) makes 4 features, since tied knots were merged." in model.notes
    with pytest.warns(UserWarning, match="Outside its knots"):
        assert model.predict({"x": [0.5, 7]}) == pytest.approx([-0.375, 336])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(x, df=2)", "df from 3"),
        ("ns(x, df=2.5)", "df from 1"),
        ("ns(x, df=3, knots=2)", "df or knots"),
        ("ns(x, knots=c(2, 9))", "knot at 9"),
        ("ns(x, 3, Boundary.knots=c(8, 9))", "two distinct values within"),
        ("ns(0 * x, 3)", "two distinct values"),
        ("ns(a, 3)", "'a' is a category"),
        ("ns(log(n - 1), 3)", "where 'n' is 1"),
    ],
)
def test_mistakes_are_named(term, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(FRAME, formula=f"y ~ {term}")


@given(
    st.lists(st.tuples(st.floats(-1e300, 1e300) | st.floats(1, 1 + 1e-14), st.integers(0, 3)), min_size=1),
    st.integers(1, 30),
)
def test_quantiles_are_exact_whatever_the_blocks(pairs, height):
    x, counts = np.array([*pairs, (1, 1)], float).T
    whole, shares = Block(x[:, None], x[:, None], weights=counts), np.array([0, 0.3, 0.5, 1])

    class Pieces:
        def reduce(self, summarise, merge):
            return reduce(merge, map(summarise, whole.slabs(height)))

    with mock.patch.object(order_statistics, "_BINS", 16):
        found = order_statistics.quantiles(Pieces(), lambda own: (own.y[:, 0], own.weights), shares)
    low, high = (np.quantile(x.repeat(counts.astype(int)), shares, method=way) for way in ("lower", "higher"))
    assert list(found) == list(low + shares * (counts.sum() - 1) % 1 * (high - low))
