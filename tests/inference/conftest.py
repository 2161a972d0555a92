import numpy as np
import pandas as pd
import pytest

from fastlr._solvers.likelihood import firth


@pytest.fixture(params=["compiled", "general"])
def route(request, monkeypatch):
    """Firth's fits and the profiles by the route for small data, and by that for any."""
    if request.param == "general":
        monkeypatch.setattr(firth, "_MOST_WORK", 0)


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
