"""Made-up panels, and their fits with a dense column for every level."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

FAMILIES = {
    "squared": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "logistic": sm.families.Binomial(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}


def panel(seed=0, rows=600, sizes=(30, 12, 4), loss="squared"):
    """The effects are a, b and c, and the features x and z go with them."""
    rng = np.random.default_rng(seed)
    codes = {name: rng.integers(size, size=rows) for name, size in zip("abcd", sizes, strict=False)}
    effect = sum(0.4 * rng.normal(size=own.max() + 1)[own] for own in codes.values())
    x, z = rng.normal(size=(2, rows)) + effect
    eta = 0.5 * x - 0.3 * z + effect
    y = {
        "squared": eta + rng.normal(size=rows),
        "poisson": rng.poisson(np.exp(eta + 1)),
        "logistic": rng.random(rows) < 1 / (1 + np.exp(-eta)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
    }[loss]
    more = {"w": rng.uniform(0.5, 2, rows), "g": rng.integers(15, size=rows)}
    return pd.DataFrame(codes | more | {"x": x, "z": z, "y": y * 1.0})


def indicators(frame, effects):
    """Independent columns with the span of all the levels' indicators."""
    from scipy.linalg import qr

    dummies = np.hstack([pd.get_dummies(frame[name]).to_numpy(float) for name in effects])
    return dummies[:, qr(dummies, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(dummies)]]


def dense_fit(frame, effects, loss="squared", weights=None, features=("x", "z"), offset=None, **errors):
    X, y = np.column_stack([frame[list(features)], indicators(frame, effects)]), frame.y.to_numpy()
    weights = np.ones(len(y)) if weights is None else frame[weights].to_numpy()
    if loss == "squared":
        return sm.WLS(y, X, weights).fit(**errors)
    return sm.GLM(y, X, FAMILIES[loss], var_weights=weights, offset=offset).fit(tol=1e-13, **errors)


def assert_same(model, dense, features=("x", "z"), rtol=1e-6):
    assert model.converged
    np.testing.assert_allclose(
        [model.coefficients[own] for own in features], dense.params[: len(features)], rtol
    )
    np.testing.assert_allclose([model.std_errors[own] for own in features], dense.bse[: len(features)], rtol)
