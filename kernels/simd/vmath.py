"""Elementary functions on vectors. The one exp and the one log, each within 2 ulp.

They use no fused multiply-add, so every processor gives the same bits.
"""

import math

import numpy as np

from kernels.simd.vector import Lanes, convert, is_double, maximum, minimum, reinterpret, where
from toolchain.annotations import Integer
from toolchain.language import inline

# ln 2 in two parts. The first has few enough bits that a whole multiple of it is exact.
_LN2_HIGH_32 = 355 / 512
_LN2_LOW_32 = math.log(2) - _LN2_HIGH_32
_LN2_HIGH_64 = 2977044471 / 2**32
_LN2_LOW_64 = 1.9082149292705877e-10

# Taylor coefficients, highest power first: (exp(r) - 1 - r) / r^2, and (2 atanh(s) - 2 s) / s^3 in s^2.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, 1, -1))
_LOG_SERIES = tuple(2 / power for power in range(21, 1, -2))
_EXP_TERMS_32 = 6
_LOG_TERMS_32 = 4


@inline
def _fraction_bits_and_bias(like: Lanes) -> tuple[int, int]:
    return (52, 1023) if is_double(like) else (23, 127)


@inline
def _ln2(like: Lanes) -> tuple[float, float]:
    return (_LN2_HIGH_64, _LN2_LOW_64) if is_double(like) else (_LN2_HIGH_32, _LN2_LOW_32)


@inline
def nearest(x: Lanes) -> Lanes:
    """Round to a whole number, for |x| below 2^22: adding a large constant pushes the fraction out."""
    large = 1.5 * 2.0**52 if is_double(x) else 1.5 * 2.0**23
    return (x + large) - large


@inline
def floor(x: float) -> Integer:
    """Of a scalar below 2^62 in size. Plain x86-64 has no instruction for it."""
    whole = np.int64(x)
    return whole - (whole > x)


@inline
def exponent(x: Lanes) -> Lanes:
    """floor(log2(x)) of a positive normal number, as a float."""
    fraction_bits, bias = _fraction_bits_and_bias(x)
    return convert(convert((reinterpret(x) >> fraction_bits) - bias, np.int32), x)


@inline
def power_of_two(whole: Lanes) -> Lanes:
    """2 to a whole power, given as a float, within the range of normal numbers."""
    fraction_bits, bias = _fraction_bits_and_bias(whole)
    # Beside a power of two this large, a whole number lands in the lowest bits of the fraction.
    return reinterpret(reinterpret(whole + (bias + (1 << fraction_bits))) << fraction_bits)


@inline
def exp(x: Lanes) -> Lanes:
    bound = 750.0 if is_double(x) else 105.0  # past it the result is 0 or infinite anyway
    x = minimum(bound, maximum(-bound, x))
    doublings = nearest(x * (1 / math.log(2)))
    high, low = _ln2(x)
    rest = (x - doublings * high) - doublings * low
    first = 0 if is_double(x) else len(_EXP_SERIES) - _EXP_TERMS_32
    series = rest * _EXP_SERIES[first] + _EXP_SERIES[first + 1]
    for term in range(first + 2, len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[term]
    half = nearest(doublings * 0.5)  # two factors reach subnormal and infinite results
    return (1 + (rest + rest * rest * series)) * power_of_two(half) * power_of_two(doublings - half)


@inline
def log(x: Lanes) -> Lanes:
    subnormal = x < (2.0**-1022 if is_double(x) else 2.0**-126)
    normal = where(subnormal, x * 2.0**54, x)
    fraction_bits, bias = _fraction_bits_and_bias(x)
    mantissa = reinterpret(reinterpret(normal) & ((1 << fraction_bits) - 1) | (bias << fraction_bits))
    halved = mantissa > math.sqrt(2)
    doublings = exponent(normal) + convert(halved, x) - convert(subnormal, x) * 54
    # log(1 + f) = 2 atanh(s) with s = f / (2 + f), and 2 s = f - s f keeps the leading term exact.
    f = where(halved, mantissa * 0.5, mantissa) - 1
    s = f / (2 + f)
    square = s * s
    first = 0 if is_double(x) else len(_LOG_SERIES) - _LOG_TERMS_32
    series = square * _LOG_SERIES[first]
    for term in range(first + 1, len(_LOG_SERIES)):
        series = (series + _LOG_SERIES[term]) * square
    high, low = _ln2(x)
    result = doublings * high + (f - (s * (f - series) - doublings * low))
    result = where(x < np.inf, result, x)
    return where(x == 0, -np.inf, where(x < 0, np.nan, result))


@inline
def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(0 - x))
