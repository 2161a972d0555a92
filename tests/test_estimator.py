"""`LogisticRegression` as people use it: inside scikit-learn, with its options, and on data as they hold it."""

import copy
import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import fastlr
from fastlr import LogisticRegression
from tests.oracles import definitions, optimum
from tests.oracles.kinds import KINDS, Draw
from tests.oracles.optimum import Problem

each_number_of_classes = pytest.mark.parametrize("classes", [2, 3])


def plain(classes=2, n=200):
    d = Draw(0, n, classes)
    return d.Z, d.labels(d.scores(d.Z, 2.0))


def reference(**parameters):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **parameters)


def assert_same_model(ours, theirs, atol=1e-6):
    assert_allclose(ours.coef_, theirs.coef_, atol=atol, rtol=0)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=atol, rtol=0)


@parametrize_with_checks([LogisticRegression()])
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_column_names_check():
    check_dataframe_column_names_consistency("LogisticRegression", LogisticRegression())


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])
@pytest.mark.parametrize("C", [1e-4, 1.0, 1e6])
@pytest.mark.parametrize("intercept", [True, False])
def test_raw_real_data(load, C, intercept):
    problem = Problem(*load(return_X_y=True), C, intercept=intercept)
    optimum.check(problem, *problem.fit())


@each_number_of_classes
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_agrees_with_scikit_learn(classes, class_weight):
    if class_weight == "balanced":
        pytest.importorskip("sklearn", "1.7")  # earlier ones balance the rows, whatever their weights
    (X, y), weights = plain(classes), np.arange(200) % 4
    ours = LogisticRegression(0.3, class_weight=class_weight).fit(X, y, weights)
    theirs = reference(C=0.3, class_weight=class_weight).fit(X, y, weights)
    assert_same_model(ours, theirs)
    for method in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5, strict=True)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights))
    assert ours.loss(X, y, weights) == pytest.approx(metrics.log_loss(y, ours.predict_proba(X), sample_weight=weights))


def test_grid_search_over_a_pipeline_in_two_processes():
    X, y = plain()
    grid = {"logisticregression__C": [1e-3, 0.1, 10.0]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="neg_log_loss", cv=3, n_jobs=jobs).fit(X, y)
        for model, jobs in ((LogisticRegression(), 2), (reference(), 1))
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-6)


@each_number_of_classes
@pytest.mark.parametrize("wrap", [CalibratedClassifierCV, RFE])
def test_inside_a_meta_estimator(classes, wrap):
    X, y = plain(classes)
    ours, theirs = (wrap(model).fit(X, y).predict_proba(X) for model in (LogisticRegression(), reference()))
    assert_allclose(ours, theirs, atol=1e-4)


def test_selects_features():
    X, y = plain()
    ours, theirs = (SelectFromModel(model).fit(X, y) for model in (LogisticRegression(), reference()))
    assert_array_equal(ours.get_support(), theirs.get_support())
    assert ours.threshold_ == pytest.approx(theirs.threshold_, rel=1e-5)


def test_metadata_routing():
    (X, y), extras = plain(), {"sample_weight": 1.0 + np.arange(200) % 3, "offset": np.linspace(-3, 3, 200)}
    train, test = np.arange(0, 200, 2), np.arange(1, 200, 2)
    with sklearn.config_context(enable_metadata_routing=True):
        wanted = dict.fromkeys(extras, True)
        model = LogisticRegression().set_fit_request(**wanted).set_score_request(**wanted)
        routed = cross_validate(model, X, y, params=extras, cv=[(train, test)], return_estimator=True)
    direct = LogisticRegression().fit(X[train], y[train], *(values[train] for values in extras.values()))
    assert_same_model(routed["estimator"][0], direct, 0)
    assert routed["test_score"][0] == direct.score(X[test], y[test], *(values[test] for values in extras.values()))


