"""Dask input gives what the same rows give in memory."""

import subprocess
import sys
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Future, LocalCluster, wait
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr import LogisticRegression
from fastlr._inputs import reader
from fastlr._inputs.arguments import Options, Vectors
from fastlr._inputs.dask import cells, summary
from fastlr._inputs.dask.chunks import Chunks
from tests.oracles import hard_cases

UNEVEN = (700, 0, 1, 1299, 1000)


@pytest.fixture(scope="module")
def cluster():
    # Even with no dashboard the scheduler serves its health, and would warn if the usual port were taken.
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture
def rounds(monkeypatch):
    """The result of each round so far."""
    results, reduce = [], Chunks.reduce
    monkeypatch.setattr(Chunks, "reduce", lambda *args: results.append(reduce(*args)) or results[-1])
    return results


def problem(n=3000, p=5, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X += 0.5 * X[:, :1]
    y = np.argmax(X @ rng.standard_normal((p, classes)) / p**0.5 + rng.gumbel(size=(n, classes)), axis=1)
    return (X + 2) * np.geomspace(0.1, 100, p), y


def cut(array, lengths=UNEVEN):
    return da.from_array(array, (lengths, *array.shape[1:]), asarray=False)


def hidden(array, lengths=UNEVEN):
    """In chunks whose lengths Dask does not know."""
    known = cut(array, lengths)
    return da.Array(known.dask, known.name, ((np.nan,) * len(lengths), *known.chunks[1:]), meta=known._meta)


def assert_same_fit(model, expected, X):
    assert model.converged_
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.predict_proba(X, offset=0), expected.predict_proba(X, offset=0), atol=1e-6)
    assert_allclose(model.loss_curve_[-1], expected.loss_curve_[-1], rtol=1e-5)


def exact(**options):
    return LogisticRegression(tol=1e-10, **options)


def same_complaint(call, in_memory, on_dask):
    with pytest.raises((TypeError, ValueError)) as expected:
        call(*in_memory)
    with pytest.raises(expected.type) as found:
        call(*on_dask)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"C": np.inf}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {0: 3}}]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_fit(classes, options, weighted):
    X, y = problem(classes=classes)
    rng = np.random.default_rng(1)
    extra = [rng.poisson(1, 3000), rng.normal(size=3000 if classes == 2 else (3000, 3))] if weighted else []
    model = LogisticRegression(**options).fit(cut(X), cut(y), *map(cut, extra))
    assert_same_fit(model, exact(**options).fit(X, y, *extra), X)


@pytest.mark.parametrize(("classes", "C"), [(2, 1), (2, np.inf), (4, 1)])
def test_fit_on_a_cluster_takes_few_rounds(client, rounds, classes, C):
    X, y = problem(50_000, 20, classes)
    blocks = client.persist([da.from_array(X, (9000, 20)), da.from_array(y, 9000)])
    assert_same_fit(LogisticRegression(C=C).fit(*blocks), exact(C=C).fit(X, y), X)
    assert len(rounds) <= (6 if classes == 2 else 10)


lengths = st.lists(st.integers(0, 200), max_size=5).map(lambda cuts: tuple(np.diff([0, *sorted(cuts), 200]).tolist()))
holders = st.sampled_from([cut, hidden, lambda array, lengths: array])


@given(st.sampled_from([cut, hidden]), lengths, holders, lengths, holders, lengths)
def test_any_cuts(hold_X, X_lengths, hold_y, y_lengths, hold_weights, weight_lengths):
    X, y = problem(200, 2)
    order = np.argsort(y)  # so that chunks have one class only
    X, y, weights = X[order], y[order], np.arange(200) // 50
    given = hold_X(X, X_lengths), hold_y(y, y_lengths), hold_weights(weights[::-1], weight_lengths)
    expected = exact().fit(X, y, weights[::-1])
    assert_same_fit(LogisticRegression().fit(*given), expected, X)
    assert expected.loss(*given) == pytest.approx(expected.loss(X, y, weights[::-1]))


