"""What the data do not determine reads NaN. The oracles are the design's row space, and linear programmes."""

import itertools
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, sparse

import fastlr

pytestmark = pytest.mark.filterwarnings("ignore::fastlr.SeparationWarning", "ignore::fastlr.CollinearityWarning")

FORMS = {
    "dense": np.asarray,
    "sparse": sparse.csr_array,
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 2, -1)),
    "sparse dask": lambda X: da.from_array(X, chunks=(len(X) // 2, -1)).map_blocks(sparse.csr_matrix),
}


def with_ones(X):
    return np.c_[np.ones(len(X)), X]


def unknown(values):
    missing = np.isnan(values).reshape(len(values), -1)
    assert_array_equal(missing.any(axis=1), missing.all(axis=1))
    return missing.any(axis=1)


def outside_row_space(design, rows):
    return (np.abs(rows @ linalg.null_space(design)) > 1e-8).any(axis=1)


def leads(row, own, classes):
    """Of one class over each other, as linear functions of the contrasts."""
    return np.kron(np.delete(np.eye(classes)[own] - np.eye(classes), own, axis=0)[:, 1:], row)


def always_wins(X, y, row):
    """Whether one class leads at this row in every direction that sets no fitted row back."""
    classes = y.max() + 1
    fitted = np.vstack([leads(x, own, classes) for x, own in zip(with_ones(X), y, strict=True)])

    def least(lead):
        return optimize.linprog(lead, -fitted, np.zeros(len(fitted)), bounds=(-1, 1)).fun

    return any(all(least(lead) > -1e-9 for lead in leads(np.r_[1, row], own, classes)) for own in range(classes))


@pytest.fixture
def gappy(frame):
    return frame[(frame.town != "York") | ~frame.smokes]


@pytest.mark.parametrize("response", ["y", "three"])
@pytest.mark.parametrize("order", [["Bath", "Ely", "York"], ["York", "Ely", "Bath"]])
def test_an_empty_cell(gappy, response, order):
    fit = fastlr.logit(f"{response} ~ town * smokes", data=gappy.assign(town=pd.Categorical(gappy.town, order)))
    cells = pd.DataFrame(itertools.product(order, [False, True]), columns=["town", "smokes"])
    shares = pd.crosstab([gappy.town, gappy.smokes], gappy[response], normalize="index")
    expected = shares.reindex(pd.MultiIndex.from_frame(cells)).to_numpy()
    assert_allclose(fit.predict(cells), expected[:, 1] if response == "y" else expected, rtol=1e-7)
    assert_array_equal(unknown(fit.predict_interval(cells)), unknown(expected))


def test_only_the_effects_that_reach_an_empty_cell_are_lost(gappy):
    fit = fastlr.logit("y ~ x + town * smokes", data=gappy)
    effects = fit.marginal_effects().to_frame()["effect"]
    ely, bath = (fit.predict(gappy.assign(town=town)).mean() for town in ("Ely", "Bath"))
    chances = fit.predict(gappy)
    slope = (chances * (1 - chances)).mean() * fit.coef[fit.terms.index("x")]
    assert_allclose(effects, [slope, ely - bath, np.nan, np.nan])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("response", ["y", "three"])
def test_collinear_columns(frame, form, response):
    X = np.c_[frame.x, frame.age, frame.x - 2 * frame.age + 3, frame["rank"], np.zeros(len(frame))]
    new = X[:60] + np.eye(6)[np.arange(60) % 6, :5] / 100
    expected = outside_row_space(with_ones(X), with_ones(new))
    assert expected.sum() == 40
    y = frame[response].to_numpy()
    chances = np.asarray(fastlr.logit(FORMS[form](X), y).predict(FORMS[form](new)))
    assert_array_equal(unknown(chances), expected)
    kept = [0, 1, 3]
    assert_allclose(chances[~expected], fastlr.logit(X[:, kept], y).predict(new[~expected][:, kept]), rtol=1e-6)


def test_a_row_without_weight_determines_nothing(frame):
    weights = 1 - ((frame.town == "York") & frame.smokes)
    assert_array_equal(
        unknown(fastlr.logit("y ~ town * smokes", data=frame, weights=weights).predict(frame)), 1 - weights
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("classes", [2, 3])
def test_complete_separation(form, classes):
    random = np.random.default_rng(classes)
    X, new = random.normal(size=(16, 2)), random.normal(size=(40, 2))
    y = np.argmax(X @ np.array([[1, -1, 0], [0, 0, 1]])[:, :classes], axis=1)
    fit = fastlr.logit(FORMS[form](X), y)
    expected = [not always_wins(X, y, row) for row in new]
    assert 0 < sum(expected) < len(new)
    assert_array_equal(unknown(fit.predict(new)), expected)
    assert_array_equal(fit.predict(X), y if classes == 2 else np.eye(classes)[y])


def test_the_gap_among_more_rows_than_are_kept():
    x = np.r_[np.linspace(-5, -1, 2000), np.linspace(1, 5, 2000)]
    chances = fastlr.logit(x, x > 0).predict(np.array([-9, -3.3, -1, -0.9, 0, 0.9, 1, 3.3, 9]))
    assert_array_equal(chances, [0, 0, 0, np.nan, np.nan, np.nan, 1, 1, 1])


def test_separated_columns_that_pull_opposite_ways(frame):
    up, down = frame.y * (frame.clinic < 3), (1 - frame.y) * (frame.clinic < 3)
    fit = fastlr.logit(np.c_[up, down], frame.y)
    rest = frame.y[frame.clinic >= 3].mean()
    assert_allclose(fit.predict(np.array([[0, 0], [1, 0], [0, 1], [1, 1], [1, -1]])), [rest, 1, 0, np.nan, 1])


def test_an_ordinary_fit_keeps_nothing(frame):
    assert fastlr.logit("y ~ town * smokes", data=frame)._estimability is None


@pytest.mark.parametrize("rows", [100, 100_000], ids=["copied", "borrowed"])
def test_the_gaps_do_not_depend_on_what_becomes_of_X(rows):
    y = np.arange(rows) % 2
    X = np.column_stack([y * (np.arange(rows) < 20), (1 - y) * (np.arange(rows) < 20)]).astype(float)
    fit = fastlr.logit(X, y)
    X[:] = 1
    assert_allclose(fit.predict(np.array([[0, 0], [1, 0], [0, 1], [1, 1]])), [0.5, 1, 0, np.nan])


@pytest.fixture(params=["y", "three"])
def open_fit(request, gappy):
    """Both collinear and separated."""
    gappy = gappy.assign(up=(gappy[request.param] == 1) * (gappy.clinic < 3) * 1.0)
    gappy = gappy.assign(down=(gappy[request.param] == 0) * (gappy.clinic < 3) * 1.0)
    return fastlr.logit(f"{request.param} ~ town * smokes + up + down", data=gappy)


def test_a_saved_fit_has_the_same_gaps(open_fit, tmp_path):
    new = {"town": ["Ely", "York", "Ely", "Ely"], "smokes": [True] * 4, "up": [0, 0, 1, 1], "down": [0, 0, 0, 1]}
    assert unknown(open_fit.predict(new)).tolist() == [False, True, False, True]
    fastlr.save(open_fit, tmp_path / "fit.json")
    for copy in (fastlr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(open_fit))):
        assert_array_equal(copy.predict(new), open_fit.predict(new))
        assert_array_equal(copy.predict_interval(new), open_fit.predict_interval(new))


@pytest.mark.parametrize("name", ["aliases", "free", "edges"])
def test_parts_that_disagree_are_refused(open_fit, tmp_path, name):
    found = open_fit._estimability
    setattr(found, name, getattr(found, name)[:, 1:])
    with pytest.raises(ValueError, match=f"{name} has shape"):
        fastlr.save(open_fit, tmp_path / "fit.json")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("classes", [2, 3])
def test_complete_separation_leaves_no_error_of_any_kind(form, classes):
    X, rows = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30)
    y = np.digitize(X[:, 0], [-0.4, 0.4][: classes - 1])
    kinds = [{"cov": cov} for cov in ("HC0", "HC1", "HC3", "quasi")]
    kinds += [{"groups": rows % 6}, {"groups": [rows % 6, rows % 5]}, {"strata": rows % 3}, {"weights": rows + 0.5}, {}]
    for options in kinds:
        fit = fastlr.logit(FORMS[form](X), y, **options)
        assert fit.n_separated == 30
        assert np.isinf(fit.coef).all()
        assert np.isnan(fit.std_err).all()
    assert np.isnan(fit.conf_int(method="profile")).all()
    assert np.isnan(fit.profile_statistics()).all()
