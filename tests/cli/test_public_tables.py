"""Public tables, byte for byte as people saved them, against answers from pandas, NumPy and statsmodels."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from public_data import FOLDER, needed

import steepest
from steepest.cli import main

TABLES = FOLDER / "tables"
pytestmark = needed


def run(line):
    file, *options = shlex.split(line)
    return CliRunner().invoke(main, ["fit", str(TABLES / file), *options], catch_exceptions=False)


def fitted(line):
    result = run(line + " --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


SEOUL = 'SeoulBikeData.csv --target "Rented Bike Count" --drop Date'
AIR = 'AirQualityUCI.csv --target "C6H6(GT)" --drop "Date,Time,NMHC(GT)" --na=-200'


@pytest.mark.parametrize(
    ("line", "rows", "r2"),
    [
        ("Boston.csv --target medv", 506, 0.7406426641),
        ("housing.data", 506, 0.7406426641),
        ("housing_scale --format svmlight", 506, 0.7406426586),
        ("ex1data1.txt", 97, 0.7020315538),
        ("ex1data2.txt", 47, 0.7329450180),
        ("california_housing.csv --target median_house_value", 20433, 0.6464638320),
        ("winequality-red.csv --target quality", 1599, 0.3605517030),
        ("auto-mpg.data --target 1 --drop 9", 392, 0.8214780765),
        ("ames_train.csv --target SalePrice --drop Id", 1121, 0.9374228265),
        ("diamonds.csv --target price", 53940, 0.9197914951),
        ("hour.csv --target cnt --drop instant,dteday,casual,registered", 17379, 0.3888583906),
        (AIR, 6941, 0.9787540436),
        ("Advertising.csv --target Sales", 200, 0.8972106382),
        ("abalone.csv", 4177, 0.5378844030),
        ("ENB2012_data.xlsx --target Y1 --drop Y2", 768, 0.9162021649),
        ('auto.dta --formula "price ~ mpg + weight + foreign"', 74, 0.4995593890),
        (SEOUL + " --encoding latin-1", 8760, 0.5504403825),
    ],
)
def test_least_squares(line, rows, r2):
    model = fitted(line)
    assert model["rows_used"] == rows
    assert model["r2"] == pytest.approx(r2, abs=1e-9)


@pytest.mark.parametrize("solver", ["exact", "gd", "sgd", "minibatch"])
def test_each_solver_prints_the_fit_and_agrees_with_python(solver):
    line = f"Boston.csv --target medv --solver {solver}"
    assert "R² 0.7406" in run(line).stdout
    held = run(line + " --test-size 0.25").stdout.splitlines()[-1]
    assert all(word in held for word in ("Held out", "R²", "RMSE", "MAE"))
    model = steepest.fit(TABLES / "Boston.csv", target="medv", solver=solver, test_size=0.25)
    assert fitted(line + " --test-size 0.25") == model.to_dict()


def test_a_leaked_target_is_named():
    notes = " ".join(fitted("hour.csv --target cnt")["notes"])
    assert "perfect: 'cnt' follows exactly from casual and registered." in notes


def test_dependent_columns_are_named():
    notes = fitted("ENB2012_data.xlsx --target Y1 --drop Y2")["notes"]
    assert any(all(name in note for name in ("X2", "X3", "X4")) for note in notes)


def test_value_labels_are_levels():
    assert fitted("auto.dta --target price --features foreign")["baselines"] == {"foreign": "Domestic"}


def test_monthly_and_annual_factors_are_not_pooled():
    result = run("F-F_Research_Data_Factors.CSV --target HML --features Mkt-RF,SMB")
    assert result.exit_code == 1 and "row 1143: a second table begins here" in result.stderr


def test_another_encoding_is_not_guessed():
    result = run(SEOUL)
    assert result.exit_code == 1
    assert "--encoding" in result.stderr


@pytest.mark.parametrize(
    ("line", "expected", "tolerance"),
    [
        ("ex2data1.txt --loss logistic", [-25.16133357, 0.20623171, 0.20147160], 1e-7),
        ("Crabs.dat --target sat --features width --loss poisson", [-3.30475724, 0.16404509], 1e-7),
        ("ex1data1.txt --solver gd --learning-rate 0.01 --max-iter 1500", [-3.6303, 1.1664], 5e-5),
    ],
)
def test_published_coefficients(line, expected, tolerance):
    model = fitted(line)
    assert [model["intercept"], *model["coefficients"].values()] == pytest.approx(expected, abs=tolerance)


def test_sparse_logistic_reaches_the_objective_of_scikit_learn():
    from sklearn.datasets import load_svmlight_file
    from sklearn.linear_model import LogisticRegression

    X, y = load_svmlight_file(TABLES / "a9a")
    peer = LogisticRegression(C=1 / (y.size * 1e-4), solver="newton-cholesky", tol=1e-10).fit(X.toarray(), y)
    model = fitted("a9a --format svmlight --loss logistic --alpha 1e-4 --no-standardize")

    def objective(coef, intercept):
        return np.logaddexp(0, -y * (X @ coef + intercept)).mean() + 1e-4 / 2 * coef @ coef

    assert model["classes"] == [-1, 1]
    ours = objective(np.array(list(model["coefficients"].values())), model["intercept"])
    assert ours <= objective(peer.coef_[0], peer.intercept_[0]) * (1 + 1e-6)
