"""A whole process that fits 100,000 × 8 rows: with no kernels cached, as after installing, and again."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import duration, once

_DATA = "import numpy as np, steepest as s; X = np.random.default_rng(0).random((100_000, 9)); y = X.sum(1); "
FITS = {
    "`exact`": "s.LinearRegression().fit(X[:, 1:], y)",
    "`sgd`": "s.LinearRegression('sgd').fit(X[:, 1:], y)",
    "Logistic": "s.LogisticRegression().fit(X[:, 1:], y > 4.5)",
}


def run(words):
    print("| Fit | First process | Second |\n|---|---|---|")
    for title, fit in FITS.items():
        with tempfile.TemporaryDirectory() as cache:

            def process(fit=fit, cache=cache):
                command = [sys.executable, "-c", _DATA + fit]
                subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)

            if words in title:
                print(f"| {title} | {duration(once(process).seconds)} | {duration(once(process).seconds)} |")
