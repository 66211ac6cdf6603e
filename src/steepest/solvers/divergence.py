"""What to tell a user whose learning rate diverged."""

import numpy as np

from steepest.core.history import History
from steepest.errors import DivergenceError
from steepest.solvers import safe_rates
from steepest.solvers.given_rate import GivenRate


def explain(method: GivenRate, solver: str, history: History) -> DivergenceError:
    updater, (safe, advice) = method.updater, safe_rate(method)
    rate = "on this schedule" if callable(updater.rate) else f"at the learning rate {updater.rate:g}"
    name = solver if updater.rule.name == "plain" else f"{solver} with {updater.rule}"
    ways = "standardise the columns (the option standardize), or " * (not method.z_scores)
    message = f"{name} diverged {rate}, by pass {len(history)}. {advice}"
    message += f" Or {ways}leave the rate out, and it is chosen for you."
    return DivergenceError(message, safe, updater.with_every_update(history))


def safe_rate(method: GivenRate) -> tuple[float, str]:
    """With the advice that names it."""
    problem, updater, rule = method.problem, method.updater, method.updater.constants
    if rule.share:
        safe = safe_rates.for_signs(updater, problem, problem.evaluate(method.zero))
        return safe, f"Each update moves every coefficient by about the rate; try {safe:.4g} or less."
    if problem.family.is_quadratic and not updater.batch_size:
        top = safe_rates.largest_eigenvalue(updater, problem, 1e-7)
        if not rule.momentum:
            return 2 / top, f"The largest stable rate is {2 / top:.4g} (2/λmax)."
        limit = 2 * (1 + rule.momentum) / (1 + 2 * rule.momentum * rule.looks_ahead) / top
        return 1 / top, f"The largest stable rate is {limit:.4g}, and {1 / top:.4g} (1/λmax) is safe."
    if (curvature := problem.family.max_curvature) < np.inf:
        safe = safe_rates.for_gradients(updater, problem, curvature, 1e-7)
        return safe, f"A rate of {safe:.4g} or less is safe."
    # At a start from 0, or at a perfect fit, the curvature is 1 or the target.
    curvature = max(1.0, problem.data.reduce(lambda block: float(block.y.max()), max))
    safe = safe_rates.for_gradients(updater, problem, curvature, 1e-7) / 10
    return safe, f"No rate is sure to be safe for this loss; try {safe:.4g} or less."
