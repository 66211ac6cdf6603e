import numpy as np
import pytest
from numpy.testing import assert_allclose

from steepest import LinearRegression
from steepest.core import tiles


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "WIDE", 50)
    monkeypatch.setattr(tiles, "_SIDE", 32)


@pytest.mark.parametrize("size", [50, 64, 101])
@pytest.mark.parametrize("threads", [1, 3])
def test_products_and_factors_in_tiles_equal_whole_ones(size, threads):
    z, gram = np.random.default_rng(size).normal(size=(150, size)), np.zeros((size, size))
    for part in np.split(z, 2):
        tiles.add_products(gram, part, threads)
    tiles.mirror(gram)
    assert_allclose(gram, z.T @ z, atol=1e-11)
    assert_allclose(tiles.cholesky(gram.T.copy("F"), threads), np.linalg.cholesky(gram).T, atol=1e-11)
    gram[-1, -1] = 0
    assert tiles.cholesky(gram.T, threads) is None


@pytest.mark.parametrize("shape", [(900, 320), (400, 300), (90, 320)])
def test_a_fit_in_tiles_gives_the_fitted_values_of_an_svd(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, 1, shape), rng.normal(size=shape[0])
    X[:, 0] = X[:, 1] if shape[0] == 400 else X[:, 0]
    ones = np.column_stack([X, np.ones(len(X))])
    fitted = LinearRegression("exact", n_jobs=2).fit(X, y).predict(X)
    assert_allclose(fitted, ones @ np.linalg.lstsq(ones, y)[0], atol=1e-7)
