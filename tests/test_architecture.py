"""The rules of docs/architecture.md hold, and its recipe for a loss works."""

import ast
import dataclasses
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import generated
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import steepest
from steepest import families
from steepest.core.settings import Settings
from steepest.data.arithmetic import arithmetic
from steepest.data.arrays import Arrays
from steepest.data.blocks import Block, one_block
from steepest.data.pointwise import Predictor
from steepest.data.spill import Spill
from steepest.families.common.exponential import LogLinear
from steepest.fitting import fit
from steepest.kernels.tracing import compile_formula
from steepest.solvers.objective import Objective

ROOT = Path(__file__).parents[1]
SOURCES = [path for path in (ROOT / "src").rglob("*.py") if not path.name.startswith("__")]


def test_no_two_files_share_a_name():
    assert [name for name, count in Counter(path.name for path in SOURCES).items() if count > 1] == []


def test_no_code_outside_the_families_names_a_loss():
    """The word "quantile" is also an option's name, so it counts where something is compared with it."""
    options = {own.name for own in dataclasses.fields(Objective)}
    found = [
        f"{path.name}:{node.lineno}"
        for path in SOURCES
        if "families" not in path.parts
        for outer in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        for is_test in [isinstance(outer, ast.Compare | ast.MatchValue)]
        for node in (ast.walk(outer) if is_test else [outer])
        if isinstance(node, ast.Constant) and node.value in families.names()
        if is_test or node.value not in options
    ]
    assert found == []


def test_a_family_that_lacks_something_does_not_load():
    with pytest.raises(TypeError, match=r"'half' lacks allows, domain, information, .* variance"):

        class Half(LogLinear):
            name, title = "half", "Half"


def test_a_formula_that_cannot_be_compiled_is_refused_by_name():
    with pytest.raises(TypeError, match="cannot use tanh"):
        compile_formula(lambda y, eta, *_: (np.tanh(eta), y, y), 8)
    with pytest.raises(TypeError, match=r"np\.where"):
        compile_formula(lambda y, eta, *_: (y if y > 0 else eta, y, y), 8)


@pytest.mark.parametrize("loss", generated.LOSSES)
@pytest.mark.parametrize("order", "CF")
def test_a_formula_gives_the_same_sums_compiled_or_not(loss, order):
    X, y = generated.plain(loss, 203)
    X, weights = np.asarray(X / X.std(axis=0), order=order), np.arange(203.0) % 3
    X[0] = 1e300  # Its weight is 0.
    family = generated.LOSSES[loss].with_parameter(0.7)
    predictor = Predictor(np.linspace(-3, 2, 6)[None], np.ones(1), np.full(6, 0.1))
    with np.errstate(all="ignore"):
        found = []
        for compiled in (False, True):
            rows = arithmetic(Block(X, y[:, None], weights=weights, offset=weights / 9, compiled=compiled))
            more = rows.curvatures_and_norms(family, predictor, 0.3, np.ones(6), np.arange(6.0))
            found.append([*rows.loss_sums(family, predictor), *(own[1:] for own in more)])
    for plain, compiled in zip(*found, strict=True):
        assert_allclose(compiled, plain, rtol=1e-12)


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    code = re.search(r"## Adding a loss.*?```python\n(.*?)```", text, re.DOTALL)[1]
    (tmp_path / "inverse_gaussian.py").write_text(code, encoding="utf-8")
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(tmp_path)])
    return "inverse-gaussian", sm.families.InverseGaussian, lambda rng, mean: rng.wald(mean, 10)


@pytest.fixture
def gamma():
    return "gamma", sm.families.Gamma, lambda rng, mean: rng.gamma(4, mean / 4)


