"""python -m benchmarks [SUITE[:WORDS] ...] runs all suites, or some, or their rows with those words."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

_NOT_SUITES = {"__main__", "harness", "problems"}


def main() -> None:
    suites = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    suites = [name for name in suites if name not in _NOT_SUITES]
    for request in sys.argv[1:] or suites:
        name, _, words = request.partition(":")
        if name not in suites:
            sys.exit(f"There is no suite {name!r}. Choose from: {', '.join(suites)}.")
        print(f"\n## {name}\n")
        import_module(f"benchmarks.{name}").run(words)


if __name__ == "__main__":
    main()
