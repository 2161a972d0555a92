"""Arrays that take names, and tables for a paper."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from tests.oracles.study import fitted, rows


def test_names_follow_the_values():
    fit = fitted("plain")
    for values in (fit.coef, fit.std_err, fit.z, fit.p_value, np.exp(fit.coef), 2 * fit.coef - fit.std_err):
        for each in (values, pickle.loads(pickle.dumps(values)), copy.deepcopy(values)):
            assert each["t"] == values[2]
            assert_array_equal(each[["g[c]", "x"]], values[[5, 1]])
    assert type(fit.coef.sum()) is np.float64
    assert repr(fit.coef) == repr(np.asarray(fit.coef))
    assert pd.Series(fit.coef, fit.terms)["t"] == fit.coef["t"]
    with pytest.raises(KeyError, match="It has 'Intercept', 'x'"):
        fit.coef["sex"]
    three = fastlr.logit("three ~ x", data=rows()).coef
    assert_array_equal(three["x"], three[:, 1])
    assert three[1]["x"] == three[1, "x"] == three[1, 1] == three[np.int64(1)]["x"]
    assert [each["x"] for each in three] == three[:, 1].tolist()
    assert np.round(fit.coef, 2)["t"] == round(fit.coef[2], 2)
    assert_array_equal(fit.coef[pd.Index(["t", "x"])], fit.coef[[2, 1]])


def test_names_are_dropped_when_values_move():
    coef, square = fitted("plain").coef, fastlr.logit("three ~ x", data=rows()).coef
    other = fastlr.logit("y ~ age + t + x + w + n + o", data=rows()).coef
    (in_place := fitted("plain").coef).sort()
    (parted := fitted("plain").coef).partition(3)
    moved = [coef[::-1], coef[1:], np.sort(coef), np.roll(coef, 1), coef.cumsum(), coef - other, np.eye(7) @ coef]
    for each in [*moved, in_place, parted, square.T, square.ravel(), coef.take(range(7)), np.exp(coef[::-1])]:
        with pytest.raises((KeyError, IndexError)):
            each["x"]


@pytest.mark.parametrize(("theirs", "ours"), [("params", "coef"), ("bse", "std_err"), ("pvalues", "p_value")])
def test_statsmodels_names_fail_with_ours(theirs, ours):
    with pytest.raises(AttributeError, match=f"Use {ours}"):
        getattr(fitted("plain"), theirs)


def test_exports_keep_text_as_text():
    table = fastlr.Table({"term": ["[a]|b_c <i>$5 & 10%", "_x_ \\y"], "std_err": [0.5, 1e-7], "p_value": [0.25, 1e-9]})
    assert [[cell.strip() for cell in line.split(" | ")] for line in table.to_markdown().splitlines()[2:]] == [
        [r"| [a]\|b_c \<i\>\$5 \& 10%", "0.5000", "0.2500 |"],
        [r"| \_x\_ \\y", "1.000e-07", "1.0e-09 |"],
    ]
    latex = table.to_latex(["std_err"], caption="95% odds")
    assert r"{[}a{]}\textbar{}b\_c \textless{}i\textgreater{}\$5 \& 10\% & 0.5000 \\" in latex
    assert all(part in latex for part in (r"term & std\_err \\", r"\caption{95\% odds}", "{lr}"))
    with pytest.raises(KeyError, match="It has term, std_err, p_value"):
        table.to_markdown(["coef"])


def test_a_long_table_prints_its_start_and_exports_all():
    table = fitted("plain").influence()
    assert "And 217 more rows" in str(table)
    assert len(table.to_markdown().splitlines()) == 2 + 237


def test_what_maketables_reads():
    fit, three = fitted("survey"), fastlr.logit("three ~ x", data=rows())
    table = fit.__maketables_coef_table__
    assert_allclose(table[["b", "se", "p", "ci95l"]].T, [fit.coef, fit.std_err, fit.p_value, fit.conf_int()[:, 0]])
    assert [fit.__maketables_stat__(key) for key in ("N", "n_clusters", "r2")] == [237, 24, None]
    assert three.__maketables_coef_table__.loc["[rail]x", "b"] == three.coef[1, "x"]
    maketables = pytest.importorskip("maketables")
    assert f"{fit.coef['x']:.3f}" in maketables.ETable([fit, three]).make(type="tex")
