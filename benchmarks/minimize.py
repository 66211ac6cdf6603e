"""`steepest.minimize` at its defaults, beside SciPy's methods told to stop at the same gradient."""

from functools import partial

import numpy as np
import scipy.optimize
from scipy.optimize import rosen, rosen_der
from scipy.special import expit

import steepest
from benchmarks import harness, problems

TOLERANCE = 1e-7
_MOST_FOR_BFGS = 100
"""Variables. BFGS keeps a whole matrix."""


def rosenbrock(size):
    return rosen, rosen_der, np.tile([-1.2, 1.0], size // 2)


def bowl(size):
    curvatures = np.geomspace(1, 1e3, size)
    return lambda x: 0.5 * (curvatures * x) @ x, lambda x: curvatures * x, np.ones(size)


def powell(size):
    """Its Hessian is singular at the optimum."""

    def terms(x):
        a, b, c, d = x.reshape(4, -1)
        return a + 10 * b, c - d, b - 2 * c, a - d

    def f(x):
        p, q, r, s = terms(x)
        return p @ p + 5 * q @ q + (r * r) @ (r * r) + 10 * (s * s) @ (s * s)

    def grad(x):
        p, q, r, s = terms(x)
        r, s = 4 * r * r * r, 40 * s * s * s
        return np.concatenate([2 * p + s, 20 * p + r, 10 * q - 2 * r, -10 * q - s])

    return f, grad, np.repeat([3.0, -1, 0, 1], size // 4) * np.linspace(0.5, 1.5, size)


def logistic(size):
    """Dear to evaluate, so the calls decide."""
    X, y = problems.dense(20_000, size, "logistic")

    def f(x):
        eta = X @ x
        return np.mean(np.logaddexp(0, eta) - y * eta)

    return f, lambda x: (expit(X @ x) - y) @ X / len(y), np.zeros(size)


def compare(title, f, grad, x0, has_gradient):
    """Without `grad`, SciPy runs on forward differences and on central ones.

    A run is accurate if its true gradient is within 10 times the tolerance.
    """
    tolerance, peers = TOLERANCE * min(1, np.abs(grad(x0)).max()), {}
    for method in ("L-BFGS-B", "BFGS")[: 1 + (x0.size <= _MOST_FOR_BFGS)]:
        options = {"gtol": tolerance} | ({"ftol": 0, "maxfun": 10**6} if method == "L-BFGS-B" else {})
        for name, jac in (
            {"": grad}.items() if has_gradient else ((", forward", None), (", central", "3-point"))
        ):
            work = partial(scipy.optimize.minimize, f, x0, jac=jac, method=method, options=options)
            peers[f"`{method}`{name}"] = harness.measure(work, 0.2)
    own = harness.measure(partial(steepest.minimize, f, x0, grad if has_gradient else None), 0.2)
    harness.report(title, own, peers, lambda found: max(np.abs(grad(found.x)).max(), 10 * tolerance), 1)


WORK = [
    ("Rosenbrock", rosenbrock, 2, True),
    ("Rosenbrock", rosenbrock, 2, False),
    ("Rosenbrock", rosenbrock, 20, False),
    ("Rosenbrock", rosenbrock, 100, True),
    ("A bowl", bowl, 10, True),
    ("A bowl", bowl, 50, False),
    ("A bowl", bowl, 1000, True),
    ("A bowl", bowl, 50_000, True),
    ("Powell", powell, 4, True),
    ("Powell", powell, 2000, True),
    ("Logistic loss", logistic, 6, False),
    ("Logistic loss", logistic, 60, True),
]


def run(words):
    print(harness.HEADER)
    for name, make, size, has_gradient in WORK:
        title = f"{name}, {size:,} variables, {'with' if has_gradient else 'without'} `grad`"
        if words in title:
            compare(title, *make(size), has_gradient)
