"""A made-up table of numbers and categories, for tests of formulas."""

import numpy as np
import pandas as pd


def made_up(rows=400, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.uniform(1, 5, rows), "z": random.normal(50, 3, rows)})
    frame = frame.assign(a=random.choice(list("pqr"), rows), b=random.choice(list("uv"), rows))
    frame = frame.assign(c=random.choice(list("klm"), rows), n=random.integers(1, 5, rows))
    return frame.assign(y=np.exp(frame.x / 3 + (frame.a == "q") * frame.x / 5 + random.normal(0, 0.4, rows)))
