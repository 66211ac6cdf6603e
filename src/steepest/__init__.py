"""Linear models that come out right without tuning, at the speed of memory, on data of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steepest.errors import ConvergenceWarning as ConvergenceWarning
from steepest.errors import DivergenceError as DivergenceError
from steepest.errors import InputError as InputError

if TYPE_CHECKING:
    from steepest.api import fit as fit
    from steepest.api import load as load
    from steepest.core.schedules import InverseScaling as InverseScaling
    from steepest.core.schedules import InverseTime as InverseTime
    from steepest.core.update_rules import AdaGrad as AdaGrad
    from steepest.core.update_rules import Adam as Adam
    from steepest.core.update_rules import Momentum as Momentum
    from steepest.core.update_rules import Nesterov as Nesterov
    from steepest.core.update_rules import RMSProp as RMSProp
    from steepest.estimators.classifier import LogisticRegression as LogisticRegression
    from steepest.estimators.generalized import GeneralizedLinearRegression as GeneralizedLinearRegression
    from steepest.estimators.generalized import PoissonRegression as PoissonRegression
    from steepest.estimators.regressor import LinearRegression as LinearRegression
    from steepest.export.model_table import table as table
    from steepest.model.nesting import anova as anova
    from steepest.optimize import check_gradient as check_gradient
    from steepest.optimize import maximize as maximize
    from steepest.optimize import minimize as minimize
    from steepest.report.comparison import compare as compare

# Each name is imported on first use, so that nobody waits for a library that they do not need.
_HOMES = {
    "AdaGrad": "core.update_rules",
    "Adam": "core.update_rules",
    "Momentum": "core.update_rules",
    "Nesterov": "core.update_rules",
    "RMSProp": "core.update_rules",
    "GeneralizedLinearRegression": "estimators.generalized",
    "InverseScaling": "core.schedules",
    "InverseTime": "core.schedules",
    "LinearRegression": "estimators.regressor",
    "LogisticRegression": "estimators.classifier",
    "PoissonRegression": "estimators.generalized",
    "anova": "model.nesting",
    "check_gradient": "optimize",
    "compare": "report.comparison",
    "fit": "api",
    "load": "api",
    "maximize": "optimize",
    "minimize": "optimize",
    "table": "export.model_table",
}

__all__ = ["ConvergenceWarning", "DivergenceError", "InputError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("steepest.plots")
    if name == "__version__":
        return import_module("importlib.metadata").version("steepest")
    if name not in _HOMES:
        raise AttributeError(f"module 'steepest' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"steepest.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
