"""Pictures of fits and descents. Each draws on `ax`, or on a new figure, and returns the axes.

A fit is an estimator, a table model or a result of `minimize`. Where a picture needs data, it follows the
fit: X and y for an estimator, a table for a model, the function for `minimize`.
"""

from steepest.extras import require_plot_extra

require_plot_extra()

from steepest.plots.curves import cross_validation, loss  # noqa: E402
from steepest.plots.diagnostics import predicted, qq, residuals, roc  # noqa: E402
from steepest.plots.learning_curves import learning  # noqa: E402
from steepest.plots.lines import descent, line  # noqa: E402
from steepest.plots.paths import animate, path, surface  # noqa: E402
from steepest.plots.shrinkage import coefficients  # noqa: E402

__all__ = [
    "animate",
    "coefficients",
    "cross_validation",
    "descent",
    "learning",
    "line",
    "loss",
    "path",
    "predicted",
    "qq",
    "residuals",
    "roc",
    "surface",
]
