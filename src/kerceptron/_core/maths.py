"""exp, tanh, sin and cos on packs.

In units of the dtype's epsilon, the relative error is below 3 for `exp`, 3 + 1.5t for `decay`'s
exp(−t), and 6 for `tanh`. The absolute error of `sin_cos` is below 3 for |x| ≤ 1e4; beyond that
it loses its phase, but stays bounded. Numba's own functions take one number at a time.

Each reduces its argument to a short interval and sums a Taylor series there. Adding 1.5·2^m,
where m is the mantissa's width, rounds a number to an integer that then sits in its lowest bits.
"""

import math

from kerceptron._jit.jit import inlined
from kerceptron._jit.simd import (
    Pack,
    copysign,
    fma,
    horner,
    if_less,
    magnitude,
    maximum,
    minimum,
    polynomial,
    shift_bits,
)
from kerceptron._jit.views import by_dtype

_ROUND_32, _ROUND_64 = 1.5 * 2.0**23, 1.5 * 2.0**52
_EXPM1_64 = tuple(1 / math.factorial(n + 1) for n in range(13))
_SIN_64 = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11))
_COS_64 = tuple((-1) ** n / math.factorial(2 * n) for n in range(11))
_EXP2_64 = tuple(math.log(2) ** n / math.factorial(n) for n in range(14))
# Fitted for the least relative error of 2ˣ on [−½, ½], which saves a term over the series.
_EXP2_32 = (1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151264, 0.00132647271)
_EXPM1_32, _SIN_32, _COS_32 = _EXPM1_64[:6], _SIN_64[:6], _COS_64[:7]

# Constants in parts with few bits each, so that an integer times a leading part is exact.
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058e-4
_PI_HIGH = 201 / 64
_PI_MIDDLE = 2029 / 2**21
_PI_LOW = math.pi - _PI_HIGH - _PI_MIDDLE + math.sin(math.pi)  # sin gives math.pi's own error

# Below these, `exp` is cut to zero, so that a product of two of its values is still a number.
EXP_CUTOFF_32, EXP_CUTOFF_64 = -40.0, -340.0


@inlined
def _exp_parts(x: Pack) -> tuple[Pack, Pack]:
    """2ⁿ and eʳ − 1, where x = n ln 2 + r."""
    rounder = by_dtype(x, _ROUND_32 + 127, _ROUND_64 + 1023)  # with the exponent's bias
    rounded = fma(x, _LOG2_E, rounder)
    n = rounded - rounder
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    rest = r * polynomial(r, by_dtype(x, _EXPM1_32, _EXPM1_64))
    return shift_bits(rounded, by_dtype(x, 23, 52)), rest


@inlined
def exp(x: Pack) -> Pack:
    """eˣ for x up to 80."""
    power, rest = _exp_parts(x)
    return if_less(x, by_dtype(x, EXP_CUTOFF_32, EXP_CUTOFF_64), 0.0, fma(power, rest, power))


@inlined
def decay(x: Pack, rate: float) -> Pack:
    """exp(−rate·x) for rate·x ≥ 0, in fewer steps, and as exact as that product once rounded."""
    bias = by_dtype(x, 127.0, 1023.0)
    rounder = by_dtype(x, _ROUND_32, _ROUND_64) + bias
    slope = -rate * _LOG2_E
    x = minimum(-bias / slope, x)  # there the exponent's bits are 0, and so is the result
    rounded = fma(x, slope, rounder)
    fraction = fma(x, slope, rounder - rounded)
    value = horner(fraction, by_dtype(x, _EXP2_32, _EXP2_64))
    return value * shift_bits(rounded, by_dtype(x, 23, 52))


@inlined
def tanh(x: Pack) -> Pack:
    power, rest = _exp_parts(minimum(40.0, magnitude(x) * 2.0))
    expm1 = fma(power, rest, power - 1.0)
    return copysign(expm1 / (expm1 + 2.0), x)


@inlined
def sin_cos(x: Pack) -> tuple[Pack, Pack]:
    rounder = by_dtype(x, _ROUND_32, _ROUND_64)
    rounded = fma(x, 1 / math.pi, rounder)
    n = rounded - rounder
    r = fma(n, -_PI_LOW, fma(n, -_PI_MIDDLE, fma(n, -_PI_HIGH, x)))
    r = minimum(2.0, maximum(-2.0, r))  # bounded even where x is too large to have a phase
    sign = copysign(1.0, shift_bits(rounded, by_dtype(x, 31, 63)))  # −1 where n is odd
    square = r * r
    sine = sign * r * polynomial(square, by_dtype(x, _SIN_32, _SIN_64))
    return sine, sign * polynomial(square, by_dtype(x, _COS_32, _COS_64))
