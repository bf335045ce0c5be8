"""The regularised incomplete gamma and beta functions, as continued fractions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import fori_loop
from lazytensor.special.elementwise import gammaln, in_double, ndtr, single_first
from lazytensor.special.gammas import FAR, betaln, stirling_rest
from lazytensor.tensor.tensor import Tensor, is_known

__all__ = ["betainc", "betaincc", "gammainc", "gammaincc"]

_LARGEST = 1e15  # beyond this, a parameter's neighbours are too far apart for the fractions
_TINY = 1e-3
# Taylor's terms of gammaln(1 + a) / a: values of Riemann's zeta over their arguments, and Euler's constant.
_LOG_GAMMA = [
    -1.03692775514337 / 5,
    math.pi**4 / 360,
    -1.2020569031595942 / 3,
    math.pi**2 / 12,
    -np.euler_gamma,
]


def _fraction(step: Callable[[Tensor, Tensor], Tensor], size: Tensor, least: int) -> Tensor:
    """`rest = step(k, rest)` for k down to 1, from a depth that suits parameters of this size.

    A test of convergence would stop early at whole parameters, where the value is complete but no slope is.
    A step adds `k - 1` as a whole, since 1 would round a tiny parameter away.
    """
    largest = stop_gradient(xp.max(xp.where(size <= _LARGEST, size, 0), initial=0))
    depth: Any = xp.astype(least + 10 * largest ** (1 / 3), np.int64)
    depth = int(depth) if is_known(depth) else depth
    found = fori_loop(
        0, depth, lambda i, rest: step(xp.astype(depth - i, np.float64), rest), xp.zeros_like(size)
    )
    return xp.where(size <= _LARGEST, found, math.nan)


def _upper_for_tiny(a: Tensor, x: Tensor) -> Tensor:
    """By the power series, whose first term is taken from 1 with no loss of digits."""
    log_gamma = a * xp.polyval(_LOG_GAMMA, a)  # of 1 + a
    series = xp.zeros_like(x)
    for n in range(18, 0, -1):
        series = -x / n * (1 / (a + n) + series)
    log_front = a * xp.log(x) - log_gamma
    return -xp.expm1(log_front) - xp.exp(log_front) * a * series


def _gamma_share(a: Tensor, x: Tensor, upper: bool) -> Tensor:
    def step(k: Tensor, rest: Tensor) -> Tensor:
        below = k * x / (a + 2 * k + rest)
        return xp.where(
            is_low, -(a + (k - 1)) * x / (a + 2 * k - 1 + below), k * (a - k) / (x - a + 2 * k + 1 + rest)
        )

    a, x = xp.broadcast_arrays(a, x)
    is_low = x < a + 1
    rest = _fraction(step, a, 90)
    # x ** a * exp(-x) / gamma(a). For large a, the large terms of its logarithm are cancelled by hand.
    far = xp.where(a < FAR, FAR, a)
    excess = (x - far) / far
    log_ratio = xp.where(excess < -0.5, xp.log(x / far), xp.log1p(excess))
    stirling = far * (log_ratio - excess) + xp.log(far / (2 * math.pi)) / 2 - stirling_rest(far)
    front = xp.where(a < FAR, x**a * xp.exp(-x - gammaln(a)), xp.exp(stirling))
    tail = front / (xp.where(is_low, a, x - a + 1) + rest)
    is_empty = (x == math.inf) | (a == math.inf) | (a == 0) | ((a < FAR) & (x > 1e4))
    tail, is_low = xp.where(is_empty, 0, tail), is_low & (a != 0)
    found = xp.where(is_low == upper, 1 - tail, tail)
    if upper:
        found = xp.where(is_low & (a < _TINY), _upper_for_tiny(a, x), found)
    # So large a parameter gives a normal distribution, and the first term of its skew.
    near = xp.clip(excess, -1e-3, 1e-3)
    z, side = near * (1 - near / 3) * xp.sqrt(far), -1 if upper else 1
    limit = ndtr(side * z) + side * xp.exp(-z * z / 2) / (3 * math.sqrt(2 * math.pi) * xp.sqrt(far))
    found = xp.where((a > _LARGEST) & ~is_empty, limit, found)
    is_valid = (a >= 0) & (x >= 0) & ~((a == x) & is_empty)
    return xp.where(is_valid, found, math.nan)


@in_double
def gammainc(a: Tensor, x: Tensor) -> Tensor:
    """The share of the integral `gamma(a)` that lies below `x`."""
    return _gamma_share(a, x, False)


@in_double
def gammaincc(a: Tensor, x: Tensor) -> Tensor:
    """`1 - gammainc(a, x)`, also where that is tiny."""
    return _gamma_share(a, x, True)


def beta_share(a: Tensor, b: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`betainc(a, b, x)`, where `y` is `1 - x`, which the caller may know to more digits."""

    def step(k: Tensor, rest: Tensor) -> Tensor:
        even = k * (q - k) * z / ((p + 2 * k - 1) * (p + 2 * k) * (1 + rest))
        return -(p + (k - 1)) * (p + q + (k - 1)) * z / ((p + (2 * k - 2)) * (p + 2 * k - 1) * (1 + even))

    a, b, x, y = xp.broadcast_arrays(a, b, x, y)
    is_low = x * (a + b + 2) < a + 1
    p, q, z, w = (xp.where(is_low, one, other) for one, other in ((a, b), (b, a), (x, y), (y, x)))
    log_z, log_w = (xp.where(u < 0.5, xp.log(u), xp.log1p(-v)) for u, v in ((z, w), (w, z)))
    tail = xp.exp(p * log_z + q * log_w - betaln(a, b)) / (p * (1 + _fraction(step, xp.minimum(a, b), 90)))
    found = xp.where(is_low, tail, 1 - tail)
    at_zero, at_one = (a == 0) | (b == math.inf), (b == 0) | (a == math.inf)  # where all the weight lies
    found = xp.where((x == 0) | (at_one & (y > 0)), 0, xp.where((y == 0) | at_zero, 1, found))
    return xp.where((a >= 0) & (b >= 0) & (x >= 0) & (y >= 0) & ~(at_zero & at_one), found, math.nan)


@single_first
def betainc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """The share of the integral `beta(a, b)` that lies below `x`."""
    return beta_share(a, b, x, 1 - x)


@single_first
def betaincc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """`1 - betainc(a, b, x)`, also where that is tiny."""
    return beta_share(b, a, 1 - x, x)
