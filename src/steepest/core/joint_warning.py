"""The warning that is given once scikit-learn has been imported."""

from sklearn import exceptions

from steepest import errors


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by filters for either steepest's warning or scikit-learn's."""