@pytest.mark.parametrize("case", ["recipe", "gamma"])
def test_one_file_gives_a_loss_its_scores_errors_intervals_and_report(case, request, tmp_path):
    (loss, peer, draw), rng = request.getfixturevalue(case), np.random.default_rng(0)
    x, shift = rng.normal(size=(2, 6000))
    table = {"x": x, "shift": shift / 5, "y": draw(rng, np.exp(0.3 * x + shift / 5))}
    train, new = ({name: own[at] for name, own in table.items()} for at in (slice(500), slice(500, None)))
    glm = sm.GLM(train["y"], sm.add_constant(x[:500]), peer(sm.families.links.Log()), offset=train["shift"])
    peer = glm.fit(tol=1e-14)

    steepest.fit(train, "y", loss=loss, offset="shift", out=tmp_path / "m.json", report=tmp_path / "r.html")
    model = steepest.load(tmp_path / "m.json")
    summary = model.summary()
    assert_allclose(summary.estimates, peer.params, rtol=1e-6)
    assert_allclose(summary.std_errors, peer.bse, rtol=1e-6)
    assert summary.statistics["log_likelihood"] == pytest.approx(peer.llf)
    assert summary.statistics["null_deviance"] == pytest.approx(peer.null_deviance)
    assert model.score(train) == pytest.approx(1 - peer.deviance / peer.null_deviance)
    assert f"{model.family.title} fit of y" in (tmp_path / "r.html").read_text(encoding="utf-8")

    bounds = model.predict(new, interval=0.9)
    assert np.mean((bounds.lower < new["y"]) & (new["y"] < bounds.upper)) == pytest.approx(0.9, abs=0.025)
    expected = peer.get_prediction(sm.add_constant(new["x"]), offset=new["shift"]).conf_int(alpha=0.1)
    assert_allclose(np.column_stack([bounds.mean_lower, bounds.mean_upper]), expected, rtol=1e-3)
    for solver in ("sgd", "gd"):
        descent = steepest.fit(train, "y", loss=loss, offset="shift", solver=solver)
        assert descent.coefficients == pytest.approx(model.coefficients, rel=1e-2)


def test_gamma_errors_use_pearsons_dispersion():
    model = steepest.fit({"x": [0] * 4 + [1] * 4, "y": [1, 2, 3, 6, 4, 8, 12, 36]}, loss="gamma")
    assert model.coefficients["x"] == pytest.approx(np.log(5))
    assert model.std_errors["x"] == pytest.approx(0.599382, abs=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_several_predictors_per_row_take_the_same_path(l1_ratio):
    X, _ = generated.plain()
    X /= X.std(axis=0)
    y = (X[:, :3] + np.random.default_rng(0).gumbel(size=(300, 3))).argmax(axis=1)
    objective = Objective(alpha=0.02, l1_ratio=l1_ratio, loss="logistic", classes=3)
    found = fit(Arrays(Block(X, y[:, None] * 1.0)), objective, Settings(tol=1e-12))
    peer = linear_model.LogisticRegression(
        C=1 / 6, l1_ratio=l1_ratio, solver="saga", tol=1e-10, max_iter=9999
    )
    assert found.converged
    assert_allclose(found.coef, peer.fit(X, y).coef_, atol=1e-5)


def test_named_arrays_stay_with_their_rows():
    rows = np.arange(10.0)
    block = Block(rows[:, None], rows[:, None], extras={"time": 2 * rows, "firm": rows.astype(np.uint64)})
    spill = Spill()
    spill.append(one_block([block.slice(5, 10), block.take(np.array([3, 1]))]))
    back = spill.read([(1, 3), (5, 7)])
    spill.close()
    assert_array_equal(back.extras["time"], [12, 14, 6, 2])
    assert_array_equal(back.extras["firm"], back.row_ids())


def test_a_million_cells_compile_nothing_for_any_loss():
    script = """
import sys, numpy as np, scipy.sparse, steepest
from steepest import families
rng = np.random.default_rng(0)
X = rng.normal(size=(50_000, 20))
y = 1.0 * (X[:, 0] + rng.normal(size=len(X)) > 0)
table = {"x": X[:900, 0], "town": rng.choice(list("abc"), 900), "y": y[:900] / 2 + 0.5}
for loss in families.names():
    steepest.fit(table, loss=loss, errors="hc3").predict(table, interval=None if loss == "huber" else 0.9)
    steepest.fit(table, loss=loss, alpha="cv")
for rows in (X, np.asfortranarray(X, "f4"), scipy.sparse.csr_array(X)):
    steepest.LogisticRegression().fit(rows, y).summary(rows, y)
    steepest.LinearRegression().fit(rows, X[:, 0]).score(rows, y)
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_damaged_kernel_cache_is_rebuilt(tmp_path):
    script = "import numpy as np, steepest.kernels.indices as k\n"
    script += "print(k.count_faults(*np.array([[0, 1], [0, 2]]), 1))"

    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", script], env=env, text=True)

    assert run() == "(1, 0)\n"
    for ending in ("*.nbc", "*.nbi"):
        (file,) = tmp_path.rglob(ending)
        file.write_bytes(file.read_bytes()[:40])
        assert run() == "(1, 0)\n" and file.stat().st_size > 40
