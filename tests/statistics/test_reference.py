"""Against R, and against the hard cases' exact answers."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from tests.oracles import hard_cases

GLMS = ["admissions mle", "anes96 mle", "bacteria mle", "esoph mle", "esoph offset", "saheart mle"]


class Model(dict):
    def __init__(self, folder, name):
        name, model = name.split()
        whole = json.loads((folder / "reference" / f"{name}.json").read_text())
        super().__init__(whole["models"][model])
        self.frame, self.categorical = pd.read_csv(folder / "reference" / f"{name}.csv"), whole["categorical"]

    def fit(self, without=None, **options):
        terms = [f"C({name})" if name in self.categorical else name for name in self["predictors"] if name != without]
        formula = f"{self['response']} ~ {' + '.join(terms)}"
        return fastlr.logit(formula, data=self.frame, trials=self["trials"], offset=self["offset"], **options)

    def compare(self, fit, **names):
        assert fit.terms == self["terms"]
        for theirs, ours in {"coef": "coef", "se": "std_err", "loglik": "log_likelihood", **names}.items():
            assert_allclose(getattr(fit, ours), self[theirs], rtol=1e-6, err_msg=ours)


TESTS = {"z": "z", "p": "p_value"}
FIGURES = {name: name for name in ("deviance", "null_deviance", "aic", "bic", "n_obs")}


@pytest.mark.parametrize("name", [*GLMS, "saheart esl_table_4_2"])
def test_glm(shared_data, name):
    model = Model(shared_data, name)
    fit = model.fit()
    model.compare(fit, **TESTS, **FIGURES, df_resid="df_resid")
    assert_allclose(fit.conf_int(), model["ci_wald"], rtol=1e-6)
    assert_allclose(fit.conf_int(method="profile"), model["ci_profile"], rtol=1e-5)
    for cov in ("HC0", "HC1"):
        assert_allclose(model.fit(cov=cov).std_err, model[f"se_{cov.lower()}"], rtol=1e-6)
    for key, discrete in {"ame": False, "ame_discrete": True}.items():
        if key in model:
            table = fit.marginal_effects(discrete)
            assert_allclose([table["effect"], table["std_err"]], [model[key], model[f"{key}_se"]], rtol=1e-6)
    for dropped, test in model.get("lr_tests", {}).items():
        assert_allclose(fit.lr_test(model.fit(dropped)), [test["statistic"], test["df"], test["p"]], rtol=1e-6)
    if cluster := model.get("cluster"):
        (variant,) = (each for each in cluster["variants"] if each["type"] == "HC0" and each["cadjust"])
        assert_allclose(model.fit(cov="cluster", groups=cluster["by"]).std_err, variant["se"], rtol=1e-6)


def test_multinomial(shared_data):
    model = Model(shared_data, "anes96 multinomial")
    model.compare(model.fit(), **TESTS, **FIGURES)


def test_firth(shared_data, route):
    model = Model(shared_data, "endometrial firth")
    fit = model.fit(firth=True)
    model.compare(fit, z="z", p_profile="p_value", penalised_loglik="penalised_log_likelihood")
    table = fit.summary()
    assert_allclose(np.c_[table["low"], table["high"]], model["ci_profile"], rtol=1e-5)
    assert_allclose(table["p_value"], model["p_profile"], rtol=1e-6)


def test_separated(shared_data):
    model = Model(shared_data, "endometrial mle_limit")
    with pytest.warns(fastlr.SeparationWarning, match="'NV'.*firth=True"):
        fit = model.fit()
    assert np.where(np.isinf(fit.coef), np.sign(fit.coef), 0).tolist() == model["infinite"]
    assert_allclose(np.where(np.isinf(fit.coef), np.nan, fit.coef), np.array(model["coef"], float), rtol=1e-6)
    assert_allclose(fit.std_err, np.array(model["se"], float), rtol=1e-6)
    assert_allclose([fit.log_likelihood, fit.deviance], [model["loglik"], model["deviance"]], rtol=1e-6)
    assert fit.n_separated == model["n_separated"]


def test_adult_names_its_separated_columns(shared_data):
    with np.load(shared_data / "large" / "adult.npz") as adult:
        X, y = adult["X"], adult["y"]
    with pytest.warns(fastlr.SeparationWarning, match="columns 10, 23, 68 and 81"):
        fit = fastlr.logit(X, y)
    assert fit.infinite_terms == ["x10", "x23", "x68", "x81"]
    assert np.isneginf(fit.coef).sum() == np.isnan(fit.std_err).sum() == 4
    assert fit.n_separated == X[:, [10, 23, 68, 81]].any(axis=1).sum()


UNPENALISED = [kind for kind in hard_cases.KINDS if "ridge" not in kind]


def fit_case(case, repeats=1, convert=np.asarray, **options):
    rows = np.tile(np.arange(len(case["y"])), repeats)
    weights, offset = (None if case[key] is None else case[key][rows] for key in ("sample_weight", "offset"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        X, y = convert(case["X"][rows]), case["y"][rows]
        fit = fastlr.logit(X, y, weights=weights, offset=offset, cov="model", **options)
    return fit, [warning.message for warning in caught]


@pytest.mark.parametrize(("repeats", "convert"), [(1, np.asarray), (1, sparse.csr_array), (300, np.asarray)])
@pytest.mark.parametrize("kind", UNPENALISED)
def test_hard_case(shared_data, kind, repeats, convert):
    case = hard_cases.load(shared_data, kind)
    fit, caught = fit_case(case, repeats, convert)
    coef = np.nan_to_num(fit.coef)
    hard_cases.check(case, coef[0], coef[1:], caught)
    expect, counted = case["expect"], hard_cases.counted(case)
    predicted = fit.predict(case["X"][counted], None if case["offset"] is None else case["offset"][counted])
    assert fit.converged
    if expect["outcome"] == "optimum":
        assert_allclose(fit.std_err * repeats**0.5, expect["std_err"], rtol=1e-5)
    if expect["outcome"] == "separation":
        assert np.isinf(fit.coef[1:][expect["separating_columns"]]).all()
        assert (predicted == case["y"][counted]).sum() * repeats == fit.n_separated > 0
    else:
        assert_allclose(predicted, np.array(expect["proba"])[counted], atol=1e-6)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in UNPENALISED if kind != "tiny_weights"])
def test_hard_case_has_profiles(shared_data, kind, firth):
    fit, caught = fit_case(hard_cases.load(shared_data, kind), firth=firth)
    assert not any(isinstance(warning, fastlr.ConvergenceWarning) for warning in caught)
    finite = np.isfinite(fit.coef)
    low, high = fit.conf_int(method="profile")[finite].T
    assert ((low < fit.coef[finite]) & (fit.coef[finite] < high)).all()
    assert (fit.profile_statistics()[finite] >= 0).all()
