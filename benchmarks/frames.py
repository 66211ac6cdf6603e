"""`steepest.fit`, `predict` and `score` on data frames in memory. The frames are made up.

Unpenalised fits by steepest include their standard errors and scores. The peers' do not.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import polars_ols  # noqa: F401  (It adds `least_squares` to expressions.)
from glum import GeneralizedLinearRegressor
from sklearn import linear_model, metrics
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import steepest
from benchmarks.harness import HEADER, measure, report

Frame = Any
_LOSSES = {
    "squared": metrics.mean_squared_error,
    "logistic": metrics.log_loss,
    "poisson": metrics.mean_poisson_deviance,
}


def made_up(
    library: str,
    rows: int,
    columns: int,
    levels: tuple[int, ...] = (),
    dtype: str = "float64",
    labels: str = "category",
    loss: str = "squared",
    weighted: bool = False,
) -> Frame:
    """Columns x0… of z-scores (unless they are integers), categories c0…, the target y and weights w."""
    random = np.random.default_rng(rows + columns)
    shared, eta, cells = random.standard_normal(rows), np.zeros(rows), {}
    for at in range(columns):
        x = random.standard_normal(rows) + 0.5 * shared
        x = (x - x.mean()) / x.std()
        eta += x * (random.normal() * (at % 3 < 2) / np.sqrt(2 * columns))
        cells[f"x{at}"] = (x * 100 if "int" in dtype else x).astype(dtype)
    for at, count in enumerate(levels):
        codes = random.integers(count, size=rows)
        eta += 0.3 * random.normal(size=count)[codes]
        names = pl.Series([f"level {code}" for code in range(count)]).gather(codes)
        cells[f"c{at}"] = names.cast(pl.Categorical) if labels == "category" else names
    draws = {
        "squared": lambda: eta + random.standard_normal(rows),
        "logistic": lambda: (random.logistic(eta) > 0).astype(np.int64),
        "poisson": lambda: random.poisson(np.exp(eta)),
    }
    frame = pl.DataFrame(
        cells | {"y": draws[loss]()} | ({"w": random.uniform(1, 5, rows)} if weighted else {})
    )
    return frame.to_pandas() if library == "pandas" else frame


def _named(frame: Frame, initials: str) -> list[str]:
    return [name for name in frame.columns if name[0] in initials]


def _features(frame: Frame) -> Frame:
    return frame[_named(frame, "xc")]


def _weights(frame: Frame) -> np.ndarray | None:
    return frame["w"].to_numpy() if "w" in frame.columns else None


def _scikit_learn(estimator: Any, frame: Frame, sparse: bool = False) -> Any:
    if not (categories := _named(frame, "c")):
        return estimator.fit(_features(frame), frame["y"], sample_weight=_weights(frame))
    encoder = OneHotEncoder(drop="first", sparse_output=sparse)
    columns = make_column_transformer((encoder, categories), remainder="passthrough")
    return make_pipeline(columns, estimator).fit(_features(frame), frame["y"])


def _glum(frame: Frame, family: str = "normal", **options: Any) -> Any:
    features = _features(frame)
    if isinstance(frame, pd.DataFrame):
        features = features.astype(dict.fromkeys(_named(frame, "c"), "category"))
    model = GeneralizedLinearRegressor(family=family, drop_first=True, **{"alpha": 0} | options)
    return model.fit(features, frame["y"].to_numpy(), sample_weight=_weights(frame))


class _PolarsOls:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.names, weights = _named(frame, "x"), "w" if "w" in frame.columns else None
        fit = pl.col("y").least_squares.ridge(
            *self.names, alpha=1e-9, add_intercept=True, sample_weights=weights, mode="coefficients"
        )
        *coef, intercept = frame.select(fit).item().values()
        self.line = pl.sum_horizontal(pl.col(name) * c for name, c in zip(self.names, coef, strict=True))
        self.line += intercept

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        return frame.select(self.line).to_series().to_numpy()


def _ridge(frame: Frame) -> Any:
    return _scikit_learn(linear_model.Ridge(alpha=1e-9), frame)


PEERS: dict[str, Callable[[Frame], Any]] = {
    "Ridge": _ridge,
    "Ridge(400)": lambda frame: _scikit_learn(linear_model.Ridge(alpha=400), frame),
    "sparse Ridge": lambda frame: _scikit_learn(linear_model.Ridge(alpha=1e-9, tol=1e-6), frame, True),
    "polars-ols": _PolarsOls,
    "glum": _glum,
    "glum logistic": partial(_glum, family="binomial"),
    "glum Poisson": partial(_glum, family="poisson"),
    "LogisticRegression": lambda frame: _scikit_learn(linear_model.LogisticRegression(C=np.inf), frame),
    "PoissonRegressor": lambda frame: _scikit_learn(linear_model.PoissonRegressor(alpha=0), frame),
    "Lasso": lambda frame: _scikit_learn(linear_model.Lasso(0.01, precompute=True, tol=1e-8), frame),
    "LassoCV": lambda frame: linear_model.LassoCV(n_jobs=-1).fit(_features(frame), frame["y"]),
    "SGDRegressor": lambda frame: make_pipeline(StandardScaler(), linear_model.SGDRegressor()).fit(
        _features(frame), frame["y"]
    ),
}


def _fit(frame: Frame, **options: Any) -> Any:
    return steepest.fit(frame, "y", weights="w" if "w" in frame.columns else None, **options)


def _loss(frame: Frame, loss: str, model: Any) -> float:
    features = _features(frame)
    if isinstance(model, GeneralizedLinearRegressor) and isinstance(frame, pd.DataFrame):
        features = features.astype(dict.fromkeys(_named(frame, "c"), "category"))
    means = (
        model.predict_proba(features)[:, 1] if hasattr(model, "predict_proba") else model.predict(features)
    )
    return _LOSSES[loss](frame["y"].to_numpy(), np.float64(means), sample_weight=_weights(frame))


def _race(
    title: str, ours: Callable, peers: dict[str, Callable], loss: Callable, goal: float, **more: Any
) -> None:
    own = measure(ours, budget=0.4)
    report(title, own, {name: measure(work, budget=0.4) for name, work in peers.items()}, loss, goal, **more)


def _fits(title: str, frame: Frame, peers: list[str], tolerance: float = 1e-6, **options: Any) -> None:
    work = {name: partial(PEERS[name], frame) for name in peers}
    loss = partial(_loss, frame, options.get("loss", "squared"))
    _race(title, partial(_fit, frame, **options), work, loss, 2, tolerance=tolerance)


def _applies(title: str, frame: Frame, peers: list[str], method: str, rows: int | None = None) -> None:
    """The peers are handed only the columns that they need."""
    sample, new = frame.head(20_000), frame if rows is None else frame.head(rows)
    own, features, y = getattr(_fit(sample), method), _features(new), new["y"].to_numpy()
    arguments = (features, y) if method == "score" else (features,)
    work = {name: partial(getattr(PEERS[name](sample), method), *arguments) for name in peers}

    def loss(found: Any) -> float:
        return 1 - found if method == "score" else 1 + float(np.mean((found - y) ** 2))

    _race(title, partial(own, new), work, loss, 1, tolerance=1e-5)


def cases() -> Iterator[tuple[str, Callable[[], Frame], Callable[[str, Frame], None]]]:
    def fit(what: str, frame: Callable, peers: list[str], **options: Any) -> tuple:
        return f"Fit, {what}", frame, partial(_fits, peers=peers, **options)

    def apply(method: str, what: str, frame: Callable, peers: list[str], rows: int | None = None) -> tuple:
        return f"`{method}`, {what}", frame, partial(_applies, peers=peers, method=method, rows=rows)

    def pandas(*shape: Any, **options: Any) -> Callable:
        return partial(made_up, "pandas", *shape, **options)

    def polars(*shape: Any, **options: Any) -> Callable:
        return partial(made_up, "polars", *shape, **options)

    both, coded, million = ["Ridge", "polars-ols"], ["Ridge", "glum"], 1_000_000
    yield fit("pandas 500 × 13", pandas(500, 13), ["Ridge"])
    yield fit("Polars 500 × 13", polars(500, 13), both)
    yield fit("pandas 500 × 8, 3 of text", pandas(500, 8, (3, 5, 12), labels="text"), coded)
    yield fit("pandas 50k × 30", pandas(50_000, 30), ["Ridge"])
    yield fit("pandas 3M × 16", pandas(3 * million, 16), ["Ridge"])
    yield fit("Polars 3M × 16", polars(3 * million, 16), both)
    yield fit("Polars 5M × 1", polars(5 * million, 1), both)
    yield fit("pandas 1M × 40 float32", pandas(million, 40, dtype="float32"), ["Ridge"])
    yield fit("Polars 1M × 24 int16, weighted", polars(million, 24, dtype="int16", weighted=True), both)
    yield fit("ridge, pandas 400 × 5,000", pandas(400, 5000), ["Ridge(400)"], alpha=1.0)
    yield fit("Polars 12k × 1,500", polars(12_000, 1500), both)
    yield fit("pandas 1M × 10, 3 categories", pandas(million, 10, (4, 12, 30)), coded)
    yield fit("pandas 1M × 10, 3 of text", pandas(million, 10, (4, 12, 30), labels="text"), coded)
    yield fit("pandas 500k × 10, 2,000 levels", pandas(500_000, 10, (2000,)), ["sparse Ridge", "glum"])
    for rows, name in ((500, "500"), (400_000, "400k")):
        peers = ["LogisticRegression", "glum logistic"]
        yield fit(f"logistic, pandas {name} × 20", pandas(rows, 20, loss="logistic"), peers, loss="logistic")
    counts, peers = pandas(400_000, 10, (8, 50), loss="poisson"), ["PoissonRegressor", "glum Poisson"]
    yield fit("Poisson, pandas 400k × 10, 2 categories", counts, peers, loss="poisson")
    yield fit("lasso, pandas 300k × 60", pandas(300_000, 60), ["Lasso"], alpha=0.01, l1_ratio=1)
    yield fit(
        "lasso by cv, pandas 200k × 40",
        pandas(200_000, 40),
        ["LassoCV"],
        alpha="cv",
        l1_ratio=1,
        tolerance=1e-3,
    )
    yield fit("sgd, Polars 500k × 20", polars(500_000, 20), ["SGDRegressor"], solver="sgd")
    yield apply("predict", "pandas 1 × 13", pandas(500, 13), ["Ridge"], 1)
    yield apply("predict", "Polars 1 × 13", polars(500, 13), both, 1)
    yield apply("predict", "pandas 1 × 8, 3 categories", pandas(500, 8, (3, 5, 12)), coded, 1)
    yield apply("predict", "pandas 400 × 5,000", pandas(400, 5000), ["Ridge"])
    yield apply("predict", "pandas 10M × 8", pandas(10 * million, 8), ["Ridge"])
    yield apply("predict", "Polars 10M × 8", polars(10 * million, 8), both)
    yield apply("predict", "pandas 2M × 8, 3 categories", pandas(2 * million, 8, (4, 12, 30)), coded)
    yield apply("score", "pandas 2 × 13", pandas(500, 13), ["Ridge"], 2)
    yield apply("score", "Polars 10M × 8", polars(10 * million, 8), ["Ridge"])


def run(words: str) -> None:
    print(HEADER)
    for title, frame, race in cases():
        if words in title:
            with warnings.catch_warnings(action="ignore"):
                race(title, frame())
