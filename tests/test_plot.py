import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot as plt
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastlr
from fastlr import plot

THETA = np.array([0.5, 2.0, -1.0])
X = np.random.default_rng(0).normal(size=(80, 2))
y = (THETA[0] + X @ THETA[1:] > 0).astype(int)
DESIGN = np.column_stack([np.ones(len(X)), X])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def contours(ax, filled):
    return [c for c in ax.collections if isinstance(c, ContourSet) and c.filled == filled]


def boundary(ax):
    return np.vstack([path.vertices for contour in contours(ax, filled=False) for path in contour.get_paths()])


def groups(ax):
    return [c for c in ax.collections if isinstance(c, PathCollection)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_regions_hold_their_rows(ax):
    regions = {to_rgb(c.get_facecolor()[0]): c.get_paths()[0] for c in contours(ax, filled=True)}
    assert len(regions) == len(groups(ax))
    for group in groups(ax):
        assert regions[to_rgb(group.get_facecolor()[0])].contains_points(group.get_offsets()).all()


@pytest.mark.parametrize("theta", [THETA, list(THETA), THETA[:, None], np.matrix(THETA)])
@pytest.mark.parametrize("rows", [X, DESIGN, np.matrix(DESIGN), X.tolist(), sparse.csr_array(X)])
def test_boundary_of_theta_is_where_the_margin_is_zero(theta, rows):
    ax = plot.decision_boundary(theta, rows, y[:, None])
    np.testing.assert_allclose(THETA[0] + boundary(ax) @ THETA[1:], 0, atol=1e-12)
    np.testing.assert_array_equal(groups(ax)[1].get_offsets(), X[y == 1])
    assert_regions_hold_their_rows(ax)


@pytest.mark.parametrize("steps", [None, [], [PolynomialFeatures(1, include_bias=False)]])
@pytest.mark.parametrize("labels", [y, np.digitize(X[:, 0], [-0.5, 0.5])])
def test_an_offset_is_taken_as_zero(steps, labels):
    offset = np.random.default_rng(1).normal(size=80 if labels.max() == 1 else (80, 3))
    model = fastlr.LogisticRegression().fit(X, labels, offset=offset)
    drawn = model if steps is None else make_pipeline(*(step.fit(X) for step in steps), model)
    margins = boundary(plot.decision_boundary(drawn, X, labels)) @ model.coef_.T + model.intercept_
    gaps = margins if labels.max() == 1 else np.diff(np.sort(margins)[:, -2:])
    np.testing.assert_allclose(gaps, 0, atol=0.02)


def test_the_gap_between_separated_classes_is_blank():
    corners = np.array([[across, up] for across in (-2, -1, 1, 2) for up in (-1, 1)])
    with pytest.warns(fastlr.SeparationWarning):
        fit = fastlr.logit(corners, corners[:, 0] > 0)
    regions = [c.get_paths()[0] for c in contours(plot.decision_boundary(fit, corners), filled=True)]
    inside = [region.contains_points([[-1.5, 0], [-0.5, 0], [0.5, 0], [1.5, 0]]).tolist() for region in regions]
    assert inside == [[True, False, False, False], [False, False, False, True]]


def test_collinear_columns_leave_no_region():
    line = X[:, [0, 0]] * [1, np.pi]
    with pytest.warns(fastlr.CollinearityWarning):
        fit = fastlr.logit(line, y)
    ax = plot.decision_boundary(fit, line + [0, 0.1] * X, y)
    assert not any(path.vertices.size for region in contours(ax, filled=True) for path in region.get_paths())
    assert len(groups(ax)) == 2


def test_vertical_boundary():
    np.testing.assert_allclose(boundary(plot.decision_boundary([-1, 2, 0], X))[:, 0], 0.5)


@pytest.mark.parametrize("theta", [[100, 1, 1], [0, 0, 0]])
def test_boundary_out_of_sight_draws_the_rows_alone(theta):
    ax = plot.decision_boundary(theta, X, y)
    assert not contours(ax, filled=False)
    assert sum(len(group.get_offsets()) for group in groups(ax)) == len(X)


def test_rows_of_one_class_keep_their_colour():
    ax = plot.decision_boundary(THETA, X[y == 1], y[y == 1])
    assert [len(group.get_offsets()) for group in groups(ax)] == [0, y.sum()]


def test_features_curve_the_boundary():
    ax = plot.decision_boundary([-1, 1, 1], X, features=np.square)
    np.testing.assert_allclose(np.hypot(*boundary(ax).T), 1, atol=1e-3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_estimator_fitted_on_a_frame(frame):
    rows = frame({"height": X[:, 0], "weight": X[:, 1]})
    labels = np.where(y, "b", "a")
    model = fastlr.LogisticRegression().fit(rows, labels)
    ax = plot.decision_boundary(model, rows, labels)
    np.testing.assert_allclose(boundary(ax) @ model.coef_[0] + model.intercept_, 0, atol=1e-12)
    assert (ax.get_xlabel(), ax.get_ylabel(), legend(ax)) == ("height", "weight", ["a", "b"])


def test_each_of_three_classes_gets_its_region():
    labels = np.arange(len(X)) % 3
    rows = X + np.array([[0, 0], [10, 0], [5, 10]])[labels]
    assert_regions_hold_their_rows(plot.decision_boundary(fastlr.LogisticRegression().fit(rows, labels), rows, labels))


def test_pipeline():
    model = make_pipeline(PolynomialFeatures(), fastlr.LogisticRegression()).fit(X, np.hypot(*X.T) > 1)
    np.testing.assert_allclose(model.decision_function(boundary(plot.decision_boundary(model, X))), 0, atol=1e-3)


def test_names_stay_text():
    names = [r"$\nonsense$", "_hidden"]
    ax = plot.decision_boundary(THETA, pd.DataFrame(X, columns=names), np.array(names)[y])
    ax.figure.canvas.draw()  # Read as mathtext, the first name would raise here.
    assert legend(ax) == names
    plot.cost_history([2, 1], label=names[0]).figure.canvas.draw()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((THETA, X[:, 0]), "two columns"),
        ((THETA, X[:0]), "two columns"),
        ((THETA, np.hstack([X, X])), "two columns"),
        ((THETA, 2 * DESIGN), "not all ones"),
        ((THETA, X * np.nan), "X holds NaN"),
        ((THETA * np.nan, X), "theta holds NaN"),
        ((np.ones(6), X), "features="),
        ((THETA, X, y[1:]), "80 rows but y has 79"),
        ((THETA, X, np.arange(80) % 3), "two classes"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(arguments, message):
    with pytest.raises(ValueError, match=message):
        plot.decision_boundary(*arguments)
    assert not plt.get_fignums()


def test_labels_unknown_to_the_model_are_refused():
    with pytest.raises(ValueError, match="y holds 2"):
        plot.decision_boundary(fastlr.LogisticRegression().fit(X, y), X, y + 1)


def test_cost_histories_share_the_given_axes():
    _, ax = plt.subplots()
    assert plot.cost_history([3, 2, 1], label="slow", ax=ax) is ax
    plot.cost_history([2, 1], label="fast", ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[1, 3], [2, 2], [3, 1]])
    assert legend(ax) == ["slow", "fast"]


def test_cost_history_of_an_estimator():
    model = fastlr.LogisticRegression()
    with pytest.raises(ValueError, match="Fit"):
        plot.cost_history(model)
    np.testing.assert_array_equal(plot.cost_history(model.fit(X, y)).lines[0].get_ydata(), model.loss_curve_)


@pytest.mark.parametrize("costs", [[], 1.0, np.ones((2, 2))])
def test_cost_history_needs_a_sequence(costs):
    with pytest.raises(ValueError, match="one value for each step"):
        plot.cost_history(costs)