@pytest.mark.parametrize(
    "hold",
    [
        lambda X: cut(X.astype(np.float32)),
        lambda X: cut(np.asfortranarray(X)),
        lambda X: cut(X.astype(np.int16)),
        lambda X: da.from_array(X, (800, 2)),
        lambda X: cut(X).map_blocks(sparse.csr_matrix),
        lambda X: cut(X).map_blocks(sparse.csc_array),
        lambda X: da.from_array(X, (800, 2)).map_blocks(sparse.csr_matrix),
        lambda X: cut(X).map_blocks(pytest.importorskip("sparse").COO),
        lambda X: dd.from_pandas(pd.DataFrame(X).astype({0: "Int64", 1: "float32"}), npartitions=3),
    ],
)
def test_kinds_of_X(hold):
    X, y = problem()
    X = np.round(X * (np.random.default_rng(0).random(X.shape) < 0.5) * 10)
    model = LogisticRegression().fit(hold(X), y)
    assert_same_fit(model, exact().fit(X, y), X)
    assert_allclose(model.predict_proba(hold(X)).compute(), model.predict_proba(X))


@pytest.mark.parametrize("zero_at", [None, 2500])
def test_sparse_timestamps_are_shifted_only_if_every_row_stores_one(zero_at):
    X, y = problem()
    X[:, 4] += 1e5 if zero_at else 1e9
    X[zero_at or slice(0), 4] = 0
    model = LogisticRegression().fit(cut(X).map_blocks(sparse.csr_array), y)
    assert_same_fit(model, exact().fit(X, y), X)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("classes", [2, 3])
def test_frame_with_text_labels(dtype, classes):
    X, y = problem(classes=classes)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=pd.Series(np.array(["no", "yes", "maybe"])[y], dtype=dtype))
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = lazy[(lazy.a > 0.1) & (lazy.index > 800)], frame[(frame.a > 0.1) & (frame.index > 800)]
    X, lazy_X = frame.drop(columns="y"), lazy.drop(columns="y")
    model = LogisticRegression().fit(lazy_X, lazy.y)
    assert_same_fit(model, exact().fit(X, frame.y), X)
    assert model.feature_names_in_.tolist() == list("abcde")
    assert_array_equal(model.predict(lazy_X).compute(), model.predict(X))
    assert model.score(lazy_X, lazy.y) == pytest.approx(model.score(X, frame.y))
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy_X[list("edcba")])


def test_rows_stay_paired_through_a_shuffle(client):
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=y, key=np.arange(3000) % 11, unused=0)
    lazy = dd.from_pandas(frame, npartitions=6).shuffle("key")
    model = LogisticRegression().fit(lazy[list("abcde")], lazy.y)
    assert_same_fit(model, exact().fit(frame[list("abcde")], y), frame[list("abcde")])


@pytest.mark.parametrize("hold", [cut, lambda X: dd.from_array(X, chunksize=1000)])
def test_labels_are_coded_once_beside_persisted_X(client, hold):
    X, y = problem()
    data = reader.read(hold(X).persist(), Vectors(cut(y)), Options()).data
    assert all(isinstance(data.chunks.graph[vectors.key], Future) for _, vectors in data.chunks.blocks)
    assert data.evaluate(np.zeros((1, 6))).loss == pytest.approx(3000 * np.log(2))
    assert not reader.read(hold(X).persist() + 1, Vectors(cut(y)), Options()).data.held


def test_frames_share_one_read():
    X, y = problem()
    reads = []

    def read(part):
        reads.append(part)
        return pd.DataFrame(X).assign(y=y)[part::3]

    model, lazy = LogisticRegression().fit(X, y), dd.from_map(read, range(3))
    reads.clear()
    assert model.score(lazy[list(range(5))], lazy.y) == pytest.approx(model.score(X, y))
    assert sorted(reads) == [0, 1, 2]


def test_class_without_weight():
    X, y = problem(classes=4)
    offset = np.random.default_rng(0).normal(size=(3000, 4))
    model = LogisticRegression(class_weight={2: 0}).fit(cut(X), cut(y), cut(y != 0), cut(offset))
    assert_same_fit(model, exact(class_weight={2: 0}).fit(X, y, y != 0, offset), X)


