"""The many-fits calls with formulas. Each fit must equal `logit` on the same rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from tests.oracles.study import rows

RIGHT = "~ x + log(age / unit) + g + offset(o)"
unit = 10


@pytest.fixture(params=["pandas", "polars"])
def tables(request):
    """A shuffled frame with incomplete and weightless rows, and the same in the library under test."""
    d = rows().sample(frac=1, random_state=0).assign(ill=lambda d: np.where(d.k > 1, "yes", "no"))
    d = d.assign(half=np.where(d.site % 2, "odd", "even"), w=d.w * (d.age != 40))
    return d, d if request.param == "pandas" else pl.DataFrame({name: d[name].tolist() for name in d})


def equal(many, k, fit, terms=slice(None)):
    for name in ("coef", "std_err", "p_value"):
        assert_allclose(getattr(many, name)[k], getattr(fit, name)[terms], rtol=1e-6)
    assert many.n_obs[k] == fit.n_obs


def test_by(tables, tmp_path):
    d, data = tables
    many = fastlr.logit_by("y" + RIGHT, data=data, groups="half", weights="w", clusters="site")
    assert (many.unit, many.event.tolist(), many.n_dropped) == ("half", [1, 1], 3)
    for k, label in enumerate(many.labels):
        equal(many, k, fit := fastlr.logit("y" + RIGHT, data=d[d.half == label], weights="w", groups="site"))
        assert many.terms == fit.terms
    fastlr.save(many, tmp_path / "many.json")
    assert fastlr.load(tmp_path / "many.json").n_dropped == 3
    assert fastlr.logit_by("y ~ .", d[["y", "x", "half"]], "half").terms == ["Intercept", "x"]


def test_many(tables):
    d, data = tables
    options = {"data": data, "weights": "w", "cov": "HC3"}
    for many in (
        fastlr.logit_many("y + ill" + RIGHT, **options),
        fastlr.logit_many(RIGHT, ["y", "ill"], **options),
        fastlr.logit_many(RIGHT, data[["y", "ill"]], **options),
        fastlr.logit_many(RIGHT, np.c_[d.y.where(d.x.notna()), d.ill == "yes"], **options),
    ):
        for k, name in enumerate(["y", "ill"]):
            equal(many, k, fastlr.logit(name + RIGHT, **options))
    assert fastlr.logit_many("y + ill ~ .", data=data[["y", "x", "ill"]]).terms == ["Intercept", "x"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{"weights": "w", "groups": "site"}, {"firth": True}])
def test_scan(tables, form, options):
    d, data = tables
    G = np.random.default_rng(0).binomial(2, 0.3, (len(d), 3)).astype(float)
    G[5, 2] = np.nan
    many = fastlr.scan(form(G), "y" + RIGHT, data=data, **options)
    for k in range(3):
        equal(many, k, fastlr.logit(f"y {RIGHT} + dose", data=d.assign(dose=G[:, k]), **options), "dose")


def test_mistakes():
    d = rows()
    gappy = d.assign(t=d.t.mask(d.index == 60))
    for call, message in [
        (lambda: fastlr.logit_by("y ~ 0 + x", d, "t"), "no intercept"),
        (lambda: fastlr.logit_by("y ~ x | site", d, "t"), "formula"),
        (lambda: fastlr.logit_by("y ~ x + (1 | site)", d, "t"), "formula"),
        (lambda: fastlr.logit_by("cbind(k, n - k) ~ x", d, "t"), "counts"),
        (lambda: fastlr.logit_by("y ~ x", d, "sex"), "no column 'sex'"),
        (lambda: fastlr.logit_by("y ~ x", gappy, "t"), "at row 60"),
        (lambda: fastlr.logit_by("y ~ x", d, d.t[::-1]), "another order"),
        (lambda: fastlr.logit_many("y + t ~ x", data=gappy), "at row 60"),
        (lambda: fastlr.logit_many("y + sex ~ x", data=d), "no column 'sex'"),
        (lambda: fastlr.logit_many("y ~ x", ["t"], data=d), "responses once"),
        (lambda: fastlr.logit_many("~ x", d.dropna()[["y"]].to_numpy(), data=d), "needs 240 rows"),
        (lambda: fastlr.logit_many("y ~ x"), "needs data="),
        (lambda: fastlr.scan(np.ones((237, 2)), "y ~ x", data=d), "data has 240"),
        (lambda: fastlr.scan(np.ones((240, 2)), d.y, data=d), "goes with a formula"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
