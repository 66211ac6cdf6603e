"""Seeded, awkward problems, each judged against an independent optimum in extended precision."""

import sys
from collections import Counter
from pathlib import Path

OUTCOMES = ("right", "no optimum", "short", "wrong")


def run(words):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import generated
    import generated_tables

    count = int(words or 5000)
    print("| Problems | " + " | ".join(OUTCOMES) + " |\n|---|---|---|---|---|")
    for title, seeds in (("Few columns", range(count)), ("More columns than rows", range(-count // 25, 0))):
        found = Counter(map(generated.judge, seeds))
        print(f"| {title} | " + " | ".join(f"{found[outcome]:,}" for outcome in OUTCOMES) + " |")
    found = Counter(map(generated_tables.judge, range(count // 10)))
    right = found.pop("right", 0)
    print(
        f"| Tables with many levels, separated rows or groups | {right:,} | 0 | 0 | {found.total():,} |",
        *found,
    )
