"""Seeded problems with three or more classes."""

import numpy as np


def classes_of(rows=400, columns=5, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 1) * (
        rng.random((rows, columns)) < 0.7
    )
    eta = X @ rng.normal(size=(columns, classes)) / np.sqrt(columns)
    return X, (eta - eta.mean(axis=0) + rng.gumbel(size=eta.shape)).argmax(axis=1)
