import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from fastlr._solvers import plan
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


@pytest.fixture(params=["compiled", "general"])
def route(request):
    """Fits, batches and profiles by the route for small data, and by that for any."""
    with plan.without(*[plan.Route.COMPILED] * (request.param == "general")):
        yield request.param


@pytest.fixture
def routes(monkeypatch):
    """The route of each fit that a `LogisticRegression` makes in the test."""
    from fastlr._estimators import single

    def record(solution, *arguments):
        taken.append(solution.route)
        return findings_of(solution, *arguments)

    taken, findings_of = [], single.findings_of
    monkeypatch.setattr(single, "findings_of", record)
    return taken


@pytest.fixture
def frame():
    random, n = np.random.default_rng(3), 400
    table = pd.DataFrame(
        {
            "x": random.normal(size=n),
            "age": random.uniform(20, 70, n),
            "town": random.choice(["Ely", "Bath", "York"], n),
            "rank": random.integers(1, 4, n),
            "smokes": random.random(n) < 0.4,
            "clinic": random.integers(0, 30, n),
            "count": random.integers(1, 4, n),
        }
    )
    margin = table.x + 0.03 * (table.age - 45) + 0.8 * (table.town == "York") - 0.5 * table.smokes
    return table.assign(
        y=(margin > random.logistic(size=n)).astype(int), three=np.digitize(margin + random.logistic(size=n), [-1, 1])
    )
