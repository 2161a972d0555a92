import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose

import fastlr
from fastlr import plot
from tests.oracles.study import fitted, rows


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_curves_and_bands_are_the_margins():
    fit = fitted("survey")
    ax = plot.margins(fit, "age", by="t", level=0.9)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["t = 0", "t = 1"]
    for t, (line, band) in enumerate(zip(ax.lines, ax.collections, strict=True)):
        assert (line.get_xdata()[0], line.get_xdata()[-1]) == (30, 70)
        table = fit.margins("age", {"age": line.get_xdata()}, "t", level=0.9).to_frame().loc[t]
        assert_allclose(line.get_ydata(), table["estimate"])
        heights = band.get_paths()[0].vertices[:, 1]
        assert_allclose([heights.min(), heights.max()], [table["low"].min(), table["high"].max()])


def test_levels_are_points_and_stay_text():
    fit = fastlr.logit("three ~ x + g", data=rows().replace({"g": {"a": r"$\bad$"}}))
    ax = plot.margins(fit, "g")
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"$\bad$", "b", "c"]
    assert_allclose(np.ravel([line.get_ydata() for line in ax.lines]), fit.margins("g")["estimate"])
    with pytest.raises(ValueError, match="72 curves"):
        plot.margins(fit, "g", by=rows().site)


@pytest.mark.parametrize("ages", [[40], [40, 60]])
def test_one_or_two_values_are_points(ages):
    fit = fitted("plain")
    (points,) = plot.margins(fit, "age", at={"age": ages}).lines
    assert (points.get_marker(), points.get_linestyle()) == ("o", "None")
    assert_allclose(points.get_ydata(), fit.margins("age", {"age": ages})["estimate"])


def test_the_forest_selects_terms_and_leaves_out_splines():
    fit = fastlr.logit("y ~ ns(age, 3) * t + g + x", data=rows())
    for terms, expected in [
        (None, ["t", "g[b]", "g[c]", "x"]),
        (["x", "g"], ["x", "g[b]", "g[c]"]),
        ("g[c]", ["g[c]"]),
    ]:
        ax = plot.odds_ratios(fit, terms=terms)
        assert [label.get_text() for label in ax.get_yticklabels()] == expected
        assert_allclose(ax.lines[1].get_xdata(), np.exp(fit.coef[expected]))
    with pytest.raises(ValueError, match=r"no term 'sex'. It has 'ns"):
        plot.odds_ratios(fit, terms="sex")
