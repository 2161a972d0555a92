"""Many fits in one call, against `logit`, statsmodels and what each status means."""

import json
import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastlr
from fastlr import Status
from fastlr._batches import columns
from fastlr._machine.threads import at_most
from fastlr._solvers import batched

quiet = pytest.mark.filterwarnings("ignore:.*(fits have no estimate|covariate)")
NUMBERS = ("coef", "std_err", "p_value", "log_p_value")


def draw(rng, margins):
    return (margins > rng.logistic(size=margins.shape)).astype(np.int64)


def problem(n=203, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return rng, X * 10.0 ** np.arange(p) + 50, draw(rng, X @ np.linspace(1, -0.5, p) - 0.3)


def row_options(rng, n, kind):
    options = {"weights": rng.integers(0, 4, n), "offset": rng.normal(size=n)} if "rows" in kind else {}
    if "sampling" in kind:
        options["weights"] = options["weights"] * rng.lognormal(5, 1, n)
        options |= {"weight_type": "sampling"} if "model" in kind else {}
    if "frequency" in kind:
        options["weight_type"] = "frequency"
    options["cov"] = next((cov for cov in ("model", "HC0", "HC1", "HC3", "quasi") if cov in kind), None)
    options |= {name: rng.integers(size, size=n) for name, size in {"groups": 9, "strata": 3}.items() if name in kind}
    return options | ({"firth": True} if "firth" in kind else {})


def single(X, y, rows=slice(None), **options):
    """The status that `logit` implies, and its fit."""
    options = {name: value[rows] if np.ndim(value) else value for name, value in options.items()}
    X, y = X[rows], y[rows]
    used = options.get("weights", np.ones(len(y))) > 0
    if used.sum() <= X.shape[1]:
        return Status.TOO_FEW_ROWS, None
    if np.ptp(y[used]) == 0:
        return Status.ONE_CLASS, None
    with warnings.catch_warnings(action="ignore"):
        fit = fastlr.logit(X, y, **options)
    if np.isnan(fit.coef).any():
        return Status.COLLINEAR, fit
    return (Status.SEPARATED if np.isinf(fit.coef).any() else Status.CONVERGED), fit


def assert_same(many, k, status, fit, term=slice(None)):
    assert many.status[k] == status
    for name in NUMBERS:
        if status == Status.CONVERGED:
            assert_allclose(getattr(many, name)[k], getattr(fit, name)[term], rtol=1e-6, atol=1e-7)
        else:
            assert np.isnan(getattr(many, name)[k]).all()
    if status == Status.CONVERGED:
        assert_allclose(many.conf_int(0.9)[k], fit.conf_int(0.9)[term], rtol=1e-5, atol=1e-7)
    if fit:
        assert many.n_obs[k] == pytest.approx(fit.n_obs)


KINDS = pytest.mark.parametrize(
    "kind",
    [
        *("plain", "rows", "firth", "rows firth", "HC0", "strata", "rows groups", "rows quasi"),
        *(f"rows frequency {errors}" for errors in ("HC1", "HC3")),
        *(
            f"rows sampling {errors}"
            for errors in ("", "HC1", "HC3", "quasi", "strata", "groups strata", "model firth")
        ),
    ],
)


@quiet
@KINDS
def test_many_equals_logit(kind, route):
    rng, X, y = problem()
    Y = np.column_stack([y, np.zeros_like(y), X[:, 0] > 50, *draw(rng, np.full((4, len(y)), -2.0))])
    options = row_options(rng, len(y), kind)
    many = fastlr.logit_many(X, Y, **options)
    assert many.coef.shape == (7, 4)
    assert list(many.status[1:3]) == [Status.ONE_CLASS, Status.CONVERGED if "firth" in kind else Status.SEPARATED]
    for k in range(7):
        assert_same(many, k, *single(X, Y[:, k], **options))


@quiet
@KINDS
def test_by_equals_logit(kind, route):
    rng, X, y = problem(900)
    groups = rng.choice([70, -3, 5, 12, 9, 40], 900)
    groups[:2] = 99
    y[groups == 5], y[groups == 9] = 1, X[groups == 9, 1] > 50
    X[groups == 12, 2] = X[groups == 12, 0] - 2 * X[groups == 12, 1]
    options = row_options(rng, 900, kind)
    many = fastlr.logit_by(X, y, groups, **{"clusters" if name == "groups" else name: x for name, x in options.items()})
    assert_array_equal(many.labels, [-3, 5, 9, 12, 40, 70, 99])
    assert set(many.counts) >= {Status.CONVERGED, Status.ONE_CLASS, Status.COLLINEAR, Status.TOO_FEW_ROWS}
    for k, label in enumerate(many.labels):
        assert_same(many, k, *single(X, y, groups == label, **options))


def scanned(rng, X, y):
    n = len(y)
    G = rng.binomial(2, 0.3, (n, 12)).astype(float)
    G[:, 1], G[:, 2], G[:, 3], G[:, 4] = 2, X[:, 0] - X[:, 1], y * (rng.random(n) < 0.1), np.nan
    G[:, 5], G[:, 6], G[:, 7] = 2 * y + rng.normal(size=n), 1.7e9 + rng.normal(size=n), np.where(y, G[:, 7], np.nan)
    G[:, 8] = X[:, 0] + 0.1 * y * rng.random(n)
    G[rng.random(n) < 0.2, 9] = np.nan
    G[0, 10] = 1e7
    return G


@quiet
@KINDS
def test_scan_equals_logit(kind, route):
    rng, X, y = problem(301)
    G, options = scanned(rng, X, y), row_options(rng, 301, kind)
    before = G.copy()
    many = fastlr.scan(G, y, X, **options)
    assert many.coef.shape == many.p_value.shape == (12,)
    assert_array_equal(G, before)
    for k, g in enumerate(G.T):
        assert_same(many, k, *single(np.column_stack([X, g]), y, ~np.isnan(g), **options), term=-1)


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_robust_errors_of_groups_of_many_sizes(cov):
    rng, X, y = problem(6000, 2)
    groups, weights = rng.permutation(np.arange(6000) ** 0.6 // 9), rng.lognormal(size=6000)
    many = fastlr.logit_by(X, y, groups, weights=weights, cov=cov)
    assert "sampling weights" in repr(many)
    for k, label in enumerate(many.labels):
        assert_same(many, k, *single(X, y, groups == label, weights=weights, cov=cov))


def test_weights_follow_logits_rules():
    rng, X, y = problem()
    groups = np.arange(203) % 2
    for call in (partial(fastlr.logit_many, X, y), partial(fastlr.scan, X, y), partial(fastlr.logit_by, X, y, groups)):
        with pytest.raises(ValueError, match="needs to know what they mean"):
            call(weights=groups + 1, cov="HC0")
        with pytest.raises(ValueError, match="Firth's correction has no survey errors"):
            call(weights=rng.random(203), firth="fallback")
    with pytest.warns(UserWarning, match="In 1 fits cov='cluster' has no estimate"):
        many = fastlr.logit_by(X, y, groups, clusters=groups * np.arange(203))
    assert_array_equal(np.isnan(many.p_value).all(axis=1), [True, False])
    assert many.converged.all()


def rare_columns(y):
    G = np.zeros((len(y), 3))
    G[np.flatnonzero(y)[:6], 0], G[::3, 1], G[np.flatnonzero(1 - y)[:4], 2] = 1, 1, 1
    return G


def test_firth_tests_outlive_the_inputs_and_a_round_trip(tmp_path):
    _, X, y = problem()
    G = rare_columns(y)
    fits = [fastlr.logit(np.column_stack([X, g]), y, firth=k != 1) for k, g in enumerate(G.T)]
    tiled = np.column_stack([np.tile(X, (3, 1)), G.T.ravel()])
    results = [
        fastlr.scan(G, y, X, firth="fallback"),
        fastlr.logit_by(tiled, np.tile(y, 3), np.arange(609) // 203, firth="fallback"),
    ]
    G[:] = X[:] = tiled[:] = y[:] = 0
    for many, last in zip(results, [np.s_[:], np.s_[:, -1]], strict=True):
        fastlr.save(many, tmp_path / "many.json")
        loaded = fastlr.load(tmp_path / "many.json")
        for each in (many, loaded, pickle.loads(pickle.dumps(many))):
            assert_allclose(each.p_value[last], [fit.summary()["p_value"][-1] for fit in fits], rtol=1e-6)
            assert_allclose(each.conf_int()[last], [fit.conf_int()[-1] for fit in fits], rtol=1e-5)
            assert_array_equal(each.to_frame()["p_value"], each.p_value.ravel())
        with pytest.warns(UserWarning, match="no profile intervals at level=0.9"):
            assert_array_equal(loaded.conf_int(0.9), many.conf_int(0.9, "wald"))


def test_a_changed_large_matrix_is_reported(monkeypatch):
    monkeypatch.setattr(columns, "_KEPT_ELEMENTS", 0)
    _, X, y = problem()
    G = rare_columns(y)
    asked, unasked = (fastlr.scan(G, y, X, firth=True) for _ in range(2))
    before = asked.p_value
    assert_allclose(before[0], fastlr.logit(np.column_stack([X, G[:, 0]]), y, firth=True).p_value[-1], rtol=1e-6)
    G[0, 2] += 1
    assert_array_equal(asked.p_value, before)
    with pytest.raises(RuntimeError, match="G has changed"):
        _ = unasked.p_value


def test_a_sample_equals_statsmodels():
    rng, X, y = problem(400)
    Y, groups, G = np.column_stack([y, 1 - y]), rng.integers(2, size=400), rng.normal(size=(400, 2))
    fits = [
        (fastlr.logit_many(X, Y), X, Y[:, 1], slice(None)),
        (fastlr.logit_by(X, y, groups), X[groups == 1], y[groups == 1], slice(None)),
        (fastlr.scan(G, y, X), np.column_stack([X, G[:, 1]]), y, -1),
        (fastlr.scan(G, y), G[:, 1], y, -1),
    ]
    for many, design, labels, term in fits:
        peer = sm.Logit(labels, sm.add_constant(design)).fit(disp=0, tol=1e-12)
        assert_allclose(many.coef[1], peer.params[term], rtol=1e-7)
        assert_allclose(many.std_err[1], peer.bse[term], rtol=1e-7)
        assert_allclose(many.p_value[1], peer.pvalues[term], rtol=1e-6)
        assert_allclose(many.conf_int(0.9)[1], peer.conf_int(0.1)[term], rtol=1e-6)


@quiet
@given(st.integers(0, 2**32), st.integers(1, 4), st.booleans())
def test_small_discrete_groups_get_logits_status(seed, p, weighted):
    rng = np.random.default_rng(seed)
    X, y, groups = rng.integers(3, size=(90, p)) // rng.integers(1, 3, p), rng.integers(2, size=90), np.arange(90) ** 2
    options = {"weights": rng.integers(0, 3, 90)} if weighted else {}
    many = fastlr.logit_by(X, y, groups := groups // 1100, **options)
    for k, label in enumerate(many.labels):
        assert_same(many, k, *single(X, y, groups == label, **options))


@quiet
def test_common_failures_stay_in_compiled_code(monkeypatch):
    monkeypatch.setattr(batched, "_general_fit", lambda *_: pytest.fail("a fit left the kernels"))
    rng, X, y = problem(2000)
    levels = np.eye(3)[rng.choice(3, 2000, p=[0.1, 0.45, 0.45])][:, 1:]
    by = fastlr.logit_by(levels, y, np.arange(2000) // 12)
    rare = fastlr.scan(rng.random((2000, 200)) < 0.001, y, X)
    for many in by, rare:
        assert min(many.counts[status] for status in (Status.CONVERGED, Status.SEPARATED, Status.COLLINEAR)) > 10


@quiet
def test_fallback_corrects_only_the_fits_that_need_it(route):
    rng, X, y = problem(301)
    G = scanned(rng, X, y)
    plain, firth, mixed = (fastlr.scan(G, y, X, firth=firth) for firth in (False, True, "fallback"))
    assert_array_equal(mixed.firth, plain.status == Status.SEPARATED)
    assert mixed.firth.sum() == 2
    assert mixed.converged[mixed.firth].all()
    assert_allclose(mixed.coef, np.where(mixed.firth, firth.coef, plain.coef), rtol=1e-6)
    assert_array_equal(mixed.to_frame()["firth"], mixed.firth)


@quiet
def test_firth_finds_logits_minimum_where_there_are_several():
    rng, X, y = problem(40, seed=2)
    G = np.column_stack([rng.standard_cauchy((40, 60)), rng.random((40, 60)) < 0.05])
    many = fastlr.scan(G, y, X, firth=True)
    for k, g in enumerate(G.T):
        assert_same(many, k, *single(np.column_stack([X, g]), y, firth=True), term=-1)


def test_one_warning_gives_the_counts():
    _, X, y = problem()
    with pytest.warns(fastlr.SeparationWarning, match="3 of 4 fits .* 2 separated and 1 with one class") as caught:
        fastlr.logit_many(X, np.column_stack([y, X[:, 0] > 50, X[:, 1] > 50, 0 * y]))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("firth", [False, True])
def test_a_collinear_design_is_named_once(firth):
    _, X, y = problem()
    frame = pd.DataFrame(X, columns=list("abc")).assign(d=X[:, 0] + X[:, 1])
    with pytest.warns(fastlr.CollinearityWarning, match="'d' is a combination of columns 'a' and 'b'"):
        many = fastlr.logit_many(frame, np.column_stack([y, 0 * y]), firth=firth)
    assert list(many.status) == [Status.COLLINEAR, Status.ONE_CLASS]
    assert np.isnan(many.coef).all()


@pytest.mark.parametrize("firth", [False, True, "fallback"])
@pytest.mark.parametrize("flaw", ["collinear", "separated"])
def test_flawed_covariates_leave_each_columns_estimate(flaw, firth, route):
    rng, X, y = problem()
    X = np.column_stack([X[:, 0] + X[:, 1] if flaw == "collinear" else y * (rng.random(len(y)) < 0.1), X])
    G = rng.normal(size=(len(y), 3))
    with warnings.catch_warnings(record=True, action="always") as caught:
        many = fastlr.scan(G, y, X, firth=firth)
    expected = [fastlr.CollinearityWarning] if flaw == "collinear" else [] if firth else [fastlr.SeparationWarning]
    assert [warning.category for warning in caught] == expected
    for k, g in enumerate(G.T):
        _, fit = single(np.column_stack([X, g]), y, firth=firth is True or bool(firth and flaw == "separated"))
        assert_allclose([many.coef[k], many.std_err[k]], [fit.coef[-1], fit.std_err[-1]], rtol=1e-6)


def test_covariates_that_separate_every_row_leave_no_estimate():
    rng, X, _ = problem()
    G, y = rng.normal(size=(len(X), 3)), X[:, 0] > 50
    G[y, 1] = G[4:, 2] = np.nan
    with pytest.warns(fastlr.SeparationWarning):
        many = fastlr.scan(G, y, X)
    assert list(many.status) == [Status.SEPARATED, Status.ONE_CLASS, Status.TOO_FEW_ROWS]


@quiet
def test_hard_cases_equal_logit(shared_data):
    for path in sorted((shared_data / "hard").glob("*.json")):
        case = json.loads(path.read_text())
        X, y = np.array(case["X"], float), np.array(case["y"])
        given = {"weights": case["sample_weight"], "offset": case["offset"]}
        options = {name: np.array(values) for name, values in given.items() if values}
        status, fit = single(X, y, **options)
        assert_same(fastlr.logit_many(X, y, **options), 0, status, fit)
        assert_same(fastlr.logit_by(X, y, 0 * y, **options), 0, status, fit)
        if status == Status.CONVERGED:
            for j in range(X.shape[1]):
                others = np.delete(X, j, axis=1) if X.shape[1] > 1 else None
                assert_same(fastlr.scan(X[:, j], y, others, **options), 0, status, fit, term=j + 1)


def unsorted(G):
    G = sparse.csr_array(G[:, ::-1])
    return sparse.csr_array((G.data, G.shape[1] - 1 - G.indices, G.indptr), G.shape)


def with_field(name, change):
    def held(G):
        G = sparse.csr_array(G)
        setattr(G, name, change(getattr(G, name)))
        return G

    return held


FORMS = {
    "int8": lambda G: G.astype(np.int8),
    "float32 F": lambda G: np.asfortranarray(G, np.float32),
    "strided": lambda G: np.repeat(G, 2, axis=1)[:, ::2],
    "csr": sparse.csr_matrix,
    "csr int8": lambda G: sparse.csr_array(G.astype(np.int8)),
    "csr unsorted": unsorted,
    "csr strided": with_field("data", lambda data: data.repeat(2)[::2]),
    "csr swapped": with_field("indices", lambda indices: indices.astype(indices.dtype.newbyteorder())),
    "csc": lambda G: sparse.csc_array(G.astype(np.int8)),
    "coo": sparse.coo_array,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_matrix_gives_the_same_fits(form):
    rng, X, y = problem(400)
    G, held = rng.binomial(2, 0.3, (400, 90)).astype(float), FORMS[form]
    assert_array_equal(fastlr.scan(held(G), y, X).coef, fastlr.scan(G, y, X).coef)
    Y, X, groups = G[:, 3:9].clip(0, 1), G[:, :3], np.arange(400) % 3
    assert_allclose(fastlr.logit_many(held(X), held(Y)).coef, fastlr.logit_many(X, Y).coef, atol=1e-12)
    assert_array_equal(fastlr.logit_by(held(X), y, groups).coef, fastlr.logit_by(X, y, groups).coef)


@pytest.mark.parametrize("order", "CF")
def test_scan_reads_a_memory_map(order, tmp_path):
    rng, X, y = problem()
    G = rng.binomial(2, 0.3, (len(y), 40)).astype(np.int8, order=order)
    np.save(tmp_path / "G.npy", G)
    assert_array_equal(fastlr.scan(np.load(tmp_path / "G.npy", mmap_mode="r"), y, X).coef, fastlr.scan(G, y, X).coef)


def test_results_do_not_depend_on_the_threads():
    rng, X, y = problem(3000)
    Y, groups = draw(rng, np.zeros((3000, 60))), rng.integers(20, size=3000)
    calls = (fastlr.logit_many, X, Y), (fastlr.logit_by, np.tile(X, (9, 1)), np.tile(y, 9), np.tile(groups, 9))
    for call, *arguments in (*calls, (fastlr.scan, Y, y, X)):
        with at_most(1):
            alone = call(*arguments)
        assert_array_equal(call(*arguments).coef, alone.coef)


def test_labels_of_any_type_mean_what_they_do_in_logit():
    _, X, y = problem()
    Y = pd.DataFrame({"a": y + 1, "b": np.where(y, "yes", "no"), "c": y == 1, "d": pd.Categorical(1 - y, [1, 0])})
    many = fastlr.logit_many(X, Y)
    assert_allclose(many.coef, np.tile(fastlr.logit(X, y).coef, (4, 1)), rtol=1e-9)
    assert list(many.labels) == list("abcd")


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "a", "c"]),
        np.array([2.5, -1.0, 7.0]),
        np.array([5, -100, 120], np.int8),
        np.array([5, 0, 2**63], np.uint64),
        np.array(["2021-03-01", "2020-01-01", "2022-01-01"], "datetime64[ns]"),
    ],
)
@pytest.mark.parametrize("held", [np.asarray, pd.Series, pl.Series])
def test_groups_keep_their_labels(labels, held):
    _, X, y = problem(300)
    codes = np.arange(300) % 3
    many = fastlr.logit_by(X, y, held(labels[codes]))
    assert_array_equal(many.labels, np.sort(labels))
    assert_array_equal(many.coef, fastlr.logit_by(X, y, codes).coef[[1, 0, 2]])


@quiet
def test_more_groups_than_a_short_integer_holds():
    rng = np.random.default_rng(0)
    groups, x, y = rng.permutation(np.repeat(np.arange(70_000), 5)), rng.normal(size=350_000), np.arange(350_000) % 2
    many = fastlr.logit_by(x, y, groups)
    for k in (0, 4_463, 65_536, 69_998, 69_999):
        assert_same(many, k, *single(x[:, None], y, groups == k))


def test_frames_carry_the_users_names():
    rng, X, y = problem(400)
    frame = pd.DataFrame({"age": X[:, 0], "plan": rng.choice(["basic", "<b>plus"], 400)})
    many = fastlr.logit_by(frame, y, pd.Series(rng.choice(["south", "north"], 400), name="region"))
    table = many.to_frame()
    assert table.index.names == ["region", "term"]
    assert table.loc[("south", "plan[basic]"), "coef"] == many.coef[1, 2]
    assert many.to_frame("polars")["status"].to_list() == ["converged"] * 6
    assert "2 converged" in repr(many)
    scan = fastlr.scan(pd.DataFrame(X[:, 1:], columns=["rs1", "<b>"]), y, frame)
    assert scan.to_frame().loc["rs1", "p_value"] == scan.p_value[0]
    assert "&lt;b&gt;" in scan._repr_html_()


def test_tiny_p_values_keep_their_logs():
    rng = np.random.default_rng(0)
    many = fastlr.scan(g := rng.normal(size=20_000), draw(rng, 2 * g))
    assert many.p_value[0] == 0
    assert many.log_p_value[0] == pytest.approx(-(many.z[0] ** 2) / 2 - np.log(many.z[0] * np.sqrt(np.pi / 2)))


def test_progress_bar_counts_the_fits(capsys):
    _, X, y = problem()
    fastlr.scan(X, y, verbose=True)
    assert "3/3" in capsys.readouterr().err


@quiet
def test_results_survive_saving(tmp_path):
    rng, X, y = problem(301)
    fit = fastlr.logit(X, y)
    results = fastlr.scan(scanned(rng, X, y), y, X), fastlr.logit_by(X, y, rng.choice(["a", "b"], 301))
    for many in (*results, boot := fit.bootstrap(50, 0)):
        fastlr.save(many, tmp_path / "many.json")
        loaded = fastlr.load(tmp_path / "many.json")
        pd.testing.assert_frame_equal(loaded.to_frame(), many.to_frame(), check_exact=True)
    assert_array_equal(loaded.conf_int(method="bca"), boot.conf_int(method="bca"))
    boot.status = boot.status[1:]
    with pytest.raises(ValueError, match="status"):
        fastlr.save(boot, tmp_path / "many.json")


def spoiled(array, value):
    array = array.astype(float)
    array.flat[4] = value
    return array


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: fastlr.logit_many(X, y[1:]), "Y has shape"),
        (lambda X, y: fastlr.logit_many(X, np.empty((len(y), 0))), "Y has shape"),
        (lambda X, y: fastlr.logit_many(X, spoiled(y, np.nan)), "Column 0 of Y has a missing value .* row 4"),
        (lambda X, y: fastlr.logit_many(X, spoiled(y, 2)), "Column 0 of Y holds 0, 1 and 2"),
        (lambda X, y: fastlr.logit_many(spoiled(X, np.nan), y), "X contains NaN at row 1, column 1"),
        (lambda X, y: fastlr.logit_many(X * 1e200, y), "overflow"),
        (lambda X, y: fastlr.logit_by(X * 1e200, y, np.arange(len(y)) % 2), "overflow"),
        (lambda X, y: fastlr.logit_many(X, y, firth="always"), "firth must be"),
        (lambda X, y: fastlr.logit_many(X, y, weights=-y), "weights is -1"),
        (lambda X, y: fastlr.logit_by(X, y, y[1:]), "groups has shape"),
        (lambda X, y: fastlr.logit_by(X, y, spoiled(y, np.nan)), "groups has a missing label at row 4"),
        (lambda X, y: fastlr.logit_by(X, spoiled(y, 2), y), "y has 3 classes"),
        (lambda X, y: fastlr.logit_by(X, y, y, offset=y[1:]), "offset has shape"),
        (lambda X, y: fastlr.scan(X.T, y, X), "G has 3 rows"),
        (lambda X, y: fastlr.scan(X.T, y), "G has 3 rows"),
        (lambda X, y: fastlr.scan(X.astype(str), y), "G must be numeric"),
        (lambda X, y: fastlr.scan(spoiled(X, np.inf), y), "G contains infinity at row 1, column 1"),
        (lambda X, y: fastlr.scan(X, y, spoiled(X, np.nan)), "covariates contains NaN"),
        (lambda X, y: fastlr.scan(X, y, weights=y), "only one class"),
        (lambda X, y: fastlr.scan(sparse.csr_array(([1.0], [9], [0] + [1] * len(y)), X.shape), y), "malformed"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    _, X, y = problem()
    with pytest.raises(ValueError, match=message):
        call(X, y)
