"""Runs scikit-learn's own tests, from its installed package, on `steepest.linear_model`, and counts.

    python tests/scikit_learn_suite.py [pytest's options]

Only tests that fit one of the classes count. Each failure is put down to the first reason that matches it.
"""

import inspect
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn.linear_model

from steepest import linear_model
from steepest.linear_model.translation import Translation

FILES = "base common coordinate_descent sparse_coordinate_descent ridge logistic quantile"
REASONS = {
    "Expect a warning about scikit-learn's solvers or its deprecations": (
        r"DID NOT WARN.*<class '(Future|User)Warning'"
    ),
    "Expect a refusal of what steepest fits, such as a solver with sparse data": (
        r"^test_(ridge_fit_intercept_sparse_error|large_sparse_matrix|liblinear_with_large_values|"
        r"check_solver_option|error_interior_point_future|check_input_false|ridge_positive_error_test|"
        r"elasticnet_precompute_incorrect_gram|raises_value_error_if_positive_and_sparse).*DID NOT RAISE"
    ),
    "Count a solver's iterations, or expect it to fall short where steepest solves directly": (
        r"DID NOT WARN.*ConvergenceWarning|^test_(warm_start_convergence|n_iter |newton_cholesky_fallback)"
    ),
    "Get the error, in other words": r"Regex pattern did not match\. .*Actual message: .(?!steepest)",
    "Use what is refused by name": r"steepest.* cannot honour|callbacks watch its own solvers",
    "Look at private attributes and inner calls, or expect X to be overwritten": (
        r"'_base_loss'|^test_(enet_copy_X_False_check_input_False|lassoCV_does_not_set_precompute)"
    ),
    "Compare more digits than the solvers' tolerances give": (
        r"^test_(lasso_dual_gap|asymmetric_error|logistic_cv_multinomial_score|1d_multioutput_\w+_cv)\b"
    ),
}
"""Patterns for a test's name followed by its error."""


class Swap:
    def __init__(self):
        self.fitted, self.counts, self.unexplained = False, Counter(), []
        for name, module in list(sys.modules.items()):
            for own in linear_model.__all__ if name.startswith("sklearn.linear_model") else ():
                if hasattr(module, own):
                    setattr(module, own, getattr(linear_model, own))
        fitting = Translation._fitting

        def watched(*arguments, **keywords):
            self.fitted = True
            return fitting(*arguments, **keywords)

        Translation._fitting = watched

    def pytest_collection_modifyitems(self, items):
        """Tests that name none of the classes are not worth running."""
        named = re.compile(rf"\b({'|'.join(linear_model.__all__)})\b|_test_|glm_dataset|\bfunc\b")
        items[:] = [
            item
            for item in items
            if named.search(inspect.getsource(item.function) + str(getattr(item, "callspec", "")))
        ]

    def pytest_runtest_logreport(self, report):
        if report.when == "setup":
            self.fitted = False
        if report.when != "call" or not self.fitted or report.skipped:
            return
        if report.passed:
            self.counts["Pass"] += 1
            return
        text = f"{report.nodeid.split('::')[1]} {' '.join(report.longrepr.reprcrash.message.split())}"
        reason = next((why for why, pattern in REASONS.items() if re.search(pattern, text)), "Unexplained")
        self.counts[reason] += 1
        self.unexplained += [text[:330]] * (reason == "Unexplained")


if __name__ == "__main__":
    folder, swap = Path(sklearn.linear_model.__file__).parent, Swap()
    files = [folder / "tests" / f"test_{name}.py" for name in FILES.split()] + [folder / "_glm" / "tests"]
    quiet = ["-q", "--tb=line", "--no-summary", "-p", "no:cacheprovider", "--rootdir", str(folder)]
    pytest.main([*map(str, files), *quiet, *sys.argv[1:]], plugins=[swap])
    print(
        *swap.unexplained, f"Of {swap.counts.total():,}, with scikit-learn {sklearn.__version__}:", sep="\n"
    )
    for reason, count in swap.counts.most_common():
        print(f"| {count:,} | {reason} |")
    sys.exit(bool(swap.unexplained))
