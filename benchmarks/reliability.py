"""5,000 seeded, awkward problems, each judged against an independent optimum in extended precision."""

import sys
from collections import Counter
from pathlib import Path


def run(words):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import generated

    print("| Outcome | Problems |\n|---|---|")
    for outcome, count in Counter(map(generated.judge, range(int(words or 5000)))).most_common():
        print(f"| {outcome} | {count:,} |")
