"""What weights mean, and the errors that follow: against R's survey and sandwich, and against their definitions."""

import json
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import expit
from threadpoolctl import threadpool_limits

import fastlr
from fastlr._statistics import wald

R = json.loads((Path(__file__).parents[1] / "fixtures" / "errors.json").read_text())
D = pd.DataFrame(R["data"]).eval("p = k / trials").eval("small = w / 500")
X = np.column_stack([D.x, D.g == "b", D.g == "c"])

# Each case's y and arguments, in which a column's name stands for it.
CASES = {
    "survey": ("y", {"weights": "w"}),
    "survey_whole": ("y", {"weights": "count", "weight_type": "sampling"}),
    "survey_strata": ("y", {"weights": "count", "strata": "stratum"}),
    "survey_unweighted": ("y", {"strata": "stratum"}),
    "survey_clusters": ("y", {"weights": "w", "groups": "firm"}),
    "survey_both": ("y", {"weights": "w", "groups": "psu", "strata": "stratum"}),
    "survey_counts": ("k", {"trials": "trials", "weights": "w", "strata": "stratum"}),
    "survey_fractional": ("share", {"weights": "w"}),
    "model_weighted": ("y", {"weights": "small", "cov": "model"}),
    "two_way": ("y", {"groups": ["firm", "year"]}),
    "two_way_weighted": ("y", {"groups": ["firm", "year"], "weights": "w"}),
    "three_way": ("y", {"groups": ["firm", "year", "stratum"]}),
    "proportions": ("p", {"weights": "trials"}),
    "proportions_HC3": ("p", {"weights": "trials", "cov": "HC3"}),
}
for cov in ("HC0", "HC1", "HC3", "quasi"):
    CASES[f"plain_{cov}"] = "y", {"cov": cov}
    CASES[f"weighted_{cov}"] = "y", {"cov": cov, "weights": "w"}
    CASES[f"counted_{cov}"] = "k", {"cov": cov, "trials": "trials"}
    CASES[f"fractional_{cov}"] = "share", {"cov": cov}

negative_variances = pytest.mark.filterwarnings("ignore:.*cov=.* has no estimate")


def vectors(options, frame=D, convert=lambda column: column):
    def vector(value):
        return [convert(frame[name]) for name in value] if isinstance(value, list) else convert(frame[value])

    return {name: value if name in ("cov", "weight_type") else vector(value) for name, value in options.items()}


def on_dask(column):
    return da.from_array(column.to_numpy(None if column.dtype.kind in "if" else str), 60)


@negative_variances
@pytest.mark.parametrize("route", ["formula", "arrays", "dask"])
@pytest.mark.parametrize("case", CASES)
def test_against_r(case, route, tmp_path):
    (y, options), theirs = CASES[case], R["cases"][case]
    if route == "formula":
        fastlr.save(fastlr.logit(f"{y} ~ x + g", data=D, **options), tmp_path / "fit.json")
        fit = fastlr.load(tmp_path / "fit.json")
    elif route == "arrays":
        fit = fastlr.logit(X, D[y], **vectors(options))
    else:
        fit = fastlr.logit(da.from_array(X, (40, 3)), on_dask(D[y]), **vectors(options, convert=on_dask))
    cov, coef, df = np.array(theirs["cov"]), np.array(theirs["coef"]), theirs["df"] or np.inf
    std_err = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), np.nan))
    assert_allclose(fit.coef, coef, rtol=1e-7)
    assert_allclose(fit.cov, cov + 0 * np.outer(std_err, std_err), rtol=1e-6, atol=1e-9)
    assert fit.df_t == df
    assert_allclose([fit.p_value, fit.summary()["p_value"]], [2 * stats.t.sf(abs(coef) / std_err, df)] * 2, rtol=1e-5)
    assert_allclose(fit.conf_int(0.9), np.transpose(stats.t.interval(0.9, df, coef, std_err)), rtol=1e-5)
    row = np.r_[1, X[0]]
    if row @ cov @ row > 0:
        limits = stats.t.interval(0.95, df, row @ coef, np.sqrt(row @ cov @ row))
        assert_allclose(fit.predict_interval(X[:1])[0], expit(limits), rtol=1e-6)
    for name in theirs.keys() - {"coef", "cov", "df"}:
        assert_allclose(getattr(fit, name), theirs[name], rtol=1e-8, err_msg=name)


