import generated_tables
import pytest


@pytest.mark.parametrize("seed", range(12))
def test_generated_tables_come_out_right(seed):
    assert generated_tables.judge(seed) == "right"