def test_pickle():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = LogisticRegression().fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@each_number_of_classes
def test_sparsify_and_densify(classes):
    X, y = plain(classes)
    model = LogisticRegression(warm_start=True).fit(X, y)
    chances, coef = model.predict_proba(X), model.coef_
    assert sparse.issparse(model.sparsify().coef_)
    assert_array_equal(model.predict_proba(X), chances)
    assert copy.deepcopy(model).fit(X, y).n_iter_ <= 1
    assert_array_equal(model.densify().coef_, coef, strict=True)


LABELS = {
    "negative": lambda y: np.array([-1, 1, 7])[y],
    "int8 extremes": lambda y: np.array([-128, 126, 127], np.int8)[y],
    "neighbours": lambda y: y - 1,
    "huge": lambda y: np.array([2**63, 2**63 + 1, 2**63 + 2], np.uint64)[y],
    "float": lambda y: np.array([1, 2, 5], np.float32)[y],
    "text": lambda y: np.array(["a", "b", "c"])[y],
    "variable-width text": lambda y: np.array(["a", "b", "c"], np.dtypes.StringDType())[y],
    "bytes": lambda y: np.array([b"a", b"b", b"c"])[y],
    "dates": lambda y: np.datetime64("2020-01-01", "ns") + y,
    "list": lambda y: y.tolist(),
    "objects": lambda y: y.astype(object),
    "pandas text": lambda y: pd.Series(y).astype(str),
    "pandas category": lambda y: pd.Series(np.array(["a", "b", "c"])[y], dtype="category"),
    "pandas nullable": lambda y: pd.Series(y, dtype="Int64"),
    "polars text": lambda y: pl.Series(y).cast(pl.String),
    "polars category": lambda y: pl.Series(y).cast(pl.String).cast(pl.Categorical),
}


@each_number_of_classes
@pytest.mark.parametrize("kind", LABELS)
def test_label_types(classes, kind):
    X, y = plain(classes)
    given = LABELS[kind](y)
    model, expected = LogisticRegression().fit(X, given), LogisticRegression().fit(X, y)
    assert_same_model(model, expected, 0)
    assert_array_equal(model.predict(X), np.asarray(LABELS[kind](expected.predict(X))))
    assert (model.score(X, given), model.loss(X, given)) == (expected.score(X, y), expected.loss(X, y))


def test_boolean_labels():
    X, y = plain()
    model = LogisticRegression(class_weight={True: 2}).fit(X, y == 1)
    assert model.predict(X).dtype == bool
    assert_same_model(model, LogisticRegression().fit(X, y, 1 + y), 0)


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def split_entries(X):
    """Each entry stored as two halves, and the columns out of order."""
    n, p = X.shape
    columns = np.tile(np.arange(p)[::-1], 2 * n)
    return sparse.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), columns, np.arange(n + 1) * 2 * p), X.shape)


CONTAINERS = {
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.broadcast_to(X, X.shape),
    "big-endian": lambda X: X.astype(">f8"),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: X.astype(np.int16),
    "objects": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "matrix": np.asmatrix,
    "csr matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo integers": lambda X: sparse.coo_array(X.astype(int)),
    "64-bit indices": wide_indices,
    "split entries": split_entries,
    "pandas": pd.DataFrame,
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: np.float32, 2: "Float64"}),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "polars": pl.DataFrame,
    "polars mixed": lambda X: pl.DataFrame(X).cast({"column_0": pl.Int16, "column_1": pl.Float32}),
}


@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize("kind", [*CONTAINERS, "memory map"])
def test_kinds_of_X(n, kind, tmp_path):
    X, y = plain(n=n)
    X = np.round(3 * X) + np.array([0, 0, 0, 2000])  # exact in every type
    given = mapped(X, tmp_path) if kind == "memory map" else CONTAINERS[kind](X.copy())
    before = pickle.dumps(sparse.csr_array(given).data if sparse.issparse(given) else np.asarray(given))
    found = LogisticRegression().fit(given, y).predict_proba(given)
    assert_allclose(found, LogisticRegression().fit(X, y).predict_proba(X), atol=1e-6)
    assert before == pickle.dumps(sparse.csr_array(given).data if sparse.issparse(given) else np.asarray(given))


