"""Descent and ascent on a user's own function.

`function` evaluates and differentiates it; `rules` are the steps; `run` takes one start through the
driver, and `probes` tell it where it has arrived; `entry` checks the request and gathers the starts.
"""

from steepest.optimize.gradient_check import check_gradient as check_gradient
from steepest.optimize.minimization import maximize as maximize
from steepest.optimize.minimization import minimize as minimize
from steepest.optimize.outcome import Outcome as Outcome
