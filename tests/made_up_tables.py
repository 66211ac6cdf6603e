"""A made-up table with every kind of column, an independent fit of it, and a way to stream small files."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from steepest.data import streamed
from steepest.design import kept
from steepest.readers import kinds
from steepest.readers.formats import columnar, delimited, json_lines, part, svmlight


def shops(rows=300, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "town": random.choice(["Évry", "Bath", "Cork, south"], rows),
            "opened": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "change": random.normal(0, 3000, rows).round(2),
            "visits": random.integers(1, 90_000, rows),
            "late": random.random(rows) < 0.4,
        }
    )
    signal = frame.change / 3 + frame.visits / 50 + 900 * frame.late - 700 * (frame.town == "Bath")
    return frame.assign(sales=(signal + random.normal(0, 800, rows)).round(1))


def design_matrix(frame):
    """By pandas: the intercept, numbers, days, and an indicator for each level but the first."""
    columns = {"(intercept)": np.ones(len(frame))}
    for name, column in frame.items():
        if column.dtype.kind in "fi":
            columns[name] = column.to_numpy(float)
        elif column.dtype.kind == "M":
            columns[name] = ((column - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)).to_numpy()
        else:
            cells = column.map({True: "true", False: "false"}) if column.dtype == bool else column
            levels = sorted(cells.dropna().unique()) + ["NA"] * bool(cells.isna().any())
            columns |= {
                f"{name}[{level}]": (cells.fillna("NA") == level).to_numpy(float) for level in levels[1:]
            }
    return pd.DataFrame(columns)


def least_squares(frame, target="sales"):
    X = design_matrix(frame.drop(columns=target))
    scale = np.linalg.norm(X, axis=0)
    coef = np.linalg.lstsq(X / scale, frame[target].to_numpy(float))[0] / scale
    return pytest.approx(dict(zip(X, coef, strict=True)), rel=1e-7, abs=1e-9)


def terms(model):
    return {"(intercept)": model.intercept, **model.coefficients}


@contextmanager
def in_small_pieces(cells=400, memory=0):
    """Make a table of a few hundred rows take the paths of one that is larger than memory."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (part, columnar, svmlight, delimited, json_lines):
            patch.setattr(module, "PIECE_CELLS", cells)
        patch.setattr(kinds, "SAMPLE_ROWS", 30)
        patch.setattr(kept, "MEMORY_BYTES", memory)
        patch.setattr(streamed, "BLOCK_BYTES", 20 * cells)
        patch.setattr(streamed, "WINDOW_BYTES", 60 * cells)
        yield
