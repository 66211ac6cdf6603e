"""Average marginal effects with their errors, against statsmodels. The fits are not timed."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import steepest
from benchmarks.harness import HEADER, measure, report

NUMBERS = " + ".join(f"x{at}" for at in range(10))
CASES = (  # title, formula, loss, statsmodels' fit
    ("Logistic, 1M × 10", f"b ~ {NUMBERS}", "logistic", smf.logit),
    ("Poisson, 1M × 10", f"n ~ {NUMBERS}", "poisson", smf.poisson),
    ("Logistic, 1M rows, 3 numbers and 2 of 0 or 1", "b ~ x0 + x1 + x2 + d0 + d1", "logistic", smf.logit),
)


def _table(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"x{at}": rng.normal(size=rows) for at in range(10)})
    table = table.assign(d0=rng.integers(0, 2, rows), d1=rng.integers(0, 2, rows))
    eta = table.sum(axis=1) / 5
    return table.assign(b=1 * (rng.logistic(size=rows) < eta), n=rng.poisson(np.exp(eta)))


def _compare(table, title, formula, loss, fit):
    model, peer = steepest.fit(table, formula=formula, loss=loss), fit(formula, table).fit(disp=0)
    own, other = (
        measure(lambda: model.margins(table)),
        measure(lambda: peer.get_margeff(dummy="d0" in formula)),
    )
    found, expected = own.result, other.result
    np.testing.assert_allclose(
        [found.estimates, found.std_errors], [expected.margeff, expected.margeff_se], 1e-4
    )
    report(title, own, {"statsmodels": other}, lambda _: 1.0, 10)


def run(words):
    print(HEADER)
    table = _table(1_000_000)
    for case in CASES:
        if words in case[0]:
            _compare(table, *case)
