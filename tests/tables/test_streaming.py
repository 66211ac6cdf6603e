"""Tables that do not fit in memory."""

import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from made_up_tables import in_small_pieces, least_squares, shops, terms

import steepest
from steepest.data.arithmetic import linear_predictor
from steepest.data.blocks import Block, Sparse
from steepest.data.dataset import Shape
from steepest.data.pointwise import Predictor
from steepest.data.spill import Spill
from steepest.data.streamed import Streamed


def readings(path, **options):
    """The model, and how often each stage ran to its end."""
    ends = Counter()
    with in_small_pieces(2000):
        model = steepest.fit(
            path, progress=lambda label, share: ends.update([label] * (share == 1)), **options
        )
    return model, ends


def test_an_exact_fit_reads_the_file_once(tmp_path):
    frame = shops(2000).sort_values("town", ascending=False)
    frame.to_csv(path := tmp_path / "shops.csv", index=False)
    model, ends = readings(path)
    assert ends == {"Reading": 1}
    assert terms(model) == least_squares(frame)
    assert model.scores == pytest.approx(steepest.fit(frame).scores)


def test_an_ill_conditioned_fit_reads_again_for_its_digits(tmp_path):
    x = np.linspace(0, 20, 3000).round()
    frame = pd.DataFrame({f"x{power}": x**power for power in range(1, 6)})
    frame.assign(y=1 + frame.sum(axis=1)).to_csv(path := tmp_path / "powers.csv", index=False)
    model, ends = readings(path)
    assert ends["Reading again"] == 1
    assert list(terms(model).values()) == pytest.approx([1] * 6, rel=1e-11)


@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch"])
def test_descent_on_a_sorted_file_converges_and_parses_it_once(solver, tmp_path):
    frame = shops(3000).sort_values("sales")
    frame.to_csv(path := tmp_path / "sorted.csv", index=False)
    model, ends = readings(path, solver=solver)
    assert (model.solver, model.converged) == (solver, True)
    assert model.scores["rmse"] ** 2 <= steepest.fit(frame).scores["rmse"] ** 2 * (1 + 1e-6)
    assert [label for label in ends.elements() if label.startswith("Reading")] == ["Reading"]


def test_categories_stay_codes():
    random = np.random.default_rng(0)
    codes, effects = random.integers(0, 600, 200_000), random.normal(size=600)
    frame = pl.DataFrame({"code": pl.Series(codes).cast(pl.String) + "_", "y": effects[codes]})
    steepest.fit(frame.head(9000))
    tracemalloc.start()
    model = steepest.fit(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * 200_000 * 600
    assert model.coefficients["code[7_]"] == pytest.approx(effects[7] - effects[0])


def test_passes_over_a_spill_give_every_row_once_and_sweeps_mix_them():
    rows, spill = 5000, Spill()
    number = np.arange(rows, dtype=float)
    lengths = np.arange(rows) % 3
    values = np.repeat(number, lengths)
    columns = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    sparse = Sparse(values, columns, np.append(0, lengths.cumsum()), 2)
    whole = Block(
        np.asfortranarray(np.outer(number, [1, 2])),
        number[:, None],
        weights=number + 1,
        sparse=sparse,
        offset=-number,
    )
    for block in whole.slabs(700):
        spill.append(block)

    def checked(block):
        ids = block.row_ids()
        assert (linear_predictor(block, Predictor(np.ones((1, 4)), np.zeros(1))) == ids * (2 + ids % 3)).all()
        assert (block.y[:, 0] == ids).all() and (block.weights == ids + 1).all()
        return ids

    def walk(visits, _):
        return [checked(block)[order] for block, order in visits]

    with in_small_pieces():
        data = Streamed(Shape(rows, 2, 2, values.size), spill)
        assert data.reduce(lambda block: checked(block).tolist()) == list(range(rows))
        windows = [window for lane in data.sweep(walk, seed=1) for window in lane]
        again = [window for lane in data.sweep(walk, seed=1) for window in lane]
    assert checked(data.sample(100)).size == pytest.approx(100, abs=5)
    data.close()
    assert (np.sort(np.concatenate(windows)) == number).all()
    assert (np.concatenate(windows) == np.concatenate(again)).all()
    assert len(windows) > 5 and all(abs(window.mean() / rows - 0.5) < 0.02 for window in windows)
