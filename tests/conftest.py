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


# The regression takes minutes to compile. One worker does that for the first of these, while the others run
# the rest of them, which don't need it.
EARLY = (
    "tests/api/test_contract.py",
    "tests/kernels",
    "tests/formulas",
    "tests/samplers/graphs",
    "tests/samplers/subsets",
    "tests/samplers/pymc/test_any_prior.py",
    "tests/models/networks",
    "tests/models/tables",
    "tests/models/priors/test_graph.py",
    "tests/models/priors/test_pathways.py",
    "tests/data/networks",
    "tests/data/readers",
    "tests/workflows/fitting/test_infer_network.py",
    "tests/workflows/fitting/test_continuous_networks.py",
    "tests/cli/commands/test_network.py",
)


def pytest_collection_modifyitems(items):
    items.sort(
        key=lambda item: next(
            (at for at, start in enumerate(EARLY) if item.nodeid.startswith(start)), len(EARLY)
        )
    )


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
