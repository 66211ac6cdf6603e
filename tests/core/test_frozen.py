from dataclasses import replace

import pytest

from steepest.core.frozen import altered
from steepest.solvers.objective import Objective


def test_an_altered_value_is_the_replaced_one_and_forgets_what_it_had_computed():
    before = Objective(loss="poisson", alpha=0.5)
    assert before.family.name == "poisson"
    after = altered(before, loss="squared")
    assert after == replace(before, loss="squared")
    assert (before.family.name, after.family.name) == ("poisson", "squared")


def test_only_fields_can_be_altered():
    with pytest.raises(TypeError, match="no field 'alpah'"):
        altered(Objective(), alpah=1.0)
