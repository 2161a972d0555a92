"""Which pairs of fits `lr_test` takes."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import fastlr
from tests.oracles.definitions import problem

pytestmark = pytest.mark.filterwarnings("ignore::fastlr.CollinearityWarning", "ignore::fastlr.SeparationWarning")


def statsmodels_statistic(frame, larger, smaller):
    return 2 * np.subtract(*(smf.logit(f"y ~ {terms}", frame).fit(disp=False).llf for terms in (larger, smaller)))


@pytest.mark.parametrize(
    ("larger", "smaller", "df"),
    [
        ("x + age", "1", 2),
        ("x + age", "0 + I(x - 2 * age)", 2),
        ("bs(age, df=5) + x", "age + I(age**2)", 4),
        ("0 + C(clinic)", "I(clinic // 10) + C(clinic > 3)", 27),
        ("town * x", "I(town == 'Ely') + I(x + 1e7)", 3),
    ],
)
def test_nested_by_their_span(frame, larger, smaller, df):
    test = fastlr.logit(f"y ~ {larger}", data=frame).lr_test(fastlr.logit(f"y ~ {smaller}", data=frame))
    assert_allclose(test[:2], [statsmodels_statistic(frame, larger, smaller.replace(" + 1e7", "")), df], rtol=1e-6)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize(
    ("larger", "smaller"),
    [
        ("x + town", "age"),
        ("x + age", "np.log(age)"),
        ("0 + x + age", "1"),
        ("x + town", "town + offset(age / 99)"),
        ("x + town + offset(age / 99)", "town"),
    ],
)
def test_not_nested(frame, larger, smaller, firth):
    larger, smaller = (fastlr.logit(f"y ~ {terms}", data=frame, firth=firth) for terms in (larger, smaller))
    assert larger.log_likelihood > smaller.log_likelihood
    with pytest.raises(ValueError, match="same rows"):
        larger.lr_test(smaller)


def test_another_event_is_named_as_the_cause(frame):
    with pytest.raises(ValueError, match="same event or reference"):
        fastlr.logit("y ~ x", data=frame, event=0).lr_test(fastlr.logit("y ~ 1", data=frame))


def test_an_offset_fixes_a_coefficient(frame):
    larger, smaller = (fastlr.logit(f"y ~ age + {term}", data=frame) for term in ("x", "offset(x)"))
    theirs = smf.logit("y ~ age + x", frame), smf.logit("y ~ age", frame, offset=frame.x)
    assert_allclose(larger.lr_test(smaller).statistic, 2 * np.subtract(*(each.fit(disp=0).llf for each in theirs)))
    with pytest.raises(ValueError, match="and offset"):
        fastlr.logit("y ~ age + x", data=frame, firth=True).lr_test(fastlr.logit("y ~ offset(x)", frame, firth=True))
    larger, common = fastlr.logit("three ~ x", data=frame), frame[["age"]].to_numpy()
    assert larger.lr_test(fastlr.logit("three ~ 1", data=frame, offset=np.outer(frame.x, [0, 1, 2]) + common)).df == 2
    with pytest.raises(ValueError, match="change in the offset"):
        larger.lr_test(fastlr.logit("three ~ 1", data=frame, offset=common * [0, 0, 0.01]))


@pytest.mark.parametrize("by", ["x", "y"])
def test_other_rows_with_the_same_totals(frame, by):
    frame = frame.sort_values(by)
    first, second = (frame.drop(frame.index[frame.y == 1][k]) for k in (0, 100))
    with pytest.raises(ValueError, match="same rows"):
        fastlr.logit("y ~ x + age", data=first).lr_test(fastlr.logit("y ~ age", data=second))


def test_the_same_rows_held_in_another_way(frame):
    larger, expected = fastlr.logit("y ~ x + town", data=frame), statsmodels_statistic(frame, "x + town", "town")
    merged, extra = frame.groupby(["y", "town"], as_index=False).size(), frame.iloc[np.r_[:9, :400]]
    for smaller in (
        fastlr.logit("y ~ town", data=frame.sort_values("age")),
        fastlr.logit("y ~ town", data=merged, weights="size"),
        fastlr.logit(np.c_[extra.town == "Bath", extra.town == "Ely"], extra.y, weights=np.arange(409) >= 9),
    ):
        assert_allclose(larger.lr_test(smaller).statistic, expected)


@given(st.integers(0, 2**20), st.sampled_from([12, 150, 3000]), st.sampled_from([np.float32, sparse.csr_array]))
def test_one_changed_value_is_seen(seed, n, convert):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(n, 4)), np.arange(n) % 2
    larger, part = fastlr.logit(np.c_[X[:, :1], X], y), X @ random.normal(size=(4, 2))
    assert larger.lr_test(fastlr.logit(convert(part), y)).df == 2
    part[random.integers(n), 0] += 1
    with pytest.raises(ValueError, match="some of its terms"):
        larger.lr_test(fastlr.logit(convert(part), y))


def test_rows_that_are_gone_are_not_needed(tmp_path):
    _, X, y = problem(50_000, 3)
    larger, smaller = fastlr.logit(X, y), fastlr.logit(X[:, :1], y)
    expected = larger.lr_test(smaller)
    fastlr.save(smaller, tmp_path / "fit.json")
    assert larger.lr_test(fastlr.load(tmp_path / "fit.json")) == expected
    X[:] = 0
    assert larger.lr_test(smaller) == expected
