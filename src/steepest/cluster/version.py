"""Functions travel as pickles, so both ends must run the same code."""

import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def fingerprint() -> str:
    """Two clones may share a version number, so the source is hashed. Polars' hashes are keys of clusters."""
    root, digest = Path(__file__).parent.parent, hashlib.sha256()
    for path in sorted(root.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    python = ".".join(map(str, sys.version_info[:2]))
    return f"steepest {digest.hexdigest()[:10]} on Python {python} with Polars {version('polars')}"
