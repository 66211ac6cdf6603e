"""Three or more classes under "auto", with scikit-learn's default penalty and, on tall rows, without one."""

from functools import partial

import numpy as np
from scipy import sparse, special
from sklearn import linear_model as sk
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import problems
from benchmarks.harness import HEADER, compare
from steepest import LogisticRegression


def tall(rows, columns, classes):
    """Correlated columns, and classes drawn from a softmax of them."""
    rng, X = np.random.default_rng(1), problems.dense(rows, columns)[0]
    eta = X @ rng.normal(size=(columns, classes)) * (2 / np.sqrt(columns))
    return X, (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)


def embeddings(rows, columns, classes):
    """Overlapping clouds in float32, far from 0, whose variances fall as 1/rank along random axes."""
    rng = np.random.default_rng(2)
    y, axes = rng.integers(classes, size=rows), np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    Z = (
        0.17 * rng.normal(size=(classes, columns))[y]
        + rng.normal(size=(rows, columns))
        + rng.normal(size=columns)
    )
    return (Z / np.sqrt(np.arange(1, columns + 1)) @ axes).astype(np.float32), y


def text(rows, columns, classes):
    """TF-IDF of 120 words a row by Zipf's law. One in twelve is topical, half of them of the row's class."""
    rng = np.random.default_rng(3)
    y, ranks = rng.integers(classes, size=rows), (columns ** rng.random((rows, 120))).astype(int) - 1
    topical = np.array([rng.permutation(columns) for _ in range(classes)])
    topics = np.where(rng.random(ranks.shape) < 0.5, y[:, None], rng.integers(classes, size=ranks.shape))
    words = np.where(rng.random(ranks.shape) < 1 / 12, topical[topics, ranks], ranks).astype(np.int32)
    starts = np.arange(0, words.size + 1, 120, dtype=np.int32)
    counts = sparse.csr_matrix((np.ones(words.size), words.ravel(), starts), shape=(rows, columns))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), y


def objective(X, y, alpha):
    def judge(model):
        coef = np.asarray(model.coef_, float)
        losses = -special.log_softmax(X @ coef.T + model.intercept_, axis=1)[np.arange(len(y)), y]
        return losses.mean() + alpha * (coef**2).sum() / 2

    return judge


def peers_for(X, classes, C):
    solvers = ["newton-cg", "lbfgs"] + ["newton-cholesky"] * (classes * X.shape[1] < 1000)
    solvers += ["saga"] * sparse.issparse(X)
    makers = {f"`{name}`": partial(sk.LogisticRegression, C=C, solver=name, max_iter=300) for name in solvers}
    try:
        from sklearnex.linear_model import LogisticRegression as Intelex
    except ImportError:  # It is built for x86-64 only.
        return makers
    return makers | (
        {} if sparse.issparse(X) else {"intelex": partial(Intelex, C=min(C, 1e12), max_iter=300)}
    )


def snap_ml(X, y):
    """It fits each class against the rest, which is another objective."""
    try:
        import snapml
    except ImportError:
        return {}
    return {
        "Snap ML": lambda: snapml.LogisticRegression(regularizer=1, fit_intercept=True, n_jobs=2).fit(X, y)
    }


CASES = {
    "Softmax, tall": (tall, (200_000, 50, 10), 1.0, 5),
    "Softmax, tall, no penalty": (tall, (200_000, 50, 10), np.inf, 5),
    "Softmax, embeddings": (embeddings, (30_000, 384, 40), 1.0, 3),
    "Softmax, sparse text": (text, (50_000, 100_000, 20), 1.0, 2),
}


def run(words):
    print(HEADER)
    for name, (make, shape, C, goal) in CASES.items():
        if words not in (title := "{}, {:,} × {:,}, {} classes".format(name, *shape)):
            continue
        X, y = make(*shape)
        ours = LogisticRegression(alpha=1 / (C * len(y)))
        judge = objective(X, y, ours.alpha)
        best = judge(ours.fit(X, y))
        peers = {
            name: problems.loosest(
                lambda tol, own=own, X=X, y=y: own(tol=tol).fit(X, y), judge, best, (1e-4, 1e-5, 1e-6, 1e-7)
            )
            for name, own in peers_for(X, shape[2], C).items()
        }
        compare(title, partial(ours.fit, X, y), peers | ({} if make is tall else snap_ml(X, y)), judge, goal)