def test_numbers_as_weight_and_offset():
    X, y = problem()
    assert_same_fit(LogisticRegression(C=0.01).fit(cut(X), cut(y), 3, 0.5), exact(C=0.01).fit(X, y, 3, 0.5), X)


@pytest.mark.parametrize(("p", "classes"), [(5, 2), (5, 3), (400, 2)])
@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"l1_ratio": 0.5, "bounds": (-0.01, None)}])
def test_penalties(p, classes, options):
    X, y = problem(p=p, classes=classes)
    options = {"C": 0.002, "penalty_factor": np.arange(p) != 2, **options}
    model, expected = LogisticRegression(**options).fit(cut(X), cut(y)), exact(**options).fit(X, y)
    assert_same_fit(model, expected, X)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert not model.coef_.all()


def test_descent_and_warm_start(rounds):
    X, y = problem()
    with pytest.warns(fastlr.ConvergenceWarning):
        models = [LogisticRegression(solver="gd", max_iter=5).fit(rows, y) for rows in (X, cut(X))]
    assert_allclose(models[0].coef_, models[1].coef_)
    rounds.clear()
    assert_same_fit(LogisticRegression(warm_start=True).fit(X, y).fit(cut(X), y), exact().fit(X, y), X)
    assert len(rounds) <= 4


FLAWS = ["collinear", "constant", "separated", "partly separated"]


def flawed(flaw, classes=2):
    X, y = problem(classes=classes)
    columns = [X[:, 0] - 2 * X[:, 1] + 1, 0.1, y + X[:, 0] / 10, (y == 1) * (np.arange(3000) > 2980)]
    X[:, 3] = columns[FLAWS.index(flaw)]
    return X, y


def heard(call, *args, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return call(*args, **options), [(warning.category, str(warning.message)) for warning in caught]


@pytest.mark.parametrize("flaw", FLAWS)
def test_diagnoses(flaw):
    X, y = flawed(flaw)
    (model, said), (expected, expected_said) = (
        heard(LogisticRegression(C=np.inf).fit, rows, y) for rows in (cut(X), X)
    )
    assert said == expected_said != []
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(("repeats", "block"), [(40, np.asarray), (1, sparse.csr_array)])
@pytest.mark.parametrize("kind", hard_cases.KINDS)
def test_hard_case(shared_data, kind, repeats, block):
    case = hard_cases.load(shared_data, kind)
    rows = np.repeat(np.argsort(case["y"]), repeats)
    model, caught = hard_cases.fit(case, rows, repeats, lambda X: cut(X, len(X) // 3).map_blocks(block))
    hard_cases.check(case, model.intercept_[0], model.coef_[0], caught)


def test_sample_is_bounded_however_many_chunks(monkeypatch, rounds):
    monkeypatch.setattr(summary, "SAMPLE_VALUES", 4000)
    X, y = problem(30_000)
    y[:] = np.arange(y.size) % 997 == 0
    with dask.config.set(scheduler="sync"):
        model = LogisticRegression().fit(da.from_array(X, (200, 5)), da.from_array(y, 200))
    assert_same_fit(model, exact().fit(X, y), X)
    assert 0 < rounds[0].results[0].sample.X.size <= 2 * 4000


def test_wide_sparse(client):
    X = sparse.random_array((2000, 20_000), density=0.002, rng=0, format="csr")
    y = X @ np.random.default_rng(0).normal(size=20_000) > 0
    blocks = [da.from_delayed(dask.delayed(X[i : i + 1000]), (1000, 20_000), meta=X[:0]) for i in (0, 1000)]
    assert_same_fit(LogisticRegression().fit(da.concatenate(blocks).persist(), y), exact().fit(X, y), X)


def test_result_does_not_depend_on_the_scheduler(client):
    X, y = problem()
    with dask.config.set(scheduler="sync"):
        alone = LogisticRegression().fit(cut(X), cut(y))
    assert_array_equal(LogisticRegression().fit(cut(X), cut(y)).coef_, alone.coef_)


def test_tasks_use_one_thread():
    assert Chunks({}, [()]).reduce(fastlr.get_num_threads, max) == 1


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "decision_function"])
@pytest.mark.parametrize("hold", [cut, hidden])
def test_predictions_are_lazy(classes, method, hold):
    X, y = problem(classes=classes)
    offset = np.random.default_rng(0).normal(size=3000 if classes == 2 else (3000, 3))
    model = LogisticRegression().fit(X, y)
    expected = getattr(model, method)(X, offset)
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("it computed")):
        lazy = getattr(model, method)(hold(X), hold(offset))
    model.coef_[:] = 0
    assert isinstance(lazy, da.Array)
    assert (lazy.dtype, lazy.shape[1:], lazy.numblocks[0]) == (expected.dtype, expected.shape[1:], len(UNEVEN))
    assert_allclose(lazy.compute(), expected, atol=1e-12)


