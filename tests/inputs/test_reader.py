"""Every call reads its arguments with one reader, so what one accepts, the others do."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from fastlr._inputs import labels

RANDOM = np.random.default_rng(0)
PLAIN = {
    "X": RANDOM.integers(9, size=(200, 2)),
    "y": RANDOM.integers(2, size=200),
    "w": RANDOM.integers(1, 4, size=200),
    "offset": RANDOM.integers(2, size=200),
    "groups": np.arange(200) % 2 * 5,
}


def named(X):
    return {"a": X[:, 0], "b": X[:, 1]}


def decimals(values):
    return [Decimal(int(value)) for value in values]


def arrow_decimals(values):
    return pa.array(decimals(values), pa.decimal128(9, 2))


# For each kind of input, how it holds a vector and how it makes a frame of such vectors.
KINDS = {
    "Python's decimals": (lambda x: np.array(decimals(x)), lambda columns: np.column_stack([*columns.values()])),
    "pandas, decimals": (lambda x: pd.Series(decimals(x)), pd.DataFrame),
    "pandas, Arrow's decimals": (lambda x: pd.Series(pd.arrays.ArrowExtensionArray(arrow_decimals(x))), pd.DataFrame),
    "Polars, decimals": (lambda x: pl.Series(x).cast(pl.Decimal(9, 2)), pl.DataFrame),
    "Polars, Int128": (lambda x: pl.Series(x).cast(pl.Int128), pl.DataFrame),
    "Arrow table": (lambda x: pa.chunked_array([x[:50], x[50:]]), pa.table),
    "Arrow record batch": (pa.array, pa.record_batch),
    "Arrow record batch, decimals": (arrow_decimals, pa.record_batch),
}


def estimator(X, y, w, offset, **_):
    model = fastlr.LogisticRegression().fit(X, y, w, offset)
    return [*model.predict_proba(X, offset)[:, 1], model.loss(X, y, w, offset), model.score(X, y, w, offset)]


def formula(whole, w, offset, **_):
    return fastlr.logit("y ~ a + I(b**2)", data=whole, weights=w, offset=offset).predict(whole, offset)


CALLS = {
    "estimator": estimator,
    "cv": lambda X, y, w, offset, **_: fastlr.LogisticRegressionCV([1.0], cv=2).fit(X, y, w, offset).scores_,
    "path": lambda X, y, w, offset, **_: fastlr.logistic_path(X, y, Cs=3, sample_weight=w, offset=offset).coef,
    "logit": lambda X, y, w, offset, **_: fastlr.logit(X, y, weights=w, offset=offset).predict(X, offset),
    "trials": lambda X, y, w, groups, **_: fastlr.logit(X, y, trials=w, groups=groups).std_err,
    "two columns": lambda X, counts, **_: fastlr.logit(X, counts).coef,
    "formula": formula,
    "logit_many": lambda X, Y, w, offset, **_: fastlr.logit_many(X, Y, weights=w, offset=offset).coef,
    "logit_by": lambda X, y, w, groups, **_: fastlr.logit_by(X, y, groups, weights=w).coef,
    "scan": lambda X, y, w, counts, **_: fastlr.scan(X, y, weights=w).coef + fastlr.scan(w, y, X).coef,
}


def arguments(vector, frame):
    found = {name: vector(values) for name, values in PLAIN.items() if name != "X"}
    X = {name: vector(values) for name, values in named(PLAIN["X"]).items()}
    whole = X | {"y": found["y"]}
    return found | {
        "X": frame(X),
        "Y": frame({"one": found["y"], "other": found["offset"]}),
        "counts": frame({"successes": found["y"], "failures": found["w"]}),
        "whole": whole if isinstance(frame(whole), np.ndarray) else frame(whole),
    }


@pytest.mark.filterwarnings("ignore:cov='cluster' has no estimate")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", CALLS)
def test_what_one_call_accepts_the_others_do(call, kind):
    expected = CALLS[call](**arguments(np.asarray, pd.DataFrame))
    assert_allclose(CALLS[call](**arguments(*KINDS[kind])), expected, rtol=1e-8, atol=1e-12)


def test_decimal_proportions_are_not_classes():
    X, y, trials = PLAIN["X"], PLAIN["y"], 2 ** PLAIN["w"]
    shares = [Decimal(int(k)) / int(n) for k, n in zip(y, trials, strict=True)]
    assert_allclose(fastlr.logit(X, shares, weights=trials).coef, fastlr.logit(X, y, trials=trials).coef)


TYPES = st.sampled_from(["?", "i1", "u1", ">i4", "i8", "u8", "f2", "f8", "U2", "S2", "M8[D]"])
SMALL = st.tuples(st.lists(st.integers(-3, 9), min_size=1), st.sampled_from(["i1", "u8", "f4", "U2", "O"]))


@given(arrays.arrays(TYPES, st.integers(1, 30)) | SMALL.map(lambda pair: np.array(pair[0]).astype(pair[1])))
def test_labels_are_numbered_as_by_sorting(values):
    expected, expected_codes = np.unique(values, return_inverse=True)
    found, codes = labels.distinct(values, "y")
    assert_array_equal(found, expected)
    assert_array_equal(codes, expected_codes)


def test_an_error_keeps_its_row_through_a_pickle():
    with pytest.raises(ValueError, match="weights is -1 at position 3") as caught:
        fastlr.logit(PLAIN["X"], PLAIN["y"], weights=1 - 2 * (np.arange(200) == 3))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.row) == (str(caught.value), 3)
