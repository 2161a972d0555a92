"""A model that no machine could fit is refused at once, and one with thousands of classes is not."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import fastlr
from fastlr._inputs import reader
from fastlr._inputs.arguments import Options, Vectors


def on_dask(X, y):
    return da.from_array(X, (-(-X.shape[0] // 4), -1), asarray=False), da.from_array(y, -(-y.size // 4))


FITS = {
    "estimator": lambda X, y: fastlr.LogisticRegression().fit(X, y),
    "cv": lambda X, y: fastlr.LogisticRegressionCV().fit(X, y),
    "path": fastlr.logistic_path,
    "dask": lambda X, y: fastlr.LogisticRegression().fit(*on_dask(X, y)),
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    ("rows", "columns", "classes", "message"),
    [
        (20_000, 3, 20_000, "y has 20,000 classes in 20,000 rows.*IDs"),
        (20_001, 3, 10_001, "y has 10,001 classes in 20,001 rows.*IDs"),
        (100_001, 3, 100_001, "y has over 100,000 classes"),
        (500_000, 3, 100_001, "y has over 100,000 classes"),
        (2002, 10**6, 1001, "need 1,001,000,000 coefficients, but the limit is 1,000,000,000"),
    ],
)
def test_too_large_a_model_is_refused(fit, rows, columns, classes, message):
    X = sparse.eye_array(rows, columns, format="csr") if columns > 3 else np.ones((rows, columns))
    with pytest.raises(ValueError, match=message):
        FITS[fit](X, np.arange(rows) % classes)


def test_ids_as_text_are_refused():
    with pytest.raises(ValueError, match="20,000 classes"):
        FITS["estimator"](np.ones((20_000, 1)), [f"customer {i}" for i in range(20_000)])


@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(10_000, 5, 10_000), (43_682, 2048, 21_841), (2000, 10**6, 1000)]
)
def test_many_classes_are_accepted(rows, columns, classes):
    X, y = sparse.eye_array(rows, columns, format="csr"), np.arange(rows) % classes
    for given in (X, on_dask(X, y)[0]):
        data = reader.read(given, Vectors(y), Options(classifier=True)).data
        assert (data.family.classes, data.n_columns) == (classes, columns)