def test_boolean_X():
    X, y = plain()
    assert_same_model(LogisticRegression().fit(X > 0, y), LogisticRegression().fit(1.0 * (X > 0), y), 0)


@pytest.mark.parametrize("kind", ["memory map", "Fortran", "strided", "int16", "pandas", "csr matrix"])
@pytest.mark.parametrize("C", [1.0, np.inf])
def test_tall_data_is_not_copied(kind, C, tmp_path):
    d = Draw(0, 100_000, columns=40)
    X, y = np.round(5 * d.Z), d.labels(d.scores(d.Z))
    given = mapped(X, tmp_path) if kind == "memory map" else CONTAINERS[kind](X)
    model = LogisticRegression(C, n_jobs=2).fit(given, y)
    tracemalloc.start()
    model.fit(given, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4 + 16 * len(y)


@each_number_of_classes
def test_weights_count_rows(classes):
    (X, y), counts = plain(classes), np.arange(200) % 4
    repeated = LogisticRegression(class_weight="balanced").fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_model(LogisticRegression(class_weight="balanced").fit(X, y, counts), repeated)


def test_a_class_without_weight_is_never_predicted():
    X, y = plain(3)
    model, others = LogisticRegression(class_weight={1: 0}).fit(X, y), LogisticRegression(2.0).fit(X[y != 1], y[y != 1])
    assert_allclose(model.predict_proba(X), np.insert(others.predict_proba(X), 1, 0, axis=1), atol=1e-6)


@each_number_of_classes
def test_offsets_at_prediction(classes):
    d = Draw(1, 200, classes)
    problem = d.problem(d.Z, offset=d.scores(d.random.standard_normal((200, 3))))
    model, _ = problem.fit()
    expected = optimum.optimum(problem)[0]
    assert_allclose(model.predict_proba(problem.X, problem.offset), expected, atol=1e-6)
    assert_array_equal(model.predict(problem.X, problem.offset), expected.argmax(axis=1))
    assert model.loss(problem.X, problem.y, offset=problem.offset) == pytest.approx(
        metrics.log_loss(problem.y, expected)
    )


def test_extreme_predictions_keep_their_digits():
    model = LogisticRegression().fit(*plain())
    model.coef_, model.intercept_ = np.array([[1.0, 0, 0, 0]]), np.zeros(1)
    assert model.predict_proba([[200, 0, 0, 0]])[0, 0] == pytest.approx(np.exp(-200), rel=1e-12, abs=0)
    assert_array_equal(model.predict_log_proba([[5000, 0, 0, 0]]), [[-5000, 0]])


@each_number_of_classes
@pytest.mark.parametrize("n", [200, 40_000])
def test_warm_starts(classes, n):
    X, y = plain(classes, n)
    model = LogisticRegression(warm_start=True).fit(X, y)
    steps = model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] < steps
    # The old fit is a very poor start for each of these, or no start at all.
    for problem in (Problem(X * 1e6 + 1e9, y, 1.0), Problem(X * -1e30, y), Problem(X[:, :2], y), Problem(X, y % 2)):
        warm = copy.deepcopy(model).set_params(C=problem.C)
        optimum.check(problem, warm.fit(problem.X, problem.y), [])


def test_warm_starts_do_not_hide_separation():
    problem = KINDS["quasi_separation_combination"](Draw(0, 300))
    model = LogisticRegression(np.inf, warm_start=True)
    for _ in range(30):
        with pytest.warns(fastlr.SeparationWarning, match="columns 0 and 1 predicts"):
            model.fit(problem.X, problem.y)


