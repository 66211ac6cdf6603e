"""Every link of every family, Tweedie's powers, the negative binomial and binomial shares."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.metrics import d2_tweedie_score

import steepest
from steepest import ConvergenceWarning, GeneralizedLinearRegression, InputError, LogisticRegression
from steepest.data.arithmetic import arithmetic
from steepest.data.blocks import Block
from steepest.data.pointwise import Predictor
from steepest.solvers.objective import Objective

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels.*")

links = sm.families.links
LINKS = {"log": links.Log, "identity": links.Identity, "inverse": links.InversePower}
LINKS |= {"logit": links.Logit, "probit": links.Probit, "cloglog": links.CLogLog}
PEERS = {"poisson": sm.families.Poisson, "gamma": sm.families.Gamma}
PEERS |= {"logistic": sm.families.Binomial, "binomial": sm.families.Binomial}
CASES = [
    {"loss": loss, "link": link.name} | more
    for loss, more in [
        *((loss, {}) for loss in PEERS),
        ("negative-binomial", {"dispersion": 0.3}),
        *(("tweedie", {"power": power}) for power in (0, 1, 1.3, 2, 3)),
    ]
    for link in Objective(loss=loss, **more).family.links
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
GROUPS = [0] * 4 + [1] * 4


def peer_family(loss, link, power=None, dispersion=None):
    if loss == "tweedie":
        return sm.families.Tweedie(LINKS[link](), power)
    if loss == "negative-binomial":
        return sm.families.NegativeBinomial(LINKS[link](), dispersion)
    return PEERS[loss](LINKS[link]())


def drawn(case, rows=400):
    rng, loss, link = np.random.default_rng(0), case["loss"], LINKS[case["link"]]()
    X = rng.random((rows, 3))
    low, high = link(np.array([0.15, 0.7] if loss in ("logistic", "binomial") else [2.0, 9.0]))
    mean = link.inverse(low + (high - low) * (X @ [0.6, 0.3, 0.1]))
    if loss in ("logistic", "binomial"):
        trials = 1 if loss == "logistic" else 6
        return X, rng.binomial(trials, mean) / trials
    if loss in ("poisson", "negative-binomial") or 1 <= case.get("power", 0) < 2:
        return X, rng.poisson(rng.gamma(4, mean / 4)).astype(float)
    return X, rng.gamma(5, mean / 5)


def estimator(case, solver="auto", **more):
    if case["loss"] == "logistic":
        return LogisticRegression(solver, link=case["link"], **more)
    return GeneralizedLinearRegression(solver, **case, **more)


@every_case
def test_estimates_errors_and_intervals_are_those_of_statsmodels(case, tmp_path):
    X, y = drawn(case)
    weights, shift = 1.0 + np.arange(y.size) % 3, np.arange(y.size) % 2 / 100
    table = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "w": weights, "shift": shift, "y": y}
    steepest.fit(table, "y", weights="w", offset="shift", out=tmp_path / "m.json", **case)
    summary = (model := steepest.load(tmp_path / "m.json")).summary()
    glm = sm.GLM(y, sm.add_constant(X), peer_family(**case), var_weights=weights, offset=shift)
    peer = glm.fit(tol=1e-13, tol_criterion="params", start_params=1.01 * summary.estimates)
    assert model.converged and model.link == case["link"]
    assert_allclose(summary.estimates, peer.params, atol=1e-5 * peer.bse.min())
    assert_allclose(summary.std_errors, peer.bse, rtol=1e-6)
    assert summary.statistics["total_deviance"] == pytest.approx(peer.deviance)
    assert summary.statistics["null_deviance"] == pytest.approx(peer.null_deviance)
    bounds = model.predict(table, interval=0.9)
    assert_allclose(bounds.prediction, peer.fittedvalues, rtol=1e-6)
    assert ((bounds.mean_lower < bounds.prediction) & (bounds.prediction < bounds.mean_upper)).all()
    if bounds.lower is not None:
        assert ((bounds.lower <= bounds.prediction) & (bounds.prediction < bounds.upper)).all()


@every_case
def test_descents_and_penalties_reach_the_optimum(case):
    X, y = drawn(case)
    family = peer_family(**case)

    def objective(model):
        coef = np.ravel(model.coef_)
        loss = family.deviance(y, family.link.inverse(X @ coef + model.intercept_)) / (2 * y.size)
        return loss + 1e-3 * (np.abs(coef).sum() / 2 + coef @ coef / 4)

    best = estimator(case, alpha=1e-3, l1_ratio=0.5).fit(X, y)
    least = objective(best)
    for solver in ("gd", "sgd", "minibatch"):
        model = estimator(case, solver, alpha=1e-3, l1_ratio=0.5).fit(sparse.csr_array(X), y)
        assert model.converged_ and objective(model) == pytest.approx(least, rel=1e-6)
    for nudge in np.vstack([np.eye(3), -np.eye(3)]) * 1e-4:
        best.coef_ = best.coef_ + nudge
        assert objective(best) > least
        best.coef_ = best.coef_ - nudge


@every_case
def test_compiled_formulas_agree_with_numpy(case):
    (X, y), family = drawn(case), Objective(**case).family
    eta = family.link.of(
        np.geomspace(1e-12, 0.999 if family.limits[1] == 1 or family.span[1] == 0 else 1e6, 400)
    )
    predictor = Predictor(np.zeros((1, 3)), np.zeros(1))
    for at in (slice(100), slice(300, 400)):
        plain, compiled = (
            arithmetic(Block(X[at], y[at, None], offset=eta[at], compiled=own)).loss_sums(family, predictor)
            for own in (False, True)
        )
        for expected, found in zip(plain, compiled, strict=True):
            assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.parametrize("link", ["log", "identity", "inverse"])
@pytest.mark.parametrize("power", [0, 2, 2.5])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_targets_units_do_not_matter(link, power, unit):
    case = {"loss": "tweedie", "link": link, "power": power}
    X, y = drawn(case)
    plain, scaled = (estimator(case).fit(X, own) for own in (y, y * unit))
    assert_allclose(scaled.predict(X), plain.predict(X) * unit, rtol=1e-6)
    tests = (model.summary(X, own).test_statistics[1:] for model, own in ((plain, y), (scaled, y * unit)))
    assert_allclose(*tests, rtol=1e-5)
    assert plain.score(X, y) == pytest.approx(d2_tweedie_score(y, plain.predict(X), power=power))


@pytest.mark.parametrize("link", ["identity", "inverse"])
def test_a_bounded_link_needs_no_intercept(link):
    X, y = drawn(case := {"loss": "gamma", "link": link})
    model = estimator(case, fit_intercept=False).fit(X, y)
    peer = sm.GLM(y, X, peer_family(**case)).fit(tol=1e-13, start_params=1.01 * model.coef_)
    assert_allclose(model.summary(X, y).std_errors, peer.bse, rtol=1e-5)
    with pytest.raises(InputError, match="Fit an intercept"):
        model.fit(X - 0.5, y)


@pytest.mark.parametrize(
    ("case", "y"),
    [
        ({"loss": "poisson", "link": "identity"}, [0, 0, 0, 0, 1, 4, 9, 12]),
        ({"loss": "logistic", "link": "log"}, [0, 0, 1, 0, 1, 1, 1, 1]),
    ],
)
def test_a_fit_at_the_edge_of_its_link_says_so(case, y):
    with pytest.warns(ConvergenceWarning, match="against the edge"):
        model = estimator(case).fit(np.arange(8.0)[:, None], y)
    assert not model.converged_ and model.n_iter_ < 100


def test_options_that_a_loss_lacks_are_refused():
    table = {"x": GROUPS, "y": [1, 2, 3, 6, 4, 8, 12, 36]}
    for options, message in [
        ({"loss": "poisson", "link": "probit"}, "poisson loss's link must be one of 'log', 'identity'"),
        ({"loss": "tweedie", "power": 0.5}, "0, or 1 or more"),
        ({"loss": "gamma", "power": 2}, "power needs --loss tweedie"),
        ({"loss": "gamma", "link": "inverse", "exposure": "x"}, "needs the log link"),
    ]:
        with pytest.raises(InputError, match=message):
            steepest.fit(table, "y", **options)


def test_tweedie_errors_use_pearsons_dispersion():
    model = steepest.fit({"x": GROUPS, "y": [0, 0, 1, 3, 0, 4, 8, 12]}, loss="tweedie", power=1.5)
    assert model.coefficients["x"] == pytest.approx(np.log(6))
    assert model.std_errors["x"] == pytest.approx(0.819426, abs=1e-6)


@pytest.mark.parametrize("case", [{"loss": "poisson", "link": "log"}, {"loss": "logistic", "link": "logit"}])
def test_errors_by_pearsons_dispersion(case):
    X, y = drawn(case)
    summary = estimator(case).fit(X, y).summary(X, y, errors="pearson")
    peer = sm.GLM(y, sm.add_constant(X), peer_family(**case)).fit(scale="X2", use_t=True, tol=1e-13)
    assert_allclose(summary.std_errors, peer.bse, rtol=1e-6)
    assert_allclose(summary.p_values, peer.pvalues, rtol=1e-4)
    assert "aic" not in summary.statistics and not summary.notes


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize(("level", "k"), [(0, 2.0), (2, 0.3), (8, 0.002)])
def test_the_negative_binomials_dispersion_has_the_greatest_likelihood(solver, level, k):
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(1500, 2)), rng.uniform(0.1, 3, 1500)
    y = rng.poisson(rng.gamma(1 / k, k * years * np.exp(level + X @ [0.5, -0.2])))
    model = GeneralizedLinearRegression(solver, loss="negative-binomial").fit(X, y, exposure=years)
    found, mean = model.dispersion_, model.predict(X, exposure=years)
    lower, best, higher = (
        stats.nbinom.logpmf(y, 1 / own, 1 / (1 + own * mean)).sum()
        for own in found * np.array([0.999, 1, 1.001])
    )
    assert lower < best > higher and found == pytest.approx(k, rel=0.2)
    family = sm.families.NegativeBinomial(alpha=found)
    peer = sm.GLM(y, sm.add_constant(X), family, exposure=years).fit(tol=1e-13)
    summary = model.summary(X, y, exposure=years)
    assert_allclose(summary.std_errors, peer.bse, rtol=1e-5)
    assert summary.statistics["log_likelihood"] == pytest.approx(peer.llf)
    assert summary.statistics["aic"] == pytest.approx(peer.aic + 2)
    assert model.score(X, y, exposure=years) == pytest.approx(
        1 - peer.deviance / peer.null_deviance, abs=1e-5
    )


def test_counts_with_no_overdispersion_give_the_poisson_fit():
    model = steepest.fit({"x": GROUPS, "y": [2, 3, 2, 3, 5, 6, 5, 6]}, loss="negative-binomial")
    assert model.converged and model.dispersion == 0 and "this is the Poisson fit" in model.notes[-1]
    assert model.coefficients["x"] == pytest.approx(0.788457, abs=1e-6)
    assert model.std_errors["x"] == pytest.approx(0.381385, abs=1e-6)
    assert model.summary().statistics["log_likelihood"] == pytest.approx(-13.035934, abs=1e-6)


@pytest.mark.parametrize("loss", ["tweedie", "negative-binomial"])
def test_prediction_intervals_hold_their_level(loss, tmp_path):
    rng = np.random.default_rng(0)
    mean = np.exp(3 + (x := rng.normal(size=8000)) / 2)
    y = rng.gamma(rng.poisson(np.sqrt(mean) / 2), 2 * np.sqrt(mean))
    table = {"x": x, "y": y if loss == "tweedie" else rng.poisson(rng.gamma(3, mean / 3))}
    bounds = steepest.fit(table, loss=loss, report=tmp_path / "r.html").predict(table, interval=0.8)
    assert np.mean(table["y"] > bounds.upper) == pytest.approx(0.1, abs=0.015)
    assert np.mean(table["y"] < bounds.lower) < 0.115
