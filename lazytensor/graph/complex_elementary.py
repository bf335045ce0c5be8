"""The elementary functions of a complex number, as formulas on its parts in float64.

Infinities, NaN and signed zeros are as in the array API standard.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from lazytensor.graph.complex_arithmetic import (
    Pair,
    is_zero,
    larger_part,
    multiply,
    one_like,
    quotient,
    safe_scale,
    scaled,
    select,
)
from lazytensor.graph.double_words import refined_log, times, times_ln2
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.terms import Applied, Term, f

MOST_FACTORS = 99  # NumPy multiplies out the whole powers up to this
_LN2 = math.log(2)


def _closer(name: str, c: str) -> Callable[[Term], Term]:
    """A real function by slower and more accurate C, since a formula adds up the errors of several."""
    op = replace(OPS[name], c=c)
    return lambda x: Applied(op, x)


_close_exp = _closer("exp", "lt_long_exp_{t}({0}, 0)")
_close_sin = _closer("sin", "lt_turned_sin_{t}({0}, 0)")
_close_cos = _closer("cos", "lt_turned_sin_{t}({0}, 1)")


def _sqrt(z: Pair) -> Pair:
    x, y = z
    size = larger_part(z)
    scale = safe_scale(size, size)
    larger = f.sqrt((abs(x * scale) + f.hypot(x * scale, y * scale)) * 0.5) / f.sqrt(scale)
    smaller = f.where(is_zero(z), 0, abs(y) / (2 * larger))
    real, imag = select(f.isinf(y), (math.inf, math.inf), select(x < 0, (smaller, larger), (larger, smaller)))
    return real, f.copysign(imag, y)


def _log_of_size(z: Pair) -> Term:
    size = larger_part(z)
    scale = safe_scale(size, size)
    shift = f.where(scale < 1, 2 * _LN2, f.where(scale > 1, -60 * _LN2, 0))
    return f.log(f.hypot(z[0] * scale, z[1] * scale)) + shift


def _log_given(excess: Term, least: float, z: Pair) -> Pair:
    """`excess` is `abs(z)**2 - 1`, which from `least` to 8 keeps more digits than `z` does."""
    real = f.where((excess > least) & (excess < 8), 0.5 * f.log1p(excess), _log_of_size(z))
    return real, f.atan2(z[1], z[0])


def _log(z: Pair) -> Pair:
    larger, smaller = larger_part(z), f.minimum(abs(z[0]), abs(z[1]))
    return _log_given((larger - 1) * (larger + 1) + smaller * smaller, -0.5, z)


def _log1p(z: Pair) -> Pair:
    x, y = z
    return _log_given(2 * x + (x * x + y * y), -0.7, (1 + x, y))


def _direction(z: Pair) -> Pair:
    """The cosine and sine of the imaginary part. An infinite real part has a sign even without them."""
    x, y = z
    return f.where(f.isinf(x) & ~f.isfinite(y), 1, _close_cos(y)), _close_sin(y)


def _short_of_overflow(x: Term) -> tuple[Term, Term]:
    """A smaller `x` where its exponential might overflow before it meets a sine, and the factor left out."""
    return select(x > 709, (x - 650, math.exp(650)), (x, one_like((x, x))[0]))


def _polar(size: Term, z: Pair) -> Pair:
    """`size`, an exponential of the real part, at the angle of the imaginary part."""
    x, y = z
    cos, sin = _direction(z)
    vanishes = f.equal(x, -math.inf) & ~f.isfinite(y)
    return size * cos, f.where(f.equal(y, 0), y, f.where(vanishes, 0, size * sin))


def _exp(z: Pair) -> Pair:
    x, rest = _short_of_overflow(z[0])
    return scaled(_polar(_close_exp(x), z), rest)


def _nudged(z: Pair, low: Pair) -> Pair:
    """`z * exp(low)`, where `low` is the low word of an exponent. A wild one, as at infinity, is left out."""
    square = multiply(low, scaled(low, 0.5))
    steps = multiply(z, (low[0] + square[0], low[1] + square[1]))
    is_tame = (larger_part(low) < 2**-18) & f.isfinite(larger_part(z))
    real, imag = (f.where(is_tame & f.not_equal(d, 0), x + d, x) for x, d in zip(z, steps, strict=True))
    return real, imag


def _exp2(z: Pair) -> Pair:
    x, rest = select(z[0] > 1023, (z[0] - 1000, 2.0**1000), (z[0], one_like(z)[0]))
    angle, low = times_ln2(z[1])
    return scaled(_nudged(_polar(f.exp2(x), (x, angle)), (one_like(z)[1], low)), rest)


def _expm1(z: Pair) -> Pair:
    (real, imag), (cos, sin) = _exp(z), _direction(z)
    near_zero = f.expm1(z[0]) * cos + (0 - sin * sin / (1 + cos))
    return f.where((abs(z[0]) < 0.5) & (cos > 0.5), near_zero, real - 1), imag


def _long_power(z: Pair, w: Pair) -> Pair:
    exponent = times(w, refined_log(z, _log(z)))
    return _nudged(_exp(exponent.high), exponent.low)


def _pow(z: Pair, w: Pair, power: Callable[[Pair, Pair], Pair] = _long_power) -> Pair:
    count = abs(w[0])
    is_whole = f.equal(w[1], 0) & f.equal(count, f.rint(count)) & (count <= MOST_FACTORS)
    product, square = one_like(z), z
    for _ in range(MOST_FACTORS.bit_length()):
        half = f.floor(count * 0.5)
        product = select(count > 2 * half, multiply(product, square), product)
        count, square = half, multiply(square, square)
    whole = select(w[0] < 0, quotient(one_like(z), product), product)
    of_zero = f.where(w[0] > 0, 0, math.nan)
    return select(is_zero(z) & ~is_zero(w), (of_zero, of_zero), select(is_whole, whole, power(z, w)))


def _times(a: Term, b: Term) -> Term:
    """A product in which zero wins over infinity and NaN."""

    def tamed(x: Term, other: Term) -> Term:
        return f.where(f.equal(other, 0) & ~f.isfinite(x), f.where(x < 0, -1, 1), x)

    return tamed(a, b) * tamed(b, a)


def _hyperbolic(z: Pair, is_odd: bool) -> Pair:
    x, rest = _short_of_overflow(abs(z[0]))
    sinh, cosh = f.copysign(f.sinh(x), z[0]), f.cosh(x)
    cos, sin = _direction(z)
    return scaled((_times(sinh, cos), _times(cosh, sin)) if is_odd else (cosh * cos, _times(sinh, sin)), rest)


def _sinh(z: Pair) -> Pair:
    return _hyperbolic(z, is_odd=True)


def _cosh(z: Pair) -> Pair:
    return _hyperbolic(z, is_odd=False)


def _small_tanh(x: Term) -> Term:
    """Eight terms of Lambert's continued fraction, which up to 0.5 are closer than the real function."""
    u = x * x
    return x - x * u * (675675 + u * (45045 + u * (594 + u))) / (
        2027025 + u * (945945 + u * (51975 + u * (630 + u)))
    )


