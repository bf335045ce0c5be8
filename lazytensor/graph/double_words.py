"""Complex numbers of twice float64's precision, for the exponents of `pow` and `exp2`."""

import math
from typing import Any, NamedTuple

from lazytensor.graph.complex_arithmetic import Pair, larger_part, multiply, quotient, scaled
from lazytensor.graph.scalar_ops import ScalarOp
from lazytensor.graph.terms import Applied, Term, f

_LN2, _LN2_LOW = math.log(2), 2.3190468138462996e-17
_HALVINGS = 8


class Long(NamedTuple):
    """The sum of `high` and of a far smaller `low`."""

    high: Pair
    low: Pair


def _dekker(a: Any, b: Any) -> Any:
    a_high, b_high = (x * (2**27 + 1) - (x * (2**27 + 1) - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


_PRODUCT_ERROR = ScalarOp("product_error", _dekker, "lt_product_error_{t}({0}, {1})", exact=False)


def _real_product(a: Term, b: Term | float) -> tuple[Term, Term]:
    """The rounded product, and what rounding took from it."""
    return a * b, Applied(_PRODUCT_ERROR, a, b)


def _real_sum(a: Term, b: Term | float) -> tuple[Term, Term]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _plus(z: Pair, *others: Pair) -> Pair:
    return sum((w[0] for w in others), z[0]), sum((w[1] for w in others), z[1])


def _sum(z: Pair, w: Pair) -> Long:
    (x, x_low), (y, y_low) = _real_sum(z[0], w[0]), _real_sum(z[1], w[1])
    return Long((x, y), (x_low, y_low))


def _product(z: Pair, w: Pair) -> Long:
    (ac, ac_low), (ad, ad_low), (bc, bc_low), (bd, bd_low) = (_real_product(a, b) for a in z for b in w)
    high, low = _sum((ac, ad), (-bd, bc))
    return Long(high, _plus(low, (ac_low - bd_low, ad_low + bc_low)))


def times(z: Pair, w: Long) -> Long:
    high, low = _product(z, w.high)
    return Long(high, _plus(low, multiply(z, w.low)))


def times_ln2(x: Term) -> tuple[Term, Term]:
    high, low = _real_product(x, _LN2)
    return high, low + x * _LN2_LOW


def _expm1(z: Pair) -> Long:
    """To about 68 bits for `abs(z) < 4`: Taylor's series at a small fraction of `z`, then squarings."""
    r = scaled(z, 2.0**-_HALVINGS)
    square = _product(r, scaled(r, 0.5))
    tail = scaled(r, 2 / math.factorial(9))
    for k in range(8, 2, -1):
        tail = multiply(r, (tail[0] + 2 / math.factorial(k), tail[1]))
    head, head_low = _sum(r, square.high)
    high, low = _sum(head, _plus(head_low, square.low, multiply(square.high, tail)))
    for _ in range(_HALVINGS):  # (1 + u)**2 - 1 is 2 u + u**2
        square, carried = _product(high, high), multiply(scaled(low, 2), (1 + high[0], high[1]))
        high, low = _sum(scaled(high, 2), square.high)
        low = _plus(low, square.low, carried)
    return Long(high, low)


def refined_log(z: Pair, rough: Pair) -> Long:
    """`rough`, the logarithm of `z` in float64, with a low word from one step of Newton's method."""
    octaves = f.rint(f.log2(larger_part(z)))
    half = f.floor(octaves * 0.5)  # one factor could overflow
    x, y = scaled(scaled(z, f.exp2(-half)), f.exp2(half - octaves))
    shift, shift_low = times_ln2(octaves)
    rest, rest_low = _real_sum(rough[0], -shift)
    high, low = _expm1((rest, rough[1]))
    less_one, less_one_low = _real_sum(x, -1)
    real, imag = quotient((less_one - high[0] + (less_one_low - low[0]), y - high[1] - low[1]), (x, y))
    return Long(rough, (real + (shift_low - rest_low), imag))
