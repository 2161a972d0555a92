import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint

import fastlr
from fastlr import plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_odds_ratios(frame):
    frame = frame.assign(town=frame.town.replace("Ely", r"$\oops$"), sure=frame.y * (frame.clinic == 1), same=frame.x)
    with pytest.warns(fastlr.SeparationWarning), pytest.warns(fastlr.CollinearityWarning):
        fit = fastlr.logit("y ~ x + town + sure + same", data=frame)
    ax = plot.odds_ratios(fit, level=0.8)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == fit.terms[1:]
    assert_allclose(ax.lines[-1].get_xdata(), np.exp(fit.coef[1:4]))
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], np.exp(fit.conf_int(0.8)[1:4]))
    assert [text.get_text().strip() for text in ax.texts] == ["separated", "collinear"]


def test_several_classes(frame):
    fit, (_, (left, right)) = fastlr.logit("three ~ x + age", data=frame), plt.subplots(1, 2)
    assert plot.odds_ratios(fit, ax=left) is left
    assert_allclose([line.get_xdata() for line in left.lines[1:]], np.exp(fit.coef[:, 1:]))
    assert plot.calibration(fit, frame, frame.three, bins=1, ax=right) is right
    assert_allclose([line.get_ydata()[0] for line in right.lines[1:]], np.bincount(frame.three) / 400)


@pytest.mark.parametrize("fit", [fastlr.logit, lambda X, y: fastlr.LogisticRegression(np.inf).fit(X, y)])
def test_calibration(frame, fit):
    X, y = frame[["x"]], frame.y.map({0: "no", 1: "yes"})
    ax = plot.calibration(fit(X, y), X, y, bins=4)
    order = np.argsort(frame.x.to_numpy()).reshape(4, -1)
    chances, events = fastlr.logit(X, y).predict(X)[order], frame.y.to_numpy()[order]
    assert_allclose(ax.lines[-1].get_data(), [chances.mean(axis=1), events.mean(axis=1)], atol=1e-6)
    wilson = proportion_confint(events.sum(axis=1), 100, method="wilson")
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 1].T, wilson)


def test_calibration_with_trials():
    dose, died = [0, 1, 2], np.array([1, 4, 9])
    fit = fastlr.logit(dose, died, trials=10)
    assert_allclose(plot.calibration(fit, dose, died / 10, weights=[10] * 3).lines[-1].get_ydata(), died / 10)
    with pytest.raises(ValueError, match="y / trials"):
        plot.calibration(fit, dose, died)


@pytest.mark.parametrize("formula", ["y ~ age * x", "three ~ age + x"])
def test_the_decision_boundary_of_a_formula(frame, formula):
    fit = fastlr.logit(formula, data=frame)
    ax = fastlr.plot.decision_boundary(fit, frame[["x", "age"]], frame[formula.split()[0]])
    lines = [each.get_paths()[0].vertices for each in ax.collections if getattr(each, "filled", True) is False]
    chances = fit.predict(dict(zip(["x", "age"], np.concatenate(lines).T, strict=True)))
    second, best = np.sort(np.c_[chances, 1 - chances] if chances.ndim == 1 else chances)[:, -2:].T
    assert (best - second).max() < 0.01


def test_labels_from_cut(frame):
    X, y = frame[["x", "age"]], pd.cut(frame.y, 2)
    fit, plain = fastlr.logit(X, y), fastlr.logit(X, frame.y)
    found, expected = (plot.calibration(*each).lines[1].get_xydata() for each in ((fit, X, y), (plain, X, frame.y)))
    assert_allclose(found, expected)
    assert len(plot.decision_boundary(fit, X, y).collections[-1].get_offsets()) == frame.y.sum()