@pytest.mark.parametrize(
    ("options", "reading", "cov", "n_obs"),
    [
        ({}, None, "model", 150),
        ({"weights": D.w}, "sampling", "survey", 150),
        ({"weights": D.w, "cov": "HC1"}, "sampling", "HC1", 150),
        ({"weights": D.w, "cov": "model"}, "frequency", "model", D.w.sum()),
        ({"weights": D.w, "weight_type": "frequency"}, "frequency", "model", D.w.sum()),
        ({"weights": D["count"] * 0.1 * 10}, "frequency", "model", D["count"].sum()),
        ({"weights": D["count"], "cov": "quasi"}, "frequency", "quasi", D["count"].sum()),
        ({"weights": D["count"], "groups": D.firm}, "frequency", "cluster", D["count"].sum()),
        ({"weights": D["count"], "strata": D.stratum}, "sampling", "survey", 150),
        ({"weights": D.x > 0, "cov": "HC3"}, "frequency", "HC3", (D.x > 0).sum()),
        ({"weight_type": "sampling"}, "sampling", "survey", 150),
    ],
)
def test_defaults(options, reading, cov, n_obs):
    fit = fastlr.logit(X, D.y, **options)
    assert (fit.weight_type, fit.cov_type, fit.n_obs) == (reading, cov, pytest.approx(n_obs))
    assert {None: "150 observations\n", "frequency": "as frequencies", "sampling": "as sampling"}[reading] in str(
        fit.summary()
    )


@negative_variances
@pytest.mark.parametrize("case", [case for case, (_, options) in CASES.items() if options.get("weights") == "w"])
def test_scale_and_rows_without_weight_change_nothing(case):
    y, options = CASES[case]
    fit = fastlr.logit(X, D[y], **vectors(options))
    extra = D[:20].assign(w=0.0, firm=99, year=1990, stratum="nowhere", psu=7)
    for factor, convert in [(1e-40, lambda column: column), (1e9 / 7, on_dask)]:
        frame = pd.concat([extra, D.assign(w=D.w * factor)], ignore_index=True)
        rows = np.vstack([X[:20], X])
        rows = da.from_array(rows, (15, 3)) if convert is on_dask else rows
        other = fastlr.logit(rows, frame[y], weight_type="sampling", **vectors(options, frame, convert))
        for name in ("coef", "std_err", "p_value", "n_obs", "log_likelihood", "null_deviance", "deviance", "bic"):
            assert_allclose(getattr(other, name), getattr(fit, name), rtol=1e-7, err_msg=name)


@pytest.mark.parametrize("response", ["y", "three"])
@pytest.mark.parametrize("cov", ["HC3", "quasi"])
def test_frequencies_repeat_rows(frame, cov, response):
    weighted = fastlr.logit(f"{response} ~ x", data=frame, weights="count", weight_type="frequency", cov=cov)
    repeated = fastlr.logit(f"{response} ~ x", data=frame.loc[frame.index.repeat(frame["count"])], cov=cov)
    assert_allclose([weighted.std_err, weighted.p_value], [repeated.std_err, repeated.p_value], rtol=1e-7)


