"""The solver "auto" against the best of the four that a user could pick by hand."""

from benchmarks import problems
from benchmarks.harness import HEADER, compare
from steepest import LinearRegression

CASES = {
    "2M × 20": lambda: (*problems.dense(2_000_000, 20), {}),
    "300k × 200": lambda: (*problems.dense(300_000, 200), {}),
    "120k × 700": lambda: (*problems.dense(120_000, 700), {}),
    "12k × 3,000, uncorrelated": lambda: (*problems.dense(12_000, 3000, correlation=0), {}),
    "12k × 3,000, correlated": lambda: (*problems.dense(12_000, 3000), {}),
    "800 × 30k, ridge": lambda: (*problems.dense(800, 30_000), {"alpha": 0.1}),
    "800 × 30k, lasso": lambda: (*problems.dense(800, 30_000, support=40), {"alpha": 0.03, "l1_ratio": 1}),
    "sparse 1M × 300": lambda: (*problems.words(1_000_000, 300, 10, "counts"), {}),
    "sparse 300k × 1,800, ridge": lambda: (*problems.words(300_000, 1800, 40, "tf-idf"), {"alpha": 1e-5}),
    "sparse 200k × 60k, ridge": lambda: (*problems.words(200_000, 60_000, 40, "counts"), {"alpha": 1e-5}),
    "sparse 200k × 60k, lasso": lambda: (
        *problems.words(200_000, 60_000, 40, "counts"),
        {"alpha": 1e-4, "l1_ratio": 1},
    ),
}


def case(title, X, y, penalty):
    solvers = ["gd", "sgd", "minibatch"] + ["exact"] * (min(X.shape) < 20_000 and "l1_ratio" not in penalty)
    by_hand = {f"`{name}`": lambda name=name: LinearRegression(name, **penalty).fit(X, y) for name in solvers}
    auto = LinearRegression(**penalty)
    title = f"{title} (`{auto.fit(X, y).solver_}`)"
    compare(title, lambda: auto.fit(X, y), by_hand, problems.objective(X, y, **penalty), round(1 / 1.3, 2))


def run(words):
    print(HEADER)
    for title, make in CASES.items():
        if words in title:
            case(title, *make())
