import json
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def beside_checkout(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not beside the checkout")
    return SHARED / name


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets."""
    return beside_checkout("data")


@pytest.fixture(scope="session")
def exact_cases():
    """Small problems by name, each with its inputs, call and exact answer."""
    return json.loads(beside_checkout("exact/cases.json").read_text())
