"""Warns of a fit that fell short, so that a filter for steepest's warning or scikit-learn's catches it."""

import sys
import warnings

from steepest.errors import ConvergenceWarning


def warn_unconverged(message: str, stacklevel: int) -> None:
    """scikit-learn takes a second to import, and until someone has, there is no filter for its warning."""
    kind = ConvergenceWarning
    if "sklearn.exceptions" in sys.modules:
        from steepest.core import joint_warning

        kind = joint_warning.ConvergenceWarning
    warnings.warn(message, kind, stacklevel=stacklevel + 1)
