"""The product of sparse X with a padded row of classes for each column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastlr._data.local.design import Design
from fastlr._kernels import ABSENT
from fastlr._kernels.truncated import products


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [16, 32, 48, 64, 80, 96, 176])
def test_every_group_of_classes_gets_its_own_sum(width, dtype):
    random = np.random.default_rng(width)
    X = sparse.csr_array(random.normal(size=(30, 20)) * (random.random((30, 20)) < np.linspace(0, 1, 30)[:, None]))
    dense, out = random.normal(size=(20, width)).astype(dtype), np.full((31, width), 7, dtype)
    products.multiply(Design(X).matrix, 0, 30, dense, ABSENT, dense, out)
    assert_allclose(out[:30], X @ dense, atol=100 * np.finfo(dtype).eps)
    assert (out[30] == 7).all()
