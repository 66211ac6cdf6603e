"""How far a stream ends from the fit to all its rows, when pickles between chunks leave its sample behind."""

import pickle

import numpy as np

from benchmarks import problems
from steepest import LogisticRegression, PoissonRegression

PLANS = {
    "Never, or as a checkpoint": (),
    "After chunk 5": (5,),
    "After chunk 13": (13,),
    "After each": range(20),
}


def streamed(model, X, y, saves):
    classes = {"classes": [0, 1]} if isinstance(model, LogisticRegression) else {}
    for count, rows in enumerate(np.split(np.arange(len(y)), 20), 1):
        model.partial_fit(X[rows], y[rows], **classes)
        model = pickle.loads(pickle.dumps(model)) if count in saves else model
    return model


def run(words):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 6)) + 0.5 * rng.normal(size=(5000, 1))
    X[:, :2], X[:, 2:4] = np.exp(0.7 * X[:, :2]), X[:, 2:4] > 1
    print("| Stream |", " | ".join(PLANS), "|\n" + "|---" * 5 + "|")
    for loss, kind in (("logistic", LogisticRegression), ("poisson", PoissonRegression)):
        y = problems.respond(loss, (X - X.mean(axis=0)) @ np.resize([0.4, -0.4], 6), rng)
        whole = kind(alpha=1e-3).fit(X, y).coef_
        for name, order in (("shuffled", slice(None)), ("sorted by the target", y.argsort(kind="stable"))):
            if words in (title := f"{loss.title()}, {name}"):
                ends = (streamed(kind(alpha=1e-3), X[order], y[order], own).coef_ for own in PLANS.values())
                cells = (f"{np.linalg.norm(end - whole) / np.linalg.norm(whole):.1%}" for end in ends)
                print(f"| {title} |", " | ".join(cells), "|")
