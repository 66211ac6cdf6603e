"""python -m benchmarks [SUITE[:WORDS] ...] runs all suites, or some, or their rows with those words."""

import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

_NOT_SUITES = {"__main__", "harness", "problems"}


def main() -> None:
    suites = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    suites = [name for name in suites if name not in _NOT_SUITES]
    requests = sys.argv[1:] or suites
    if len(requests) > 1:  # Each has a process of its own, so that none inherits another's memory.
        for request in requests:
            subprocess.run([sys.executable, "-m", "benchmarks", request], check=True)
        return
    name, _, words = requests[0].partition(":")
    if name not in suites:
        sys.exit(f"There is no suite {name!r}. Choose from: {', '.join(suites)}.")
    print(f"\n## {name}\n")
    import_module(f"benchmarks.{name}").run(words)


if __name__ == "__main__":
    main()
