"""Complex arithmetic and comparisons, as formulas on the real and imaginary parts."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from lazytensor.graph import build
from lazytensor.graph.terms import Term, f

Pair: TypeAlias = tuple[Term, Term]


def select(condition: Term, yes: tuple[Term | float, Term | float], no: Pair) -> Pair:
    return f.where(condition, yes[0], no[0]), f.where(condition, yes[1], no[1])


def is_zero(z: Pair) -> Term:
    return f.equal(z[0], 0) & f.equal(z[1], 0)


def is_nan(z: Pair) -> Term:
    return f.isnan(z[0]) | f.isnan(z[1])


def larger_part(z: Pair) -> Term:
    return f.maximum(abs(z[0]), abs(z[1]))


def one_like(z: Pair) -> Pair:
    return Term(build.constant(1, z[0].dtype)), Term(build.constant(0, z[0].dtype))


def scaled(z: Pair, factor: Term | float) -> Pair:
    return z[0] * factor, z[1] * factor


def multiply(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return a * c - b * d, a * d + b * c


def safe_scale(least: Term, most: Term) -> Term:
    """A power of 4 that takes sizes from `least` to `most` away from overflow and from the subnormals."""
    limits = np.finfo(most.dtype)
    is_tiny = least < float(limits.tiny / limits.eps)
    return f.where(is_tiny, f.where(most < 2**60, 2**60, 1), f.where(most > float(limits.max / 4), 0.25, 1))


def quotient(z: Pair, w: Pair) -> Pair:
    """Smith's method, which squares nothing. It gives NaN for a divisor of zero."""
    sizes = larger_part(z), larger_part(w)
    scale = safe_scale(f.minimum(*sizes), f.maximum(*sizes))
    a, b, c, d = (part * scale for part in (*z, *w))
    is_steep = abs(c) < abs(d)
    (a, b), (c, d) = select(is_steep, (b, -a), (a, b)), select(is_steep, (d, -c), (c, d))
    ratio = d / c
    divisor = c + d * ratio
    return (a + b * ratio) / divisor, (b - a * ratio) / divisor


def _divide(z: Pair, w: Pair) -> Pair:
    return select(is_zero(w), (z[0] * np.inf, z[1] * np.inf), quotient(z, w))


def _sign(z: Pair) -> Pair:
    size = larger_part(z)
    scale = safe_scale(size, size)
    x, y = z[0] * scale, z[1] * scale
    length = f.hypot(x, y)
    x, y = select(f.isinf(x) & f.isfinite(y), (f.sign(x), 0), (x / length, y / length))
    return select(is_zero(z), (0, 0), select(f.isinf(z[1]) & f.isfinite(z[0]), (0, f.sign(z[1])), (x, y)))


def _equal(z: Pair, w: Pair) -> Term:
    return f.equal(z[0], w[0]) & f.equal(z[1], w[1])


def _ordered(compare: Callable[..., Term], z: Pair, w: Pair) -> Term:
    """NumPy's order: by real part, and then `compare` of the imaginary parts. A NaN is unordered."""
    return ((z[0] < w[0]) & ~is_nan((z[1], w[1]))) | (f.equal(z[0], w[0]) & compare(z[1], w[1]))


ARITHMETIC: dict[str, Callable[..., Pair | Term]] = {
    "real": lambda z: z[0],
    "imag": lambda z: z[1],
    "complex": lambda x, y: (x, y),
    "conj": lambda z: (z[0], -z[1]),
    **dict.fromkeys(("copy", "positive", "stop_gradient"), lambda z: z),
    "where": select,
    "negative": lambda z: (-z[0], -z[1]),
    "add": lambda z, w: (z[0] + w[0], z[1] + w[1]),
    "subtract": lambda z, w: (z[0] - w[0], z[1] - w[1]),
    "multiply": multiply,
    "absorb": lambda z, w: (
        f.absorb(z[0], w[0]) - f.absorb(z[1], w[1]),
        f.absorb(z[0], w[1]) + f.absorb(z[1], w[0]),
    ),
    "chain": lambda z, w: select(is_zero(z), (0, 0), multiply(z, w)),
    "square": lambda z: multiply(z, z),
    "divide": _divide,
    "reciprocal": lambda z: quotient(one_like(z), z),
    "abs": lambda z: f.hypot(*z),
    "sign": _sign,
    "rint": lambda z: (f.rint(z[0]), f.rint(z[1])),
    "equal": _equal,
    "not_equal": lambda z, w: ~_equal(z, w),
    "less": lambda z, w: _ordered(f.less, z, w),
    "less_equal": lambda z, w: _ordered(f.less_equal, z, w),
    "greater": lambda z, w: _ordered(f.less, w, z),
    "greater_equal": lambda z, w: _ordered(f.less_equal, w, z),
    "maximum": lambda z, w: select(is_nan(z) | _ordered(f.less_equal, w, z), z, w),
    "minimum": lambda z, w: select(is_nan(z) | _ordered(f.less_equal, z, w), z, w),
    "isnan": is_nan,
    "isinf": lambda z: f.isinf(z[0]) | f.isinf(z[1]),
    "isfinite": lambda z: f.isfinite(z[0]) & f.isfinite(z[1]),
}
