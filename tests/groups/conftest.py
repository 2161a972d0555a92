import json
from pathlib import Path

import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module", autouse=True)
def serial_oracles():
    """The oracles make many small calls to BLAS, whose threads would only wait for each other."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture
def panel():
    """The frame that `groups.R` made: 120 workers in 20 teams, over 6 years and in 15 firms."""
    return pd.read_csv(FIXTURES / "groups.csv")


@pytest.fixture(scope="session")
def from_r():
    return json.loads((FIXTURES / "groups.json").read_text())
