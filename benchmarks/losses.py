"""The solver "auto" on penalties, cross-validation and the losses that have no closed form."""

from functools import partial

import numpy as np
import skglm
from glum import GeneralizedLinearRegressor
from sklearn import linear_model as sk

from benchmarks import problems
from benchmarks.harness import HEADER, compare
from steepest import LinearRegression, LogisticRegression, PoissonRegression

try:
    from sklearnex.linear_model import LogisticRegression as Intelex
except ImportError:  # It is built for x86-64 only.
    Intelex = None


def race(title, X, y, ours, makers, judge, goal):
    """Each peer runs at the loosest tolerance that reaches our objective."""
    best = judge(ours.fit(X, y))
    peers = {
        name: problems.loosest(lambda tol, make=make: make(tol).fit(X, y), judge, best)
        for name, make in makers.items()
    }
    compare(title, lambda: ours.fit(X, y), peers, judge, goal)


def elastic_net(title, rows, columns, l1_ratio):
    tall = rows > columns
    X, y = problems.dense(
        rows, columns, support=columns // 2 if tall else 50, correlation=0.9 if tall else 0.6
    )
    X = X if tall else np.asfortranarray(X)
    penalty = {"alpha": 0.005 if tall else 0.02, "l1_ratio": l1_ratio}
    makers = {
        "scikit-learn": lambda tol: sk.ElasticNet(**penalty, precompute=tall, tol=tol, max_iter=10**5),
        "skglm": lambda tol: skglm.ElasticNet(**penalty, tol=tol),
    }
    if tall:
        makers["glum"] = lambda tol: GeneralizedLinearRegressor(**penalty, gradient_tol=tol)
    race(
        title,
        X,
        y,
        LinearRegression(**penalty),
        makers,
        problems.objective(X, y, **penalty),
        3 if tall else 1,
    )


def cross_validated(title, rows, columns, l1_ratio):
    """100 alphas each. The folds differ, so the chosen fits are compared by their error on fresh rows."""
    X, y = problems.dense(rows + 100_000, columns, support=columns // 2)
    judge, X, y = problems.objective(X[rows:], y[rows:]), X[:rows], y[:rows]
    ours = LinearRegression(alpha="cv", l1_ratio=l1_ratio)
    peer = sk.LassoCV() if l1_ratio else sk.RidgeCV(rows * ours.fit(X, y).cv_.alphas)
    compare(
        title, lambda: ours.fit(X, y), {f"`{type(peer).__name__}`": lambda: peer.fit(X, y)}, judge, 15, 1e-3
    )


def generalised(title, rows, columns, loss):
    X, y = problems.dense(rows, columns, loss)
    logistic = loss == "logistic"
    peer = partial(sk.LogisticRegression, C=np.inf) if logistic else partial(sk.PoissonRegressor, alpha=0)
    makers = {
        "`newton-cholesky`": lambda tol: peer(solver="newton-cholesky", tol=tol),
        "`lbfgs`": lambda tol: peer(solver="lbfgs", tol=tol, max_iter=1000),
        "glum": lambda tol: GeneralizedLinearRegressor(
            family="binomial" if logistic else loss, alpha=0, gradient_tol=tol
        ),
    }
    if logistic and Intelex:
        makers["intelex"] = lambda tol: Intelex(C=1e12, tol=tol, max_iter=1000)
    ours = LogisticRegression() if logistic else PoissonRegression()
    race(title, X, y, ours, makers, problems.objective(X, y, loss), 3)


def huber(title, rows, columns):
    """`HuberRegressor` fits a scale of its own, so its objective at our threshold is a little higher."""
    X, y = problems.dense(rows, columns, "huber")
    ours = LinearRegression(loss="huber")
    judge = problems.objective(X, y, threshold=ours.fit(X, y).threshold_)
    peers = {"`HuberRegressor`": lambda: sk.HuberRegressor(alpha=0).fit(X, y)}
    compare(title, lambda: ours.fit(X, y), peers, judge, 10)


WORK = {
    "Lasso": partial(elastic_net, l1_ratio=1.0),
    "Elastic net": partial(elastic_net, l1_ratio=0.5),
    "Lasso path": partial(cross_validated, l1_ratio=1.0),
    "Ridge path": partial(cross_validated, l1_ratio=0.0),
    "Logistic": partial(generalised, loss="logistic"),
    "Poisson": partial(generalised, loss="poisson"),
    "Huber": huber,
}


def run(words):
    print(HEADER)
    cases = [(name, *shape) for shape in [(500_000, 50), (1_500_000, 17)] for name in WORK]
    for name, rows, columns in [*cases, ("Lasso", 1000, 20_000)]:
        if words in (title := f"{name}, {rows:,} × {columns:,}"):
            WORK[name](title, rows, columns)
