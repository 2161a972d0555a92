"""`conditional_logit`, against R and against the listing of every subset."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special

import fastlr
from tests.oracles.likelihoods import conditional_derivatives, one_exposure

R_CASES = {
    "conditional": ("case", {"groups": "set"}),
    "conditional_panel": ("event", {"groups": "person"}),
    "conditional_offset": ("event", {"groups": "person", "offset": "shift"}),
    "conditional_large": ("event", {"groups": "stratum"}),
    "conditional_counted": ("case", {"groups": "set", "weights": "set_weight"}),
    "conditional_cluster": ("case", {"groups": "set", "cov": "cluster"}),
    "conditional_town": ("case", {"groups": "set", "weights": "set_weight", "cluster": "town"}),
}


def design(d):
    return np.column_stack([d.x, d.g == "b", d.g == "c"])


@pytest.mark.parametrize("name", R_CASES)
def test_against_clogit(d, from_r, name):
    fit, theirs = fastlr.conditional_logit(f"{R_CASES[name][0]} ~ x + g", data=d, **R_CASES[name][1]), from_r[name]
    assert fit.terms == ["x", "g[b]", "g[c]"]
    for figure, value in theirs.items():
        assert_allclose(getattr(fit, figure), value, rtol=1e-7, err_msg=figure)


@pytest.mark.parametrize("seed", range(16))
def test_lopsided_problems_reach_the_optimum(seed):
    """Groups of every size and share of events, with uneven weights, wide offsets and outliers."""
    random, p = np.random.default_rng(seed), (1, 2, 5, 9)[seed % 4]
    groups = random.permutation(np.repeat(np.arange(40), random.integers(1, 9, 40)))
    X = random.standard_t(1.5, (groups.size, p)) * 10.0 ** random.integers(-4, 5, p)
    y = random.random(groups.size) < random.beta(0.7, 0.7, 40)[groups]
    weights = 10 ** random.uniform(-3, 3, 40)[groups] if seed % 2 else None
    offset = random.normal(size=groups.size) * 8 + 1e3 * groups if seed % 3 == 0 else None
    fit = fastlr.conditional_logit(X, y, groups=groups, weights=weights, offset=offset, cov="model")
    value, gradient, information, chances = conditional_derivatives(X, y, groups, np.array(fit.coef), weights, offset)
    assert_allclose(np.linalg.solve(information, gradient) / fit.std_err, 0, atol=1e-6)
    assert_allclose(fit.std_err, np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-6)
    assert_allclose(fit.log_likelihood, value, rtol=1e-9)
    assert_allclose(fit.predict(), chances[fit.rows], atol=1e-9)
    informative = pd.Series(y).groupby(groups).nunique() == 2
    assert_array_equal(fit.rows, informative[groups])
    repeats = 1 if weights is None else pd.Series(weights).groupby(groups).first()
    assert fit.n_uninformative == round((~informative * repeats).sum())


@pytest.mark.parametrize(
    "counts",
    [(700, 2000, 1000, 4000), (990, 2000, 1000, 4000), (2, 3, 10, 5000), (45, 60, 70, 130), (2995, 5990, 3000, 6000)],
)
def test_large_groups_against_the_hypergeometric_distribution(counts):
    both, cases, exposed, size = counts
    cells = [both, cases - both, exposed - both, size - cases - exposed + both]
    x, y = np.repeat([1.0, 0, 1, 0], cells), np.repeat([1, 1, 0, 0], cells)
    fit = fastlr.conditional_logit(x + 1e6, y, groups=np.zeros(size))
    value, score, information = one_exposure(*counts, float(fit.coef[0]))
    assert abs(score) < 1e-8 * information**0.5
    assert_allclose([fit.log_likelihood, fit.std_err[0]], [value, information**-0.5], rtol=1e-7)
    assert_allclose(fit.null_deviance, 2 * (special.gammaln([size + 1, cases + 1, size - cases + 1]) @ [1, -1, -1]))


def test_pairs_are_logit_on_their_differences_at_any_number_of_threads():
    random, threads = np.random.default_rng(0), fastlr.get_num_threads()
    X = random.normal(size=(30_001, 2, 3))
    first = (X[:, 0] - X[:, 1]) @ [1, 0, -1] > random.logistic(size=len(X))
    fits, labels = [], np.arange(len(X))
    for count in (1, 3):
        fastlr.set_num_threads(count)
        fits.append(
            fastlr.conditional_logit(np.vstack(X), np.c_[first, ~first].ravel(), groups=labels.repeat(2), cov="cluster")
        )
    fastlr.set_num_threads(threads)
    plain = fastlr.logit(X[:, 0] - X[:, 1], first, intercept=False, groups=labels)
    assert_array_equal([fits[0].coef, fits[0].std_err], [fits[1].coef, fits[1].std_err])
    assert_allclose([fits[0].coef, fits[0].std_err], [plain.coef, plain.std_err], rtol=1e-8)


def test_sampling_weights_have_the_sandwich_over_groups(d):
    X, y, groups, weights = design(d), d.event.to_numpy(), d.person.to_numpy(), np.sqrt(d.person.to_numpy())
    fit = fastlr.conditional_logit(X, y, groups=groups, weights=weights)
    _, _, information, chances = conditional_derivatives(X, y, groups, np.array(fit.coef), weights)
    scores = pd.DataFrame(X * (weights * (y - chances))[:, None])[fit.rows].groupby(groups[fit.rows]).sum().to_numpy()
    moves = scores @ np.linalg.inv(information)
    assert (fit.cov_type, fit.df_t, fit.n_obs) == ("cluster", len(scores) - 1, fit.rows.sum())
    assert_allclose(fit.cov, moves.T @ moves * len(scores) / fit.df_t, rtol=1e-7)


def test_a_frequency_stands_for_separate_groups(d):
    counts = d.person % 4
    copies = pd.concat([d[counts > k].assign(person=d.person + 1000 * k) for k in range(3)])
    call = partial(fastlr.conditional_logit, "event ~ x + g", groups="person", cov="cluster")
    fit, expected = call(data=d, weights=counts, weight_type="frequency"), call(data=copies)
    for figure in ("coef", "cov", "p_value", "df_t", "n_obs", "n_uninformative", "bic"):
        assert_allclose(getattr(fit, figure), getattr(expected, figure), rtol=1e-8, err_msg=figure)
    with pytest.raises(ValueError, match="needs to know what they mean"):
        call(data=d, weights=counts)


def test_other_types_and_left_out_rows_give_the_same_fit(d):
    X, kept = design(d), (d.year > 1).to_numpy()
    expected = fastlr.conditional_logit(X[kept], d.event[kept], groups=d.person[kept])
    text = d.assign(who="p" + d.person.astype(str), ill=np.where(d.event, "ill", "well"))
    gaps = text.assign(who=text.who.where(kept))
    for fit in (
        fastlr.conditional_logit(sparse.csr_array(X), d.event, groups=text.who.tolist(), weights=kept),
        fastlr.conditional_logit(pl.DataFrame(X), pl.Series(d.event), groups=pl.Series(d.person), weights=kept),
        fastlr.conditional_logit(d[["x", "g"]], text.ill, groups=pd.Categorical(text.who), weights=kept, event="ill"),
        fastlr.conditional_logit("event ~ x + g", data=gaps, groups="who"),
    ):
        assert_allclose([fit.coef, fit.std_err], [expected.coef, expected.std_err])
        assert (fit.n_obs, fit.n_uninformative) == (expected.n_obs, expected.n_uninformative)
        assert_array_equal(fit.rows[kept], expected.rows)
        assert_allclose(fit.predict(), expected.predict())
    assert f"{fit.n_uninformative} left out for having only one class), after dropping {(~kept).sum()}" in str(
        fit.summary()
    )


def test_terms_that_are_constant_or_collinear_within_groups_are_named(d):
    d = d.assign(age=d.person / 7 + d.x - d.x, z=d.x + d.person)
    with pytest.warns(
        fastlr.CollinearityWarning, match="'age' is constant within groups; column 'z' is a combination of"
    ):
        fit = fastlr.conditional_logit("event ~ age + x + z + g", data=d, groups="person")
    plain = fastlr.conditional_logit("event ~ x + g", data=d, groups="person")
    assert_allclose([fit.coef, fit.std_err], np.insert([plain.coef, plain.std_err], [0, 1], np.nan, axis=1))
    assert_allclose(fit.predict(d, groups="person"), plain.predict(d, groups=d.person))
    assert np.isnan(fit.predict(d.assign(age=d.index), groups="set")).all()
    with pytest.warns(fastlr.CollinearityWarning):
        assert fastlr.conditional_logit("event ~ person", data=d, groups="person").deviance == pytest.approx(
            plain.null_deviance
        )


@pytest.mark.parametrize("options", [{}, {"offset": "shift", "weights": "person"}, {"cov": "cluster"}])
def test_separated_rows_leave_their_groups(d, options):
    d = d.assign(rare=1.0 * ((d.event == 1) & (d.year == 1)))
    with pytest.warns(fastlr.SeparationWarning, match="column 'rare'"):
        fit = fastlr.conditional_logit("event ~ x + g + rare", data=d, groups="person", **options)
    rest = fastlr.conditional_logit("event ~ x + g", data=d[d.rare == 0], groups="person", **options)
    scale = np.sqrt((1 + 1 / fit.df_t) / (1 + 1 / rest.df_t))
    assert_allclose([fit.coef, fit.std_err], [[*rest.coef, np.inf], [*rest.std_err * scale, np.nan]], rtol=1e-7)
    assert_allclose(fit.log_likelihood, rest.log_likelihood)
    assert fit.n_separated == fit.rows.sum() - rest.rows.sum()
    assert_allclose(fit.predict()[d.index[fit.rows].isin(d.index[d.rare == 0][rest.rows])], rest.predict())
    new = pd.DataFrame({"x": [5, 0, 0], "g": "a", "rare": [0, 1, 1]})
    assert_allclose(fit.predict(new, 0 if "offset" in options else None, groups=[1, 1, 1]), [0, 0.5, 0.5])


@pytest.mark.parametrize("seed", range(30))
def test_separation_is_found_exactly_when_a_linear_program_finds_it(seed):
    random, groups = np.random.default_rng(seed), np.repeat(np.arange(4), 5)
    X = np.column_stack([random.normal(size=20).round(1), np.isin(np.arange(20), [0, 7])])
    ranks = (2 * X[:, 0] + random.logistic(size=20) * (seed % 3)).reshape(4, 5).argsort().argsort()
    y = (ranks > np.arange(4)[:, None]).ravel()
    A = (X[:, None] - X)[(groups[:, None] == groups) & (y[:, None] > y)]
    gain = -optimize.linprog(-A.sum(axis=0), -A, np.zeros(len(A)), bounds=(-1, 1)).fun
    weights = 10 ** random.uniform(-2, 2, 4)[groups] if seed % 2 else None
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = fastlr.conditional_logit(X, y, groups=groups, weights=weights, cov="model")
    assert [each.category for each in caught] == [fastlr.SeparationWarning] * int(gain > 1e-9)
    estimate = fit._estimate
    far = estimate.theta[0] + (0 if estimate.direction is None else 1e4 * estimate.direction[0])
    value, gradient, _, chances = conditional_derivatives(X, y, groups, far, weights)
    assert_allclose([fit.log_likelihood, *gradient, *fit.predict()], [value, 0, 0, *chances], atol=1e-7)


def test_tests_and_profiles_agree_with_refits(d):
    def fitted(terms, **options):
        return fastlr.conditional_logit(f"event ~ {terms}", data=d, groups="person", **options)

    fit = fitted("x + g")
    assert_allclose(fit.anova()["statistic"], [fitted(terms).deviance - fit.deviance for terms in "gx"])
    assert_allclose(fit.lr_test(fitted("x"))[:2], [fitted("x").deviance - fit.deviance, 2])
    for limit in fit.conf_int(method="profile")[0]:
        assert_allclose(fit.lr_test(fitted("g", offset=limit * d.x)).statistic, 3.841459, rtol=1e-5)
    with pytest.raises(ValueError, match="not nested"):
        fit.lr_test(fitted("w"))


def test_saved_fits_of_different_groups_are_not_compared(d, tmp_path):
    fastlr.save(fastlr.conditional_logit("event ~ x", data=d, groups=0 * d.year), tmp_path / "fit")
    with pytest.raises(ValueError, match="different groups"):
        fastlr.conditional_logit("event ~ x + g", data=d, groups="year").lr_test(fastlr.load(tmp_path / "fit"))


def test_new_groups_have_one_event(d):
    fit = fastlr.conditional_logit("case ~ x + g", data=d, groups="set", offset="shift")
    assert_allclose(fit.predict(d, groups="set"), fit.predict())
    gaps = fit.predict(d.assign(x=d.x.where(d.index > 0)), groups="set")
    assert_allclose(gaps, np.where(d.set == 1, np.nan, fit.predict()))
    gaps = fit.predict(d.assign(set=d.set.where(d.index > 0)), groups="set")
    assert_allclose(gaps, [np.nan, *fit.predict(d[1:], groups="set")])


def test_bad_input_is_refused(d):
    for message, formula, options in [
        ("needs two classes", "rating ~ x", {}),
        ("takes no", "event ~ x | year", {}),
        ("at least one term", "event ~ 1", {}),
        ("not counts or proportions", "I(event / 2) ~ x", {}),
        ("No group has both", "event ~ x", {"groups": np.arange(len(d))}),
        ("weights varies within the group", "event ~ x", {"weights": "count"}),
        ("cluster varies within the group", "event ~ x", {"cluster": "year"}),
        ("groups must be one column", "event ~ x", {"groups": ["firm", "year"]}),
        ("groups must be one column", "event ~ x", {"groups": None}),
        ("cluster has 2 values", "event ~ x", {"cluster": np.arange(2)}),
        ("cluster is for cov='cluster'", "event ~ x", {"cluster": "person", "cov": "model"}),
    ]:
        with pytest.raises(ValueError, match=message):
            fastlr.conditional_logit(formula, data=d, **{"groups": "person"} | options)
    with pytest.raises(ValueError, match="groups has a missing value"):
        fastlr.conditional_logit(d.x, d.case, groups=d.set.where(d.index != 7))
    with pytest.raises(ValueError, match="name a column only with a formula"):
        fastlr.conditional_logit(d[["x"]], d.case, groups="set")
    with pytest.raises(ValueError, match="groups has 3 labels"):
        fastlr.conditional_logit(d.x, d.case, groups=[1, 1, 2])
    with pytest.raises(ValueError, match="row 7"):
        fastlr.conditional_logit(d.x.where(d.index != 7).to_numpy(), d.case, groups=d.set)
