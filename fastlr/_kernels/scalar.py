"""The elementary functions, lane by lane. They call no libm function and take no branch."""

from fastlr._kernels import Floats
from fastlr._kernels.parts import span
from fastlr._machine.board import Team, share
from fastlr._machine.jit import inner, kernel
from fastlr._machine.lanes import WIDTH, Lanes, load, low_bits_as_exponent, maximum, polynomial, store, where

# Chebyshev fits, by mpmath.chebyfit, each good to about a tenth of a unit in the last place of the result.
# (exp(r) - 1 - r) / r² for |r| ≤ log(2) / 2:
_EXP = (
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
)
# (2 atanh(s) / s - 2) / s² in powers of s², for 0 ≤ s ≤ 1/3:
_ATANH = (
    0.6666666666666666,
    0.40000000000014585,
    0.2857142856710876,
    0.22222222717427864,
    0.18181789436132859,
    0.15385570064958623,
    0.13314144209654935,
    0.12001072809590713,
    0.08800738486144674,
    0.1616404561194353,
)
# log(cosh(x / 2)) / x² in powers of x², for |x| ≤ 9/16:
_LOG_COSH = (
    0.125,
    -0.005208333333333195,
    0.0003472222222130273,
    -2.6351686274932674e-05,
    2.135689336005905e-06,
    -1.8030328816646186e-07,
    1.558604556641419e-08,
    -1.2404225792395673e-09,
)
_SHORT_EXP, _SHORT_ATANH = _EXP[:6], _ATANH[:6]  # enough for a float32 result
_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first times an exponent is exact
_HEADROOM = 64  # powers of two are built this much too large, so that subnormal results are rounded only once
_ROUND = 1.5 * 2.0**52 + 1023 + _HEADROOM  # adding it rounds to an integer and leaves its exponent in the low bits
_LOWER = 2.0**-_HEADROOM


@inner
def _exp_negative(x: Lanes, terms: tuple[float, ...]) -> Lanes:
    x = maximum(-746.0, -abs(x))
    rounded = x * _LOG2_E + _ROUND
    k = rounded - _ROUND
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    return (1.0 + (r + r * r * polynomial(r, terms))) * low_bits_as_exponent(rounded) * _LOWER


@inner
def _log1p_unit(x: Lanes, terms: tuple[float, ...]) -> Lanes:
    """As 2 atanh(s), arranged so that the rounding of s touches only a small term."""
    s = x / (2.0 + x)
    return x - s * (x - s * s * polynomial(s * s, terms))


@inner
def exp_negative(x: Lanes) -> Lanes:
    """exp(-|x|)."""
    return _exp_negative(x, _EXP)


@inner
def short_exp_negative(x: Lanes) -> Lanes:
    """exp(-|x|), to the digits of a float32."""
    return _exp_negative(x, _SHORT_EXP)


@inner
def log1p_unit(x: Lanes) -> Lanes:
    """log(1 + x) for 0 ≤ x ≤ 1."""
    return _log1p_unit(x, _ATANH)


@inner
def _sigmoid(x: Lanes, short: bool) -> Lanes:
    if short:
        e = _exp_negative(x, _SHORT_EXP)
        return where(x >= 0.0, 1.0, e) / (1.0 + e)
    e = exp_negative(x)
    top, inverse = where(x >= 0.0, 1.0, e), 1.0 / (1.0 + e)
    ratio = top * inverse
    return ratio + (top - ratio - ratio * e) * inverse  # a Newton step takes back the sum's and quotient's rounding


@inner
def _log_sigmoid(x: Lanes, short: bool) -> Lanes:
    if short:
        return where(x < 0.0, x, 0.0) - _log1p_unit(_exp_negative(x, _SHORT_EXP), _SHORT_ATANH)
    far = where(x < 0.0, x, 0.0) - log1p_unit(exp_negative(x))
    # Near 0.45 the result's last place is half the size of exp's, whose rounding would cost too much of it.
    near = (0.5 * x - _LN2_HIGH) - (_LN2_LOW + x * x * polynomial(x * x, _LOG_COSH))
    return where(abs(x) < 0.5625, near, far)


@inner
def _apply(logs: bool, z: Floats, begin: int, end: int, out: Floats) -> None:
    for i in range(begin, end if logs else 0, WIDTH):
        store(out, i, end - i, _log_sigmoid(load(z, i, end - i), z.itemsize == 4))
    for i in range(begin, 0 if logs else end, WIDTH):
        store(out, i, end - i, _sigmoid(load(z, i, end - i), z.itemsize == 4))


@inner
def _sigmoid_part(part: int, parts: Floats, logs: bool, z: Floats, out: Floats) -> None:
    begin, end = span(z.size, part, parts)
    _apply(logs, z, begin, end, out)


@kernel
def sigmoids(team: Team | None, logs: bool, z: Floats, out: Floats) -> None:
    """The sigmoid of each value, or its log."""
    if team is None:
        _apply(logs, z, 0, z.size, out)
    else:
        share(team, _sigmoid_part, (logs, z, out))
