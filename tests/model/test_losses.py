"""Other losses and penalties through tables, against statsmodels and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from made_up_tables import design_matrix, in_small_pieces, shops, terms
from sklearn import metrics
from sklearn.linear_model import ElasticNet

import steepest
from steepest import InputError

SHOPS = shops(400)
FEATURES = SHOPS.drop(columns="sales")
X = design_matrix(FEATURES)
GOOD = SHOPS.sales > 1000


@pytest.fixture(params=["in memory", "streamed"], autouse=True)
def either_way(request):
    with in_small_pieces(*((10**6, 10**9) if request.param == "in memory" else ())):
        yield


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (2.5, 10), (False, True), ("no", "yes")])
@pytest.mark.parametrize("features", [list(FEATURES), ["change"]])
@pytest.mark.parametrize("ascending", [True, False])
def test_logistic_with_labels_of_any_type(labels, features, ascending):
    frame = FEATURES[features].assign(good=np.array(labels)[GOOD * 1])
    model = steepest.fit(frame.sort_values("good", ascending=ascending), loss="logistic")
    peer = sm.Logit(GOOD * 1.0, design_matrix(FEATURES[features])).fit(disp=False)
    assert terms(model) == pytest.approx(peer.params.to_dict(), rel=1e-5)
    chance = peer.predict()
    assert model.predict(frame) == pytest.approx(chance, abs=1e-6)
    assert (model.classify(frame) == np.array(model.classes)[(chance > 0.5) * 1]).all()
    expected = {"log_loss": metrics.log_loss(GOOD, chance), "auc": metrics.roc_auc_score(GOOD, chance)}
    expected["accuracy"] = metrics.accuracy_score(GOOD, chance > 0.5)
    assert model.scores == pytest.approx(expected)
    assert model.evaluate(frame).scores == pytest.approx(expected)


def test_poisson_with_an_exposure_or_its_logarithm():
    years = np.resize([0.5, 1, 4], len(SHOPS))
    claims = np.random.default_rng(1).poisson(years * np.exp(SHOPS.change / 6000))
    peer = sm.GLM(claims, X, sm.families.Poisson(), exposure=years).fit(tol=1e-13)
    for role, column in (("exposure", years), ("offset", np.log(years))):
        frame = FEATURES.assign(claims=claims, years=column)
        model = steepest.fit(frame, loss="poisson", **{role: "years"})
        assert terms(model) == pytest.approx(peer.params.to_dict(), rel=1e-5)
        assert model.predict(frame) == pytest.approx(peer.fittedvalues.to_numpy(), rel=1e-6)
        assert model.scores["deviance"] == pytest.approx(peer.deviance / len(frame))


def test_huber_reaches_the_minimum_at_its_threshold():
    frame = SHOPS.assign(sales=SHOPS.sales.mask(SHOPS.index % 20 == 0, 1e5))
    model = steepest.fit(frame, loss="huber", threshold=900)
    pull = np.clip(frame.sales - model.predict(frame), -900, 900)
    assert np.abs(X.T @ pull / np.linalg.norm(X, axis=0)).max() < 1e-3 * np.linalg.norm(pull)
    assert model.threshold == 900
    assert 800 < steepest.fit(frame, loss="huber").threshold < 1600


def test_the_penalty_is_on_standardised_coefficients_unless_switched_off():
    features = X.iloc[:, 1:]
    deviations = features.std(ddof=0).where(features.nunique() > 2, 1)  # Indicators stay as they are.
    for standardize, scale in ((None, deviations), (False, 1)):
        model = steepest.fit(SHOPS, alpha=100, l1_ratio=0.999, standardize=standardize)
        peer = ElasticNet(100, l1_ratio=0.999, tol=1e-14, max_iter=10**5).fit(features / scale, SHOPS.sales)
        assert model.coefficients == pytest.approx(
            (pd.Series(peer.coef_, features.columns) / scale).to_dict(), rel=1e-5
        )
        assert 0 in model.coefficients.values()


def test_the_cross_validated_path_is_kept_and_saved(tmp_path):
    model = steepest.fit(SHOPS, alpha="cv", l1_ratio=1, folds=4, out=tmp_path / "m.json")
    best = model.cv.loss.argmin()
    assert model.alpha == model.cv.alphas[best]
    assert model.coef == pytest.approx(model.cv.coefs[best])
    assert terms(model) == pytest.approx(terms(steepest.fit(SHOPS, alpha=model.alpha, l1_ratio=1)))
    saved = steepest.load(tmp_path / "m.json").cv
    assert saved.fold_losses.shape[1] == 4
    assert all((getattr(saved, name) == values).all() for name, values in vars(model.cv).items())


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (SHOPS.index / 3, {"loss": "logistic"}, "column 'y'.*text or whole numbers"),
        ("yes", {"loss": "logistic"}, "'yes' in every row"),
        (np.where(SHOPS.index == 350, -2, 1), {"loss": "poisson"}, "row 351, column 'y'.*0 or more, not -2"),
        (1, {"loss": "poisson", "exposure": "change"}, "column 'change': the exposure"),
        (GOOD, {"loss": "logistic", "solver": "exact"}, "'exact' cannot serve the logistic loss"),
        (1, {"threshold": 2}, "--loss huber"),
    ],
)
def test_what_a_loss_cannot_take_is_refused_by_name(y, options, message):
    with pytest.raises(InputError, match=message):
        steepest.fit(FEATURES.assign(y=y), **options)


def test_separable_classes_are_reported():
    with pytest.warns(steepest.ConvergenceWarning):
        model = steepest.fit(FEATURES.assign(y=SHOPS.change > 0), loss="logistic", alpha=0)
    assert not model.converged and np.isfinite(model.coef).all()
    assert "separa" in " ".join(model.notes)


def test_a_lasso_without_a_strength_gets_a_note():
    notes = steepest.fit({"x": [1, 2, 3], "y": [2, 4, 7]}, l1_ratio=1).notes
    assert any("does nothing without --alpha" in note for note in notes)
