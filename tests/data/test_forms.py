"""Frames, CSC and short sparse rows are read in place by kernels of their own, and must match a plain array."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

import fastlr
from fastlr._data.local.forms import FrameColumns
from fastlr._inputs import matrices

TYPES = ["f8", "i8", "f4", "i4", "i2", "i1", "u1", "?", "u2", "u8"]
LIBRARIES = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])


def columns(rows):
    random = np.random.default_rng(0)
    found = {}
    for kind in TYPES:
        values = random.normal(0, 30, rows).clip(-120, 120)
        found[kind] = values > 0 if kind == "?" else (values + 130 * (kind[0] == "u")).astype(kind)
    X = np.column_stack(list(found.values())).astype(float)
    margins = (X - X.mean(axis=0)) / X.std(axis=0) @ random.normal(size=len(TYPES))
    return found, X, (margins > random.logistic(size=rows)).astype(int)


def naive(theta, X, y, weights):
    z, shares = X @ theta, weights / weights.sum()
    loss = shares @ (np.logaddexp(0, z) - y * z)
    return loss, (shares * (expit(z) - y)) @ X, X.T @ (X * (shares * expit(z) * expit(-z))[:, None])


def assert_kernels(form, X, y):
    theta, weights = np.cos(np.arange(X.shape[1])) / 100, np.arange(len(y)) % 3 + (len(y) == 1)
    for options in ({}, {"weights": weights}):
        loss, gradient, hessian = naive(theta, X, y, options.get("weights", np.ones(len(y))))
        assert_allclose(fastlr.log_loss(theta, form, y, **options), loss, rtol=1e-12)
        assert_allclose(fastlr.gradient(theta, form, y, **options), gradient, rtol=1e-10, atol=1e-12)
        assert_allclose(fastlr.hessian(theta, form, y, **options), hessian, rtol=1e-10, atol=1e-10)


@LIBRARIES
@pytest.mark.parametrize("rows", [7, 20_003, 500_001])
def test_kernels_read_each_type_of_column(library, rows):
    found, X, y = columns(rows)
    assert isinstance(matrices.design(library(found)), FrameColumns) == (rows > 7)
    assert_kernels(library(found), X, y)


@LIBRARIES
@pytest.mark.parametrize(
    ("classes", "options"), [(2, {}), (3, {}), (2, {"l1_ratio": 1, "C": 1e-3}), (2, {"C": np.inf})]
)
def test_a_long_frame_is_fitted_as_its_array(library, classes, options):
    found, X, y = columns(40_001)
    y = y + (classes - 2) * (X[:, 0] > 40 * np.sin(np.arange(len(y))))
    model, plain = (fastlr.LogisticRegression(**options).fit(form, y) for form in (library(found), X))
    assert_allclose(model.predict_proba(library(found)), plain.predict_proba(X), atol=2e-6)
    assert_array_equal(model.predict(library(found)), model.predict_proba(library(found)).argmax(axis=1))


@LIBRARIES
def test_a_long_frame_is_not_copied(library):
    X = np.random.default_rng(0).normal(size=(400_000, 24))
    frame = library({f"x{j}": (9 * x).astype("i8" if j % 2 else "f8") for j, x in enumerate(X.T)})
    y = X[:, 0] > np.random.default_rng(1).logistic(size=len(X))
    fastlr.LogisticRegression().fit(frame, y)  # compiling allocates too
    tracemalloc.start()
    try:
        fastlr.LogisticRegression().fit(frame, y)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 4 + 16 * len(X)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "frame",
    [
        lambda found: (
            pd.DataFrame(found)
            .astype({"i4": "Int32"})
            .mask(lambda f: (f.index.values[:, None] == 29_998) & (f.columns == "i4"))
        ),
        lambda found: pl.DataFrame(found).with_columns(pl.Series("i4", found["i4"]).scatter(29_998, None)),
    ],
)
def test_a_missing_value_in_a_long_frame_is_located(frame):
    found, _, y = columns(30_000)
    with pytest.raises(ValueError, match=r"NaN at row 29998, column 3 \('i4'\)"):
        fastlr.LogisticRegression().fit(frame(found), y)


def test_a_long_frame_of_dummies_and_strided_columns():
    random = np.random.default_rng(0)
    frame = pd.get_dummies(pd.Series(random.integers(60, size=50_000)).astype(str), drop_first=True).assign(
        x=random.normal(size=50_000)
    )[::2]
    X = frame.to_numpy(float)
    y = X @ random.normal(size=60) > random.logistic(size=len(X))
    assert_allclose(
        fastlr.LogisticRegression().fit(frame, y).coef_, fastlr.LogisticRegression().fit(X, y).coef_, atol=1e-4
    )


def test_a_copy_of_a_table_reads_its_own_columns():
    table = FrameColumns([np.arange(9.0), np.arange(9)])
    twins = copy.deepcopy(table), pickle.loads(pickle.dumps(table))
    table.columns[0][:] = -1
    for twin in twins:
        assert_array_equal(twin.converted(slice(0, 9)), np.c_[:9, :9])


@given(
    st.lists(st.sampled_from([0, 0, 1, 2, 7, 8, 9, 15, 16, 17, 33, 300]), min_size=1, max_size=40), st.integers(1, 30)
)
def test_sparse_rows_of_any_lengths(lengths, repeats):
    random = np.random.default_rng(0)
    lengths = np.tile(lengths, repeats)[:, None]
    X = random.normal(size=(len(lengths), 300)) * (random.random((len(lengths), 300)).argsort(axis=1) < lengths)
    for form in (sparse.csr_array, sparse.csc_array):
        assert_kernels(form(X), X, np.arange(len(X)) % 2)


def test_a_large_csc_matrix():
    X = sparse.random_array((120_001, 21), density=0.2, format="csc", rng=0)
    y = np.arange(120_001) % 2
    assert_kernels(X, X.toarray(), y)
    X.data[-1] = np.nan
    for function in (fastlr.log_loss, fastlr.gradient):
        with pytest.raises(ValueError, match=f"NaN at row {X.indices[-1]}, column 20"):
            function(np.ones(21), X, y, weights=np.arange(120_001) != X.indices[-1])


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array, pl.DataFrame])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (13, 2), (301, 11), (70_001, 3)])
@pytest.mark.parametrize(("values", "classes"), [(1, 2), (3, 2), (9, 2), (2, 3)])
def test_a_path_predicts_each_of_its_models(form, rows, width, values, classes):
    random = np.random.default_rng(0)
    X, seen = random.normal(size=(rows, width)), random.normal(size=(60, width))
    y = np.digitize(seen[:, 0] + random.normal(size=60), [0, 1][: classes - 1])
    path = fastlr.logistic_path(form(seen), y, Cs=np.geomspace(0.3, 9, values))
    offset = random.normal(size=(rows, classes))
    if classes == 2:
        chances = expit(path.coef @ X.T + path.intercept[:, None] + offset[:, 0])
        expected, offset = np.stack([1 - chances, chances], axis=-1), offset[:, 0]
    else:
        expected = softmax(X @ path.coef.mT + path.intercept[:, None] + offset, axis=2)
    assert_allclose(path.predict_proba(form(X), offset), expected, atol=1e-14)


@pytest.mark.parametrize("rows", [50, 30_000])
def test_columns_of_types_that_numpy_lacks(rows):
    found, X, y = columns(rows)
    wide = pl.DataFrame(found).cast({"i8": pl.Int128, "i2": pl.Decimal(9, 0)})
    assert_kernels(wide, X, y)
    assert_kernels(
        pd.DataFrame({kind: pd.arrays.SparseArray(x, fill_value=x.dtype.type(0)) for kind, x in found.items()}), X, y
    )
    with pytest.raises(TypeError, match="lazy"):
        fastlr.LogisticRegression().fit(wide.lazy(), y)
