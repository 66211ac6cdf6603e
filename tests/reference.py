"""An independent minimiser of steepest's objective: active-set Newton in extended precision, by QR."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

LONG = np.longdouble
UNBOUNDED = ("logistic", "binomial", "poisson", "negative-binomial", "tweedie")


def terms(loss, y, eta, threshold=None):
    """Each row's loss, slope and curvature. For the negative binomial, `threshold` is the dispersion."""
    r = eta - y
    if loss == "squared":
        return r * r / 2, r, np.ones_like(r)
    if loss == "huber":
        inside = np.abs(r) <= threshold
        value = np.where(inside, r * r / 2, threshold * (np.abs(r) - threshold / 2))
        return (
            value,
            np.clip(r, -threshold, threshold),
            np.where(inside, 1, 1e-4 * threshold / (np.abs(r) + threshold)),
        )
    if loss == "quantile":
        slope = np.sign(r) / 2
        return r * slope, slope, np.zeros_like(r)
    if loss == "binomial":
        log_p, log_q = -np.logaddexp(0, -eta), -np.logaddexp(0, eta)
        own = y * np.log(np.where(y > 0, y, 1)) + (1 - y) * np.log(np.where(y < 1, 1 - y, 1))
        slope = (1 - y) * np.exp(log_p) - y * np.exp(log_q)
        return own - y * log_p - (1 - y) * log_q, slope, np.exp(log_p + log_q)
    if loss == "tweedie":
        root = np.exp(np.clip(eta, -700, 700) / 2)
        return 2 * (root - np.sqrt(y)) ** 2 / root, root - y / root, (root + y / root) / 2
    if loss == "negative-binomial" and threshold:
        k, mean = threshold, np.exp(np.minimum(eta, 700))
        value = y * (np.log(np.where(y > 0, y, 1)) - eta) + (y + 1 / k) * (
            np.log1p(k * mean) - np.log1p(k * y)
        )
        return value, (mean - y) / (1 + k * mean), mean / (1 + k * mean) * (1 + k * y) / (1 + k * mean)
    if loss == "logistic":
        margin = (2 * y - 1) * eta
        wrong = np.exp(-np.logaddexp(0, margin))
        return np.logaddexp(0, -margin), (1 - 2 * y) * wrong, wrong * np.exp(-np.logaddexp(0, -margin))
    if loss == "gamma":
        ratio = y * np.exp(np.minimum(-eta, 700))
        return ratio - 1 - np.log(y) + eta, 1 - ratio, ratio
    mean = np.exp(np.minimum(eta, 700))
    return mean - y + y * (np.log(np.where(y > 0, y, 1)) - eta), mean - y, mean


