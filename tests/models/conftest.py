import json
from pathlib import Path

import pandas as pd
import pytest

FIXTURE = json.loads((Path(__file__).parents[1] / "fixtures" / "families.json").read_text())


@pytest.fixture
def d():
    return pd.DataFrame(FIXTURE["data"])


@pytest.fixture
def from_r():
    return FIXTURE["cases"]