@each_number_of_classes
@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize("category", [fastlr.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning])
def test_stopping_short_warns(classes, n, category):
    with pytest.warns(category, match="max_iter=1 ") as caught:
        model = LogisticRegression(max_iter=1).fit(*plain(classes, n))
    assert (model.converged_, model.n_iter_[0], caught[0].filename) == (False, 1, __file__)


@each_number_of_classes
@pytest.mark.parametrize("n", [200, 40_000])
@pytest.mark.parametrize("tol", [1e-2, 1e-10, 0])
def test_tolerance_and_loss_curve(classes, n, tol):
    problem = Problem(*plain(classes, n), 0.5)
    model, caught = problem.fit(tol=tol)
    assert not caught
    assert np.abs(model.predict_proba(problem.X) - optimum.optimum(problem, model)[0]).max() < max(tol, 1e-11)
    assert (np.diff(model.loss_curve_) < 1e-12).all()
    objective = model.loss(problem.X, problem.y) + (model.coef_**2).sum() / n
    assert model.loss_curve_[-1] == pytest.approx(objective, abs=tol + 1e-9)


@pytest.mark.parametrize("seed", [None, 272])
def test_gradient_descent_takes_the_plain_steps(seed):
    X, y = plain()
    start = np.zeros(5) if seed is None else np.random.RandomState(seed).standard_normal(5)
    theta, costs = definitions.descent(
        start, np.column_stack([X, np.ones(200)]), y, 30, 0.1, l2=np.r_[[1 / 400] * 4, 0]
    )
    with pytest.warns(fastlr.ConvergenceWarning, match="Descent did not converge"):
        model = LogisticRegression(2.0, solver="gd", learning_rate=0.1, max_iter=30, random_state=seed).fit(X, y)
    assert_allclose(np.append(model.coef_, model.intercept_), theta, rtol=1e-12)
    assert_allclose(model.loss_curve_, costs, rtol=1e-12)


@each_number_of_classes
def test_gradient_descent_reaches_the_optimum(classes):
    X, y = plain(classes)
    assert_same_model(LogisticRegression(solver="gd").fit(X, y), LogisticRegression().fit(X, y), 1e-4)


@pytest.mark.parametrize(
    "solver", ["lbfgs", "liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky", "sag", "saga"]
)
def test_scikit_learn_solver_names(solver):
    X, y = plain()
    ours = LogisticRegression(1e-3, solver=solver, penalty=None).fit(X, y)
    assert_same_model(ours, LogisticRegression(np.inf).fit(X, y), 0)


@pytest.mark.parametrize("verbose", [0, 1])
def test_progress_bar(verbose, capsys):
    model = LogisticRegression(verbose=verbose).fit(*plain(3))
    out, err = capsys.readouterr()
    assert not out
    assert f"{model.n_iter_[0]}step" in err if verbose else not err


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_warnings_name_a_frames_columns(frame):
    X, y = plain()
    table = frame({"a": X[:, 0], "b": X[:, 1], "total": X[:, 0] + X[:, 1], "leak": y * (X[:, 2] > 1)})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LogisticRegression(np.inf).fit(table, y)
    assert [warning.category for warning in caught] == [fastlr.CollinearityWarning, fastlr.SeparationWarning]
    assert "column 'total' is a combination of columns 'a' and 'b'" in str(caught[0].message)
    assert "column 'leak' predicts" in str(caught[1].message)
    assert model.feature_names_in_.tolist() == ["a", "b", "total", "leak"]
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_iris_without_a_penalty():
    """One species is separated from the others, which overlap. Between those two the optimum exists."""
    X, y = load_iris(return_X_y=True)
    with pytest.warns(fastlr.SeparationWarning):
        chances = LogisticRegression(np.inf).fit(X, y).predict_proba(X)
    assert_allclose(chances[:50, 0], 1, atol=1e-6)
    assert_allclose(chances[50:, 1:], optimum.optimum(Problem(X[50:], y[50:] - 1))[0], atol=1e-6)
