"""Forms of `exp`, `log` and `max` that a compiled loop can take several at a time.

The C library's are calls, which makes exponential weights several times slower than in NumPy.
Uncompiled, these are the standard functions.
"""

import math

import numpy as np

from onlinesvc.core.compiler import compiled_as

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # ln 2, in two exact parts
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_HALF_ROOT = 0x3FE6A09E667F3BCD  # the bits of the square root of 1/2


def _exp(x: float) -> float:
    twos = np.rint(x / math.log(2))
    rest, series = x - twos * _LN2_HIGH - twos * _LN2_LOW, 0.0
    for term in _EXP_SERIES:
        series = series * rest + term
    return series * np.int64((np.int64(twos) + 1023) << 52).view(np.float64)


def _log(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    twos = (bits - _HALF_ROOT) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    ratio, series = (near_one - 1) / (near_one + 1), 0.0
    for term in _ATANH_SERIES:
        series = series * (ratio * ratio) + term
    return twos * math.log(2) + ratio * series


@compiled_as(_exp, "contract", "arcp")
def exp(x: float) -> float:
    """For `x` within 700 of 0."""
    return math.exp(x)


@compiled_as(_log, "contract")
def log(x: float) -> float:
    """For `x` from 1e-300 to 1e300."""
    return math.log(x)


@compiled_as(lambda a, b: a if a > b else b, "nnan", "nsz")
def larger(a: float, b: float) -> float:
    """Of two that are not NaN."""
    return max(a, b)