def test_bad_predictions(client):
    X, y = problem()
    model = LogisticRegression().fit(X, y)
    same_complaint(model.predict, [X[:, :4]], [cut(X[:, :4])])
    same_complaint(LogisticRegression().predict, [X], [cut(X)])
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        model.predict(hidden(X, (1000, 2000)), hidden(y, (2000, 1000))).compute()
    X[2345, 1] = np.nan
    same_complaint(lambda X: np.asarray(model.predict(X)), [X], [cut(X)])
    same_complaint(model.score, [X, y], [hidden(X), y])
    with pytest.raises(ValueError, match="In chunk 4, X contains NaN at row 345, column 1"):
        model.predict(hidden(X)).compute()


@pytest.mark.parametrize("hold", [cut, hidden])
@pytest.mark.parametrize(
    ("name", "where", "value"),
    [
        ("X", (2345, 3), np.nan),
        ("X", ([2999, 700], 0), np.inf),
        ("X", (slice(9), 0), 1e200),
        ("y", [2345, 900], np.nan),
        ("y", 2345, 0.5),
        ("y", slice(None), 1),
        ("weights", 2345, -1),
        ("weights", 700, np.nan),
        ("weights", slice(None), 0),
        ("offset", (2345, 2), np.inf),
    ],
)
def test_bad_values(hold, name, where, value):
    X, y = problem(classes=3)
    arrays = {"X": X, "y": y.astype(float), "weights": np.ones(3000), "offset": np.zeros((3000, 3))}
    arrays[name][where] = value
    same_complaint(LogisticRegression().fit, arrays.values(), map(hold, arrays.values()))


def test_nan_in_a_frame_on_a_cluster(client):
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame.loc[2345, "d"] = np.nan
    same_complaint(LogisticRegression().fit, [frame, y], [dd.from_pandas(frame, npartitions=40), y])


@pytest.mark.parametrize("hold", [cut, hidden])
def test_bad_shapes(hold):
    (X, y), fit = problem(classes=3), LogisticRegression().fit
    same_complaint(fit, [X, y[1:]], [hold(X), hold(y[1:], (699, *UNEVEN[1:]))])
    same_complaint(fit, [X[:0], y[:0]], [hold(X[:0], (0,)), hold(y[:0], (0,))])
    same_complaint(fit, [X, None], [hold(X), None])
    same_complaint(fit, [X, y, None, y], [hold(X), y, None, hold(y)])
    same_complaint(fit, [X, y, y == 1], [hold(X), y, hold(y == 1)])
    same_complaint(fit, [X.astype(str), y], [hold(X.astype(str)), y])
    with pytest.raises(ValueError, match="X must be 2-dimensional"):
        fit(hold(y), y)