class Reference:
    def __init__(
        self, X, y, weights=None, loss="squared", alpha=0.0, l1_ratio=0.0, fit_intercept=True, **more
    ):
        X, self.y = np.asarray(X, LONG), np.asarray(y, LONG)
        self.w = np.ones(len(X), LONG) if weights is None else np.asarray(weights, LONG)
        self.w = self.w / self.w.sum()
        self.loss, self.threshold, self.offset = loss, more.get("threshold"), more.get("offset", 0)
        first = X[self.w.argmax()]
        mean = first + self.w @ (X - first)
        spread = np.sqrt(self.w @ (X - mean) ** 2)
        unit = np.where(spread > 0, spread, 1) if more.get("standardize") else np.ones(X.shape[1], LONG)
        self.mean = mean * fit_intercept
        self.Z = np.column_stack([X - self.mean, np.full(len(X), LONG(fit_intercept))])
        self.l1 = np.append(alpha * l1_ratio * unit, 0)
        self.l2 = np.append(alpha * (1 - l1_ratio) * unit**2, 0)

    def parameters(self, coef, intercept):
        coef = np.ravel(coef).astype(LONG)
        return np.append(coef, np.ravel(intercept)[0] + self.mean @ coef)

    def value(self, x):
        losses = terms(self.loss, self.y, self.Z @ x + self.offset, self.threshold)[0]
        return self.w @ losses + self.l1 @ np.abs(x) + self.l2 @ (x * x) / 2

    def minimise(self, x, allowed=None):
        """Descend from x until no step helps, moving only the allowed coordinates."""
        allowed = np.ones(x.size, bool) if allowed is None else allowed
        if self.loss == "quantile":
            return self._by_interior_points(x, allowed)
        x, norms = x.copy(), np.sqrt(self.w @ self.Z**2) + 1e-300
        for _ in range(200):
            losses, slope, curvature = terms(self.loss, self.y, self.Z @ x + self.offset, self.threshold)
            curvature = np.maximum(curvature, 1e-7 * slope**2 / (losses + 1))
            gradient, best = self.Z.T @ (self.w * slope) + self.l2 * x, self.value(x)
            free = allowed & ((x != 0) | (self.l1 == 0))
            tempting = np.where(allowed & ~free, (np.abs(gradient) - self.l1) / norms, 0)
            start, before = x, best
            for entering in [None, *np.argsort(-tempting)[:2]]:
                face = free.copy()
                if entering is not None:
                    if tempting[entering] <= 0:
                        break
                    face[entering] = True
                signs = np.where(start != 0, np.sign(start), -np.sign(gradient))
                rows = np.vstack([self.Z * np.sqrt(self.w * curvature)[:, None], np.diag(np.sqrt(self.l2))])
                step = np.zeros_like(start)
                step[face] = _solve_normal(rows[:, face], -(gradient + self.l1 * signs)[face])
                crossing = (self.l1 > 0) & (start * step < 0)
                stops = np.where(crossing, -start / np.where(crossing, step, 1), np.inf)
                least = before
                for length in [*np.sort(stops[stops < 1])[:3], *(0.5 ** np.arange(40))]:
                    trial = np.where(stops == length, 0, start + length * step)
                    if (value := self.value(trial)) < best:
                        x, best = trial, value
                    if value >= least and least < before and length not in stops:
                        break
                    least = min(least, value)
            if before - best <= 1e-13 * abs(best):
                break
        return x

    def _by_interior_points(self, x, allowed):
        """The median's linear or quadratic programme, by the primal-dual method.

        An L1 term is one more row.
        """
        sizes = np.append(self.w / 2, self.l1)
        rows, targets = np.vstack([self.Z, np.eye(x.size)]), np.append(self.y, 0 * x)
        rows, targets, best = (rows * sizes[:, None])[sizes > 0], (targets * sizes)[sizes > 0], x
        r, u = rows @ x - targets, np.zeros(len(rows), LONG)
        over, under = np.maximum([r, -r], 0) + np.abs(r).mean()
        for _ in range(150):
            gap = over @ (1 - u) + under @ (1 + u)
            if not gap > 1e-10 * self.value(best) + 1e-17 * np.abs(targets).sum():
                break
            mu, stiffness = 0.1 * gap / (2 * u.size), 1 / (over / (1 - u) + under / (1 + u))
            miss, step = rows @ x - targets - mu / (1 - u) + mu / (1 + u), np.zeros_like(x)
            system = np.vstack([rows * np.sqrt(stiffness)[:, None], np.diag(np.sqrt(self.l2))])
            right = -rows.T @ (u + stiffness * miss) - self.l2 * x
            step[allowed] = _solve_normal(system[:, allowed], right[allowed])
            du = stiffness * (rows @ step + miss)
            d_over, d_under = (mu + over * du) / (1 - u) - over, (mu - under * du) / (1 + u) - under
            length = 1 / max(
                1, 1.01 * np.max([-d_over / over, -d_under / under, du / (1 - u), -du / (1 + u)])
            )
            x, u, over, under = (
                x + length * step,
                u + length * du,
                over + length * d_over,
                under + length * d_under,
            )
            best = min(best, x, key=self.value)
        return best

    def optimum(self, start=None):
        return self.minimise(np.zeros(self.Z.shape[1], LONG) if start is None else start)

    def separated(self):
        """By linear programming: the rows that some direction improves while it harms none."""
        found = np.zeros(self.y.size, bool)
        while self.loss in UNBOUNDED and (rows := np.flatnonzero((self.w > 0) & ~found)).size:
            Z, y = self.Z[rows][:, self.l1 + self.l2 == 0], self.y[rows]
            Z = (Z / (np.sqrt((Z * Z).sum(axis=0)) + 1e-300)).astype(float)
            basis, sizes, _ = np.linalg.svd(Z, full_matrices=False)
            gains = basis[:, sizes > 1e-11] * np.where(y > 0, 1, -1)[:, None]
            if not gains.size:
                break
            most = np.where((y > 0) & ((y < 1) | (self.loss not in ("logistic", "binomial"))), 0, 1)
            best = milp(-gains.sum(axis=0), constraints=LinearConstraint(gains, 0, most), bounds=Bounds())
            if -best.fun < 0.5:
                break
            found[rows[gains @ best.x > 1e-5]] = True
        return found

    def null_value(self):
        x = np.zeros(self.Z.shape[1], LONG)
        if self.loss in ("squared", "huber"):
            x[-1] = self.w @ self.y
        return self.value(self.minimise(x, np.arange(x.size) == x.size - 1))

    def excess(self, model, allowed=None):
        """A model's gap to the optimum, as a multiple of the tolerance."""
        x = self.parameters(model.coef_, model.intercept_)
        best = self.value(self.minimise(x, allowed))
        # No float64 intercept can be nearer than its own rounding.
        rounding = (np.spacing(float(np.abs(self.mean) @ np.abs(x[:-1]) + abs(x[-1]))) * 2) ** 2
        rounding = 4 * rounding**0.5 if self.loss == "quantile" else rounding
        return float((self.value(x) - best) / (1e-6 * best + 1e-12 * self.null_value() + rounding + 1e-300))


