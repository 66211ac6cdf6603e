"""The public tables and NIST problems in ../shared/data, loaded without any of steepest's own readers."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "data"
needed = pytest.mark.skipif(not FOLDER.is_dir(), reason="the public data in ../shared/data is absent")

NIST_DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Longley": 1, "Filip": 10}
NIST_DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}


def nist(name):
    """X, y, whether there is an intercept, and certified estimates and standard errors, intercept first."""
    lines = (FOLDER / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array([line.split()[1:3] for line in lines[:60] if re.match(r"\s*B\d+\s", line)], float)
    data = np.loadtxt(lines[60:])
    X = np.hstack([data[:, 1:] ** power for power in range(1, NIST_DEGREES[name] + 1)])
    return X, data[:, 0], not name.startswith("NoInt"), *certified.T


def digits(found, certified):
    return -np.log10(max(np.max(np.abs(found / certified - 1)), 1e-15))


_SPACES = {"sep": r"\s+", "header": None}
_AIR = {"sep": ";", "decimal": ",", "na_values": ["-200", "-200,0"]}
TABLES = {  # file: reading options, target, columns to drop, R²
    "Boston.csv": ({}, "medv", [], 0.7406426641),
    "housing.data": (_SPACES, 13, [], 0.7406426641),
    "ex1data1.txt": ({"header": None}, 1, [], 0.7020315538),
    "ex1data2.txt": ({"header": None}, 2, [], 0.7329450180),
    "california_housing.csv": ({}, "median_house_value", [], 0.6464638320),
    "winequality-red.csv": ({"sep": ";"}, "quality", [], 0.3605517030),
    "auto-mpg.data": (_SPACES | {"na_values": "?"}, 0, [8], 0.8214780765),
    "ames_train.csv": ({"keep_default_na": False, "na_values": "NA"}, "SalePrice", ["Id"], 0.9374228265),
    "diamonds.csv": ({}, "price", [], 0.9197914951),
    "hour.csv": ({}, "cnt", ["instant", "dteday", "casual", "registered"], 0.3888583906),
    "AirQualityUCI.csv": (_AIR, "C6H6(GT)", ["Date", "Time", "NMHC(GT)"], 0.9787540436),
    "Advertising.csv": ({"index_col": 0}, "Sales", [], 0.8972106382),
    "abalone.csv": ({"header": None}, 8, [], 0.5378844030),
    "ENB2012_data.xlsx": ({}, "Y1", ["Y2"], 0.9162021649),
    "SeoulBikeData.csv": ({"encoding": "latin-1"}, "Rented Bike Count", ["Date"], 0.5504403825),
}


@cache
def table(name):
    """Raw, unscaled X and y, with text as indicator columns."""
    options, target, drop, _ = TABLES[name]
    read = pd.read_excel if name.endswith("xlsx") else pd.read_csv
    frame = read(FOLDER / "tables" / name, **options).drop(columns=drop).dropna(axis=1, how="all")
    frame = pd.get_dummies(frame, drop_first=True, dummy_na=True, dtype=float).dropna()
    y = frame.pop(target).to_numpy(float)
    return frame.loc[:, frame.nunique() > 1].to_numpy(float), y
