"""The seeded, awkward problems of `generated`, with three to five classes, against a reference."""

import warnings

import generated
import numpy as np
import pytest
import reference
from scipy.optimize import Bounds, LinearConstraint, milp


class Classes(reference.Reference):
    """Its parameters are those of each class, end to end."""

    def __init__(self, X, y, weights, model):
        options = {name: getattr(model, name) for name in ("l1_ratio", "fit_intercept", "standardize")}
        super().__init__(X, y, weights, alpha=model.alpha_, **options)
        self.own = np.eye(len(model.classes_))[y]
        self.l1, self.l2 = (np.tile(own, len(model.classes_)) for own in (self.l1, self.l2))
        self.reach = np.abs(model.coef_) @ np.abs(self.mean) + np.abs(model.intercept_)
        self.x = np.concatenate(list(map(self.parameters, model.coef_, model.intercept_)))

    def logs(self, x):
        eta = self.Z @ x.reshape(-1, self.Z.shape[1]).T
        return eta - np.logaddexp.reduce(eta, axis=1)[:, None]

    def value(self, x):
        return -self.w @ (self.logs(x) * self.own).sum(axis=1) + self.l1 @ np.abs(x) + self.l2 @ (x * x) / 2

    def spread(self, factors):
        """Rows × classes × classes, as a row for each row and class."""
        return (factors[..., None] * self.Z[:, None, None]).reshape(-1, self.x.size)

    def least(self):
        """By Newton's method among the present signs, with or without the columns that want to come in."""
        x, classes = self.x, np.eye(self.own.shape[1])
        for _ in range(25):
            start, before, mean = x, self.value(x), np.exp(self.logs(x))
            gradient = ((mean - self.own).T * self.w @ self.Z).ravel() + self.l2 * x
            rows = self.spread(np.sqrt(self.w[:, None] * mean)[..., None] * (classes - mean[:, None]))
            rows, signs = np.vstack([rows, np.diag(np.sqrt(self.l2))]), np.sign(np.where(x, x, -gradient))
            free = (x != 0) | (self.l1 == 0)
            for face in {own.tobytes(): own for own in (free, free | (np.abs(gradient) > self.l1))}.values():
                step = np.zeros_like(x)
                step[face] = reference._solve_normal(rows[:, face], -(gradient + self.l1 * signs)[face])
                for length in 0.25 ** np.arange(8):
                    trial = start + length * step
                    x = min(x, np.where((self.l1 > 0) & (trial * signs < 0), 0, trial), key=self.value)
            if before - self.value(x) <= 1e-11 * before:
                break
        return self.value(x)

    def is_separated(self):
        """By linear programming: whether some direction helps a row's class, and harms none."""
        gains = self.spread((self.own[:, None] - np.eye(self.own.shape[1])) * (self.w > 0)[:, None, None])
        gains = (gains / (np.sqrt((gains * gains).sum(axis=0)) + 1e-300)).astype(float)
        basis, sizes, _ = np.linalg.svd(gains, full_matrices=False)
        gains = basis[:, sizes > 1e-11]
        return -milp(-gains.sum(axis=0), constraints=LinearConstraint(gains, 0, 1), bounds=Bounds()).fun > 0.5


def judge(seed):
    """ "right", "no optimum", "short" (and said so), or "wrong" (in what it claims)."""
    model, X, _, weights, container, _ = generated.draw(seed, "logistic")
    rng, X, weights = (
        np.random.default_rng(seed),
        X[:1500],
        None if weights is None else weights[:1500].copy(),
    )
    count, ranks = int(rng.integers(3, 6)), X.argsort(axis=0, kind="stable").argsort(axis=0) / len(X) - 0.5
    eta = ranks @ rng.normal(size=(X.shape[1], count)) * rng.choice([1, 5]) + rng.normal(size=count)
    y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    y[:count] = range(count)
    if weights is not None:
        weights[:count] = 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.set_params(alpha=model.alpha or 0.0).fit(generated.CONTAINERS[container](X), y, weights)
    assert len(caught) == (not model.converged_), [str(warning.message) for warning in caught]
    assert np.isfinite(model.coef_).all()
    truth, claimed = Classes(X, y, weights, model), "no optimum" in " ".join(model.notes_)
    if not (model.converged_ or claimed):
        return "short"
    if not model.alpha_ and truth.is_separated() != claimed:
        return "wrong"
    if claimed:
        return "no optimum"
    best, rounding = truth.least(), (2 * np.spacing(float(truth.reach.max()))) ** 2
    return "right" if truth.value(truth.x) - best <= 1e-6 * best + 1e-12 + rounding else "wrong"


@pytest.mark.parametrize("seed", range(3, 26))
def test_a_fit_is_right_or_has_no_optimum(seed):
    assert judge(seed) in ("right", "no optimum")
