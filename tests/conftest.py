import os

import pytest
from hypothesis import HealthCheck, settings

# scikit-learn's check of array API dispatch is skipped unless this is set before SciPy loads.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def eager_threads(monkeypatch):
    """Threads even for data so small that one would be quicker."""
    monkeypatch.setattr("steepest.data.arrays._THREAD_CELLS", 20_000)
