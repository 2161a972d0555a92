import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy import special

import fastlr

EXACT = {
    fastlr.sigmoid: lambda z: 1 / (1 + mpmath.exp(-z)),
    fastlr.log_sigmoid: lambda z: -mpmath.log1p(mpmath.exp(-z)),
}
both_functions = pytest.mark.parametrize("function", EXACT)
both_floats = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def whole_range(dtype):
    """Arguments of every size, crowded where results are subnormal and where exp's range reduction steps."""
    info, random = np.finfo(dtype), np.random.default_rng(0)
    normal_limit, zero_limit = -np.log(float(info.tiny)), -np.log(float(info.smallest_subnormal))
    sizes = np.concatenate(
        [
            [0, info.smallest_subnormal, info.max],
            [0.4355709702718694, 0.43671657162753347],  # The hardest found for log_sigmoid without fused multiply-add.
            np.geomspace(float(info.tiny), float(info.max) / 2, 200),
            random.uniform(0, 2, 2000),
            random.uniform(2, 40, 2000),
            random.uniform(40, normal_limit, 500),
            random.uniform(normal_limit - 1, zero_limit + 2, 500),
            np.log(2) / 2 * np.arange(1, 200),
        ]
    )
    return np.concatenate([sizes, -sizes]).astype(dtype)


def ulps(function, z, result):
    info = np.finfo(result.dtype)
    with mpmath.workprec(120):
        exact = EXACT[function](mpmath.mpf(max(min(float(z), 1e4), -1e4)))
        if function is fastlr.log_sigmoid and z < -1e4:  # Beyond 1e4 the exponential is far below one ULP.
            exact = mpmath.mpf(float(z))
        exponent = max(mpmath.frexp(exact)[1] - 1, info.minexp)
        return float(mpmath.ldexp(abs(float(result) - exact), int(info.nmant - exponent)))


@both_functions
@both_floats
def test_within_two_ulps_of_mpmath(function, dtype):
    z = whole_range(dtype)
    results = function(z)
    assert results.dtype == dtype
    errors = np.array([ulps(function, *pair) for pair in zip(z, results, strict=True)])
    assert errors.max() <= 2, f"at {z[errors.argmax()]!r}"


@both_floats
def test_nan_and_infinities(dtype):
    z = np.tile(np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], dtype), 17)  # Each value visits every lane.
    np.testing.assert_array_equal(fastlr.sigmoid(z), np.tile([np.nan, 1, 0, 0.5, 0.5], 17))
    np.testing.assert_allclose(fastlr.log_sigmoid(z), np.tile([np.nan, 0, -np.inf, -np.log(2), -np.log(2)], 17))


@both_functions
@both_floats
def test_result_does_not_depend_on_position_or_length(function, dtype):
    z = np.linspace(-30, 30, 70, dtype=dtype)
    singly = np.array([function(value) for value in z])
    for length in range(len(z)):
        np.testing.assert_array_equal(function(z[:length]), singly[:length], strict=True)
    np.testing.assert_array_equal(function(np.tile(z, 15_001)), np.tile(singly, 15_001))


@pytest.mark.parametrize("z", [2, 2.0, np.float64(2), np.float32(2), np.int8(2), np.array(2.0)])
def test_scalar_gives_a_scalar(z):
    assert np.isscalar(fastlr.sigmoid(z))
    assert fastlr.sigmoid(z) == pytest.approx(special.expit(2))
    assert fastlr.log_sigmoid(z) == pytest.approx(special.log_expit(2))


TABLE = np.arange(-12.0, 12).reshape(4, 6)


@pytest.mark.parametrize(
    "z",
    [
        np.asfortranarray(TABLE),
        TABLE[::-1, ::2],
        TABLE.reshape(2, 3, 4).transpose(1, 0, 2),
        np.broadcast_to(TABLE[0], (3, 6)),
        TABLE.astype(">f8"),
        TABLE.astype(int),
        TABLE > 0,
        TABLE[:0],
        TABLE.tolist(),
        np.matrix(TABLE),
        pd.DataFrame(TABLE),
    ],
)
def test_any_layout_gives_a_plain_array_of_the_same_shape(z):
    result = fastlr.sigmoid(z)
    assert type(result) is np.ndarray
    np.testing.assert_allclose(result, special.expit(np.asarray(z, dtype=float)), rtol=1e-15, strict=True)


@both_functions
@pytest.mark.parametrize("out", [np.empty((4, 6)), np.empty((4, 6), order="F"), np.empty((4, 12))[:, ::2]])
@pytest.mark.parametrize("order", "CF")
def test_out_is_filled_and_returned(function, out, order):
    out[...] = np.nan
    assert function(np.asarray(TABLE, order=order), out=out) is out
    np.testing.assert_array_equal(out, function(TABLE))


@both_functions
@pytest.mark.parametrize(
    ("source", "target"),
    [(np.s_[:], np.s_[:]), (np.s_[:-1], np.s_[1:]), (np.s_[1:], np.s_[:-1]), (np.s_[::-1], np.s_[:])],
)
def test_out_may_overlap_the_input(function, source, target):
    z = np.linspace(-5, 5, 201)
    expected = function(z[source])
    np.testing.assert_array_equal(function(z[source], out=z[target]), expected)


@both_functions
@pytest.mark.parametrize(
    "out",
    [np.zeros(3), np.zeros((6, 4)), np.zeros((4, 6), int), np.broadcast_to(np.zeros((4, 6)), (4, 6)), [0.0] * 24],
)
def test_unfit_out_is_refused(function, out):
    with pytest.raises((ValueError, TypeError), match="out"):
        function(TABLE, out=out)
    assert not np.any(out)


@both_functions
@pytest.mark.parametrize("z", ["a", ["a", "b"], None, [1j], [[1], [1, 2]], np.array(["2020"], "datetime64[Y]")])
def test_non_numbers_are_refused(function, z):
    with pytest.raises((ValueError, TypeError), match=r"\bz\b"):
        function(z)


@given(hnp.arrays(float, st.integers(1, 40), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_identities(z):
    probability, log_probability = fastlr.sigmoid(z), fastlr.log_sigmoid(z)
    assert ((probability >= 0) & (probability <= 1) & (log_probability <= 0)).all()
    np.testing.assert_allclose(probability + fastlr.sigmoid(-z), 1, rtol=1e-15)
    np.testing.assert_allclose(log_probability - fastlr.log_sigmoid(-z), z, rtol=1e-15, atol=1e-15)