def test_three_classes_by_their_definitions(frame):
    weights = np.exp(frame.age.to_numpy() / 30)
    fit = fastlr.logit(frame.x, frame.three, weights=weights, cov="HC3")
    chances, rows = fit.predict(frame.x), np.column_stack([np.ones(400), frame.x])
    residuals = np.eye(3)[frame.three] - chances
    designs = [block_diag(row, row) for row in rows]
    parts = [
        w * A.T @ (np.diag(p) - np.outer(p, p)) @ A for w, A, p in zip(weights, designs, chances[:, 1:], strict=True)
    ]
    scores = [w * A.T @ r for w, A, r in zip(weights, designs, residuals[:, 1:], strict=True)]
    # HC3 adds up the squares of the Newton steps that leaving out each row would start.
    steps = np.array([np.linalg.solve(sum(parts) - part, score) for part, score in zip(parts, scores, strict=True)])
    assert_allclose(fit.cov.reshape(4, 4), steps.T @ steps, rtol=1e-7)
    dispersion = weights @ (residuals**2 / chances).sum(axis=1) / (800 - 4)
    quasi = fastlr.logit(frame.x, frame.three, weights=weights, cov="quasi")
    assert_allclose(quasi.cov.reshape(4, 4), dispersion * np.linalg.inv(sum(parts)), rtol=1e-7)


@negative_variances
@given(st.integers(0, 2**20), st.lists(st.sampled_from([2, 3, 7, 150]), min_size=1, max_size=3), st.booleans())
def test_clusters_by_their_definition(seed, counts, stratified):
    random = np.random.default_rng(seed)
    ways, weights = [random.permutation(150) % count for count in counts], random.lognormal(0, 1.5, 150)
    strata = np.arange(150) % 2 if stratified and len(ways) == 1 else None
    fit = fastlr.logit(D.x, D.y, weights=weights, groups=ways, strata=strata)
    rows, chance = np.column_stack([np.ones(150), D.x]), fit.predict(D.x)
    bread = np.linalg.inv(rows.T * (weights * chance * (1 - chance)) @ rows)
    influence = pd.DataFrame(rows @ bread * (weights * (D.y.to_numpy() - chance))[:, None])
    if strata is None:
        subsets = [[way for k, way in enumerate(ways) if bits >> k & 1] for bits in range(1, 2 ** len(ways))]
        parts = [((-1) ** (len(by) + 1), influence.groupby(by).sum()) for by in subsets]
    else:
        parts = [(1, sums) for _, sums in influence.groupby([strata, ways[0]]).sum().groupby(level=0)]
    variance = sum(sign * len(sums) * sums.var() for sign, sums in parts).to_numpy()
    assert_allclose(fit.std_err**2, np.where(variance > 0, variance, np.nan), rtol=1e-6)


def test_forms_of_several_groups():
    expected = fastlr.logit(D.x, D.y, groups=[D.firm, D.stratum]).std_err
    both = D[["firm", "stratum"]]
    for groups in (both, pl.DataFrame(both.to_dict("list")), both.to_numpy(str), tuple(both.to_dict("list").values())):
        assert_allclose(fastlr.logit(D.x, D.y, groups=groups).std_err, expected)
        assert_allclose(fastlr.logit("y ~ x", data=D, groups=groups).std_err, expected)
    lazy = dd.from_pandas(D, npartitions=3)
    assert_allclose(fastlr.logit(lazy.x, lazy.y, groups=lazy[["firm", "stratum"]]).std_err, expected)
    with pytest.raises(ValueError, match=r"index of groups\[1\]"):
        fastlr.logit(D.x, D.y, groups=[D.firm, D.stratum[::-1]])


def test_terms_that_rest_on_one_unit_have_no_error():
    with pytest.warns(UserWarning, match="single cluster"):
        fit = fastlr.logit("y ~ x + C(year)", data=D, groups=["firm", "year"])
    assert np.isnan(fit.std_err).tolist() == [True, False, True, True, True]
    with pytest.warns(UserWarning, match="error of x1.* single row"):
        alone = fastlr.logit(np.c_[D.x, np.arange(150) == 0], D.share, cov="HC3")
    assert_allclose(alone.std_err[:2], fastlr.logit(D.x[1:], D.share[1:], cov="HC3").std_err, rtol=1e-6)