def _tanh(z: Pair) -> Pair:
    """By the addition formula, from the real tanh and its slope."""
    x, y = z
    near, tan, decay = _small_tanh(x), f.tan(y), _close_exp(-2 * abs(x))
    gap = 2 * decay / (1 + decay)  # between the real tanh and its limit
    tanh, slope = select(abs(x) < 0.5, (near, 1 - near * near), (f.copysign(1 - gap, x), gap * (2 - gap)))
    divisor = 1 + f.square(tanh * tan)
    real = f.where(f.equal(x, 0), x, tanh + tanh * tan * (tan * slope / divisor))
    imag = f.where(tanh * real < 0.5, tan - tan * (tanh * real), tan * slope / divisor)
    return select(f.isinf(x), (tanh, f.copysign(0, y)), (real, f.where(f.equal(y, 0), y, imag)))


def _arc(z: Pair) -> Pair:
    """The real part of `sqrt(1 - z*z)` and the size of the imaginary part of `asin(z)`, after Kahan."""
    x, y = abs(z[0]), abs(z[1])
    (a, b), (c, d) = _sqrt((1 + x, y)), _sqrt((1 - x, y))
    run, rise = select(
        (x > 1e9) | (y > 1e9), (y, _log_of_size(z) + _LN2), (a * c + b * d, f.asinh(a * d + b * c))
    )
    return f.where(f.equal(x, 0), 1, run), rise


def _asin(z: Pair) -> Pair:
    run, rise = _arc(z)
    return f.atan2(z[0], run), f.copysign(rise, z[1])


def _acos(z: Pair) -> Pair:
    run, rise = _arc(z)
    return f.atan2(run, z[0]), -f.copysign(rise, z[1])


def _acosh(z: Pair) -> Pair:
    run, rise = _arc(z)
    return rise, f.copysign(f.atan2(run, z[0]), z[1])


def _atanh(z: Pair) -> Pair:
    x, y = abs(z[0]), abs(z[1])
    real = 0.25 * f.log1p(4 * x / (f.square(1 - x) + y * y))
    real = f.where(f.equal(x, 1) & (y < 1e-150), 0.5 * (_LN2 - f.log(y)), f.where(f.equal(x, 0), 0, real))
    imag = 0.5 * f.atan2(2 * y, (1 - x) * (1 + x) - y * y)
    size = f.hypot(x, y)
    far = f.where(f.isinf(size), 0, x / size / size), f.where(f.isnan(y), y, math.pi / 2)
    real, imag = select(size > 1e150, far, (real, imag))
    return f.copysign(real, z[0]), f.copysign(imag, z[1])


def _mirrored(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """An odd function's twin along the other axis: `sin` for `sinh`, or `asinh` for `asin`."""
    return lambda z: function((z[1], z[0]))[::-1]


ELEMENTARY: dict[str, Callable[..., Pair]] = {
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": _exp2,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "log2": lambda z: scaled(_log(z), math.log2(math.e)),
    "log10": lambda z: scaled(_log(z), math.log10(math.e)),
    "pow": _pow,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _mirrored(_sinh),
    "cos": lambda z: _cosh((-z[1], z[0])),
    "tan": _mirrored(_tanh),
    "asin": _asin,
    "acos": _acos,
    "atan": _mirrored(_atanh),
    "asinh": _mirrored(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}
# For complex64, a float64 exponent has digits to spare.
FOR_COMPLEX64 = ELEMENTARY | {"pow": lambda z, w: _pow(z, w, lambda z, w: _exp(multiply(w, _log(z))))}