def _solve_normal(rows, right):
    """(rowsᵀ·rows)⁻¹·right by Gram-Schmidt twice over, holding still the columns that add nothing."""
    size = right.size
    basis, triangle, kept = np.zeros((len(rows), 0), LONG), np.zeros((size, size), LONG), []
    for j in range(size):
        rest = rows[:, j]
        for _ in range(2):
            overlap = basis.T @ rest
            rest, triangle[kept, j] = rest - basis @ overlap, triangle[kept, j] + overlap
        if (norm := np.sqrt(rest @ rest)) > 1e-12 * np.sqrt(rows[:, j] @ rows[:, j]):
            triangle[j, j], basis = norm, np.column_stack([basis, rest / norm])
            kept.append(j)
    half, out = np.zeros((2, size), LONG)
    for j in kept:
        half[j] = (right[j] - triangle[:, j] @ half) / triangle[j, j]
    for j in reversed(kept):
        out[j] = (half[j] - triangle[j] @ out) / triangle[j, j]
    return out


def parameter(model):
    return getattr(model, "dispersion_", model.threshold_)


def of(model, X, y, weights=None, **more):
    """The problem that an estimator was fitted to."""
    loss = {"LogisticRegression": "logistic", "PoissonRegression": "poisson"}.get(type(model).__name__)
    options = {name: getattr(model, name) for name in ("l1_ratio", "fit_intercept", "standardize")}
    options |= {"loss": loss or model.loss, "alpha": model.alpha_, "threshold": parameter(model)}
    return Reference(X, y, weights, **options, **more)


def excess(model, X, y, weights=None, allowed=None, **more):
    """How far a fitted estimator is from its optimum: within the tolerance if at most 1."""
    return of(model, X, y, weights, **more).excess(model, allowed)
