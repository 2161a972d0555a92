import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import unchanged

os.environ["MPLBACKEND"] = "agg"

# No deadline: an example may have to wait for a kernel to compile.
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def inputs_come_back_unchanged():
    with pytest.MonkeyPatch.context() as patch:
        unchanged.watch(patch)
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of reference data that may not be passed on with the project."""
    folder = os.environ.get("FASTLR_TEST_DATA")
    if not folder:
        pytest.skip("FASTLR_TEST_DATA does not name the folder of reference data")
    return Path(folder).resolve()