def test_separated_rows_still_count_in_their_strata():
    frame = D.assign(sure=(D.y == 1) & (D.x > 1))
    with pytest.warns(fastlr.SeparationWarning):
        fits = [fastlr.logit("y ~ x + sure", data=frame, strata="stratum", groups=each) for each in (None, range(150))]
    assert_allclose(fits[0].std_err, fits[1].std_err)
    assert fits[0].df_t == fits[1].df_t == 147


@pytest.mark.parametrize(("z", "df"), [(3, 2), (1e200**0.5, 4), (45, 1e4), (40, 1e6), (500, 300)])
def test_log_p_values_stay_finite_under_students_t(z, df):
    density = lambda t: (1 + t**2 / df) ** (-(df + 1) / 2)  # noqa: E731
    z, df = mpmath.mpf(z), mpmath.mpf(df)
    width = (df + z**2) / (df * z)
    tail = mpmath.quad(lambda u: density(z + u * width) / density(z), [0, 1, 10, 100, mpmath.inf]) * width * density(z)
    exact = mpmath.log(2 * tail / (mpmath.sqrt(df) * mpmath.beta(df / 2, 0.5)))
    assert_allclose(wald.log_p_value(np.array(float(z)), float(df)), float(exact), rtol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *[({"weights": D["count"], "cov": cov}, "weight_type='frequency'") for cov in ("HC0", "HC1", "HC3")],
        ({"weight_type": "survey"}, "weight_type must be one of"),
        ({"weights": D.w, "firth": True}, "weight_type='frequency'"),
        ({"groups": D.firm, "firth": True}, "Fisher"),
        ({"groups": D.firm, "cov": "HC0"}, "groups is for cov='cluster'"),
        ({"strata": D.stratum, "cov": "HC0"}, "strata is for survey errors"),
        ({"strata": D.stratum, "weight_type": "frequency"}, "strata goes with sampling weights"),
        ({"strata": D.stratum, "groups": [D.firm, D.year]}, "one column of groups"),
        ({"strata": D.stratum, "groups": D.stratum}, "stratum 'north' has only one cluster"),
        ({"strata": np.arange(150) == 7}, "stratum True has only one row"),
        ({"strata": D.stratum.where(D.x < 2)}, "strata has a missing value"),
        ({"groups": [D.firm, np.zeros(150)]}, "only one cluster"),
        ({"groups": np.eye(150)}, "150 columns"),
    ],
)
@pytest.mark.parametrize("rows", [X, da.from_array(X, (80, 3))], ids=["memory", "dask"])
def test_bad_arguments(rows, arguments, message):
    with pytest.raises(ValueError, match=message):
        fastlr.logit(rows, D.y, **arguments)


def test_alpha_is_no_level():
    fit = fastlr.logit(X, D.y)
    for call in (fit.conf_int, fit.summary, fit.bootstrap(5, 0).conf_int, fastlr.scan(X, D.y).conf_int):
        with pytest.raises(ValueError, match=r"not alpha: for a 95% interval, pass 0\.95\."):
            call(0.05)


@pytest.mark.parametrize(("rows", "columns", "classes"), [(900, 30, 7), (700, 90, 2), (12_000, 3, 2), (60, 2, 3)])
def test_blas_threads_change_no_bits(rows, columns, classes):
    random = np.random.default_rng(0)
    X, y, groups = random.normal(size=(rows, columns)), random.integers(classes, size=rows), np.arange(rows) % 350

    def reported():
        fit, found = fastlr.logit(X, y), []
        for each in (fit, fastlr.logit(X, y, cov="HC3"), fastlr.logit(X, y, groups=groups)):
            found += [each.coef, each.cov, each.std_err, each.predict(X), each.predict_interval(X)]
        found += [fit.marginal_effects()["std_err"], fit.profile_statistics() if columns < 9 else 0]
        return [*found, fastlr.logit(X, y % 2, trials=3, weights=np.exp(X[:, 0])).deviance]

    results = []
    for threads in (1, 3):
        with threadpool_limits(threads, "blas"):
            results.append(reported())
    for pair in zip(*results, strict=True):
        assert_array_equal(*pair)
