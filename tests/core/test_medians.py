import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steepest.data.arrays import Arrays
from steepest.data.blocks import Block
from steepest.data.medians import median


class InPieces(Arrays):
    remote, passes = True, 0

    def reduce(self, summarise, merge):
        self.passes += 1
        left, middle, right = map(summarise, self.whole.slabs(len(self.whole) // 3 + 1))
        return merge(left, merge(middle, right))


def data_of(values, weights=None):
    return InPieces(Block(np.empty((len(values), 0)), values[:, None], weights=weights))


def targets(block):
    return block.y[:, 0].copy()


@settings(max_examples=150)
@given(
    rows=st.sampled_from([10, 11, 2000, 2001, 9001]),
    digits=st.sampled_from([0, 2, 15]),
    weighted=st.booleans(),
    near=st.sampled_from([None, (0.6, 0.7), (0.0, 0.1), (1.0, 1.0), (5.0, 6.0)]),
    seed=st.integers(0, 99),
)
def test_the_median_is_that_of_the_repeated_rows_whatever_the_guess(rows, digits, weighted, near, seed):
    random = np.random.default_rng(seed)
    values = np.abs(random.normal(size=rows)).round(digits)
    counts = random.integers(0, 4, rows) if weighted else np.ones(rows, int)
    found = median(data_of(values, 0.1 * counts), targets, 0.1 * counts.sum(), near)
    assert found == pytest.approx(np.median(values.repeat(counts)), rel=1e-15)


def test_a_close_guess_takes_one_pass():
    values = np.random.default_rng(0).random(100_001)
    data = data_of(values)
    assert median(data, targets, values.size, (0.497, 0.503)) == np.median(values)
    assert data.passes == 1