def assert_same_result(fit, expected):
    assert (fit.terms, fit.classes.tolist(), fit.n_separated) == (
        expected.terms,
        expected.classes.tolist(),
        expected.n_separated,
    )
    for name in ("coef", "std_err", "log_likelihood", "deviance", "null_deviance", "bic", "n_obs"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("cov", ["model", "HC0", "HC1", "cluster"])
@pytest.mark.parametrize("response", ["two classes", "three classes", "trials"])
@pytest.mark.parametrize("weighted", [False, True])
def test_logit(cov, response, weighted):
    X, y = problem(classes=2 if response == "two classes" else 3)
    rng, vectors = np.random.default_rng(0), {}
    if weighted:
        vectors |= {"weights": rng.poisson(1, 3000) * (np.arange(3000) > 800)}
        vectors |= {"offset": rng.normal(size=(3000, 3) if response == "three classes" else 3000)}
    if response == "trials":
        vectors["trials"] = y + rng.poisson(1, 3000)
    if cov == "cluster":
        vectors["groups"] = (np.arange(3000) // 90 + rng.integers(5, size=3000)).astype(str if weighted else int)
    lazy = {name: hidden(vector, (1500, 1500)) for name, vector in vectors.items()}
    options = {"cov": cov, "weight_type": "sampling" if cov == "HC0" else "frequency"}
    assert_same_result(fastlr.logit(cut(X), cut(y), **options, **lazy), fastlr.logit(X, y, **options, **vectors))


@pytest.mark.parametrize("classes", [2, 3])
def test_logit_from_parquet_on_a_cluster(client, tmp_path, classes):
    X, y = problem(30_000, classes=classes)
    frame = pd.DataFrame(X, columns=list("abcde"))
    y = pd.Series(pd.Categorical.from_codes(y + 1, ["unused", "z", "a", "m"]), name="answer")
    groups = pd.Series(np.arange(30_000) % 50, name="town").astype(str)
    dd.from_pandas(frame.join(y).join(groups), npartitions=3).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    fit = fastlr.logit(lazy[list("abcde")], lazy.answer, cov="cluster", groups=lazy.town)
    expected = fastlr.logit(frame, y, cov="cluster", groups=groups)
    assert_same_result(fit, expected)
    assert str(fit.summary()) == str(expected.summary())
    assert str(fit.marginal_effects()) == str(expected.marginal_effects())
    assert_allclose(fit.predict(lazy).compute(), expected.predict(frame), atol=1e-6)
    assert_allclose(
        fit.predict_interval(lazy, level=0.9).compute(), expected.predict_interval(frame, level=0.9), atol=1e-6
    )


@pytest.mark.parametrize("firth", [False, True])
def test_logit_profiles(firth):
    X, y = problem(p=2)
    fits = [[fastlr.logit(columns, y, firth=firth) for columns in (rows, rows[:, 0])] for rows in (cut(X), X)]
    (fit, smaller), (expected, expected_smaller) = fits
    assert_same_result(fit, expected)
    assert_allclose(fit.conf_int(method="profile"), expected.conf_int(method="profile"), rtol=1e-6)
    assert_allclose(fit.lr_test(smaller), expected.lr_test(expected_smaller), rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("flaw", FLAWS)
def test_logit_diagnoses(flaw, classes):
    X, y = flawed(flaw, classes)
    (fit, said), (expected, expected_said) = (heard(fastlr.logit, rows, y, cov="HC0") for rows in (cut(X), X))
    assert said == expected_said != []
    assert_allclose(fit.predict(cut(X)).compute(), expected.predict(X), atol=1e-6)
    assert_allclose(fit.std_err, expected.std_err, rtol=1e-6)
    assert_allclose(fit.deviance, expected.deviance, atol=1e-6)


def test_logit_leaves_out_a_class_without_weight():
    X, y = problem(classes=3)
    offset = np.random.default_rng(0).normal(size=(3000, 3))
    fit = fastlr.logit(cut(X), cut(y), weights=cut(y != 1), offset=cut(offset), intercept=False)
    assert_same_result(fit, fastlr.logit(X, y, weights=y != 1, offset=offset, intercept=False))
    assert "Event: y = 2" in str(fit.summary())


def test_a_formula_fitted_in_memory_predicts_lazily(client):
    X, y = problem(p=2)
    frame = pd.DataFrame({"y": y, "x": X[:, 1], "kind": np.array(["u", "v", "w"])[np.arange(3000) % 3]})
    fit = fastlr.logit("y ~ np.sin(x) + kind", data=frame)
    assert_allclose(fit.predict(dd.from_pandas(frame, npartitions=3)).compute(), fit.predict(frame))


@pytest.mark.parametrize(
    ("name", "where", "value"),
    [
        ("X", (2345, 3), np.nan),
        ("y", 2345, 3),
        ("y", slice(None), 0),
        ("trials", 2345, 2.5),
        ("weights", 2345, -1),
        ("groups", 2345, np.nan),
        ("groups", slice(None), 1),
    ],
)
def test_logit_bad_values(name, where, value):
    X, y = problem()
    arrays = {"X": X, "y": y, "trials": np.full(3000, 2.0), "weights": np.ones(3000), "groups": np.arange(3000.0) % 9}
    arrays[name][where] = value

    def fit(*values):
        return fastlr.logit(**dict(zip(arrays, values, strict=True)), cov="cluster")

    same_complaint(fit, arrays.values(), map(hidden, arrays.values()))


def test_logit_refusals(monkeypatch):
    X, y = problem()
    frame = dd.from_pandas(pd.DataFrame({"y": y, "x": X[:, 0], "kind": "u"}), npartitions=2)
    with pytest.raises(TypeError, match="formula needs its frame in memory"):
        fastlr.logit("y ~ x", data=frame)
    with pytest.raises(ValueError, match="'kind' has only one level"):
        fastlr.logit(frame[["x", "kind"]], frame.y)
    monkeypatch.setattr(cells, "MOST_GROUP_VALUES", 1000)
    with pytest.raises(ValueError, match="Use coarser clusters"):
        fastlr.logit(cut(X), y, cov="cluster", groups=np.arange(3000))


def test_calls_that_need_memory_do_not_gather():
    X, y = problem()
    calls = [
        lambda: fastlr.log_loss(np.zeros(5), cut(X), y),
        lambda: fastlr.gradient_descent(np.zeros(5), dd.from_array(X), y, 3),
        lambda: fastlr.logit(X, dd.from_array(y)),
        lambda: fastlr.logit(X, y, cov="cluster", groups=cut(y)),
        lambda: fastlr.logistic_path(X, cut(y)),
        lambda: fastlr.LogisticRegressionCV().fit(X, cut(y)),
        lambda: fastlr.logit_many(cut(X), y),
        lambda: fastlr.logit_many(X, cut(y)),
        lambda: fastlr.logit_by(dd.from_array(X), y, y),
        lambda: fastlr.logit_by(X, y, cut(y)),
        lambda: fastlr.scan(cut(X), y),
        lambda: fastlr.scan(X, y, cut(X)),
        lambda: fastlr.plot.decision_boundary([0, 1, 1], cut(X[:, :2])),
        lambda: fastlr.plot.calibration(LogisticRegression().fit(X, y), cut(X), y),
        lambda: fastlr.sigmoid(cut(X)),
        lambda: LogisticRegression().fit(X, cut(y)),
        lambda: LogisticRegression().fit(X, y, cut(y)),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="is a Dask collection, but must be in memory"):
            call()


def test_fits_in_memory_never_import_dask():
    code = (
        "import sys, fastlr; X, y = [[0.], [1], [2], [3]], [0, 1, 0, 1]; "
        "fastlr.LogisticRegression().fit(X, y).score(X, y); assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_losing_a_worker_in_mid_fit(cluster, client, monkeypatch):
    X, y = problem(40_000, 10)
    blocks = client.persist([da.from_array(X, (5000, 10)), da.from_array(y, 5000)])
    wait(blocks)
    workers = {nanny.worker_address: nanny for nanny in cluster.workers.values()}
    victim = workers[max(workers, key=lambda address: len(client.has_what()[address]))].process.process
    requests, reduce = [], Chunks.reduce

    def end_worker_in_second_round(*args):
        requests.append(args)
        if len(requests) == 2:
            victim._process.kill()
        return reduce(*args)

    monkeypatch.setattr(Chunks, "reduce", end_worker_in_second_round)
    assert_same_fit(LogisticRegression().fit(*blocks), exact().fit(X, y), X)
    assert not victim.is_alive()
