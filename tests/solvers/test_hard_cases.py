"""Every hard case by every route: the compiled Newton, sparse rows, and the large-data solvers."""

import numpy as np
import pytest
from scipy import sparse

from tests.oracles import hard_cases

LAYOUTS = {"dense": np.asarray, "sparse": sparse.csr_array}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", ["as given", "tiled", "sorted"])
@pytest.mark.parametrize("kind", hard_cases.KINDS)
def test_hard_case(shared_data, kind, size, layout):
    case = hard_cases.load(shared_data, kind)
    n = len(case["y"])
    repeats = {"as given": 1, "tiled": 200_000 // n, "sorted": 60_000 // n}[size]
    rows = np.repeat(np.argsort(case["y"]), repeats) if size == "sorted" else np.tile(np.arange(n), repeats)
    model, caught = hard_cases.fit(case, rows, repeats, LAYOUTS[layout])
    hard_cases.check(case, model.intercept_[0], model.coef_[0], caught)
    assert model.converged_ == (case["expect"]["outcome"] != "separation")
