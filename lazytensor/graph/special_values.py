"""What the special functions' rows mean, in NumPy alone. These share no approximation with the C."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.graph.dtypes import Array

# The Bernoulli numbers of even index, and the argument from which series in them reach the last bit.
BERNOULLI = {
    2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510,
}  # fmt: skip
FAR = 10
_DIGAMMA_ZERO = (1.4616321449683622, 9.549995429965697e-17)


def _in_doubles(function: Callable[[Array], Any]) -> Callable[[Array], Array]:
    @functools.wraps(function)
    def rounded(x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(function(np.asarray(x, np.float64)), x.dtype)

    return rounded


@_in_doubles
def erfc(x: Array) -> Any:
    return np.vectorize(math.erfc, otypes=[np.float64])(x)


def _exp_of_square(x: Array, rate: float) -> Any:
    """exp(rate x^2), with the square split so that its larger part is exact."""
    size = np.minimum(np.abs(x), 40)
    head = np.trunc(size * 2**20) / 2**20
    larger = np.exp(rate * head * head)
    return larger + larger * np.expm1(rate * (size - head) * (size + head))


def _left_slope(x: Array) -> Any:
    """The normal density over ndtr, at -|x|. Far out it is Laplace's continued fraction."""
    far = size = np.abs(x)
    for k in range(60, 0, -1):
        far = size + k / far
    z = size * math.sqrt(0.5)
    return np.where(size < 4, math.sqrt(2 / math.pi) * _exp_of_square(z, -1) / erfc(z), far)


def _density(x: Array) -> Any:
    return _exp_of_square(x, -0.5) / math.sqrt(2 * math.pi)


@_in_doubles
def ndtr(x: Array) -> Any:
    tail = np.where(np.abs(x) < 1, erfc(np.abs(x) * math.sqrt(0.5)) / 2, _density(x) / _left_slope(x))
    return np.where(x > 0, 1 - tail, tail)


@_in_doubles
def log_ndtr(x: Array) -> Any:
    tail = ndtr(-np.abs(x))
    far = -x / 2 * x - np.log(_left_slope(x)) - math.log(2 * math.pi) / 2
    return np.where(x > 0, np.log1p(-tail), np.where(x < -4, far, np.log(tail)))


@_in_doubles
def log_ndtr_slope(x: Array) -> Any:
    return np.where(x > 0, _density(x) / ndtr(x), _left_slope(x))


@_in_doubles
def logit(x: Array) -> Any:
    return np.where(x < 0.25, np.log(x / (1 - x)), np.log1p((2 * x - 1) / (1 - x)))


@functools.cache
def _taylor_at_two() -> list[float]:
    """The coefficients of gammaln(2 + t), highest first. They hold zeta(k) - 1, by Euler and Maclaurin."""
    found = [0.0, 1 - np.euler_gamma]
    for k in range(2, 46):
        terms = [n**-k for n in range(2, FAR)] + [FAR ** (1 - k) / (k - 1), FAR**-k / 2]
        terms += [b * math.comb(k + j - 2, j - 1) / j * FAR ** (1 - k - j) for j, b in BERNOULLI.items()]
        found.append((-1) ** k * math.fsum(terms) / k)
    return found[::-1]


@_in_doubles
def gammaln(x: Array) -> Any:
    size = np.abs(x)
    fraction = size - np.rint(size)
    whole = np.where(np.abs(size - 1.5) < 0.3, 2, np.rint(size))  # stepping up from 1 would cancel there
    product = math.prod(np.where(whole > k, fraction + k, 1) for k in range(2, FAR))
    logarithm = np.where(whole < 2, -np.log(size) - (whole == 0) * np.log1p(size), np.log(product))
    near = np.polyval(_taylor_at_two(), size - whole) + logarithm
    series = sum(b / (j * (j - 1)) * size ** (1 - j) for j, b in reversed(BERNOULLI.items()))
    far = (size - 0.5) * (np.log(size) - 1) + (series + (math.log(2 * math.pi) - 1) / 2)
    right = np.where(size < FAR, near, far)
    left = -np.log(size) - right - np.log(np.abs(fraction) * np.sinc(fraction))
    return np.where(np.isinf(x), x, np.where(x > 0, right, np.where(fraction == 0, np.inf, left)))


@_in_doubles
def digamma(x: Array) -> Any:
    """Each term of the usual series is taken as a difference from its value at the zero, so none cancel."""
    zero, low = _DIGAMMA_ZERO
    w = np.where(x < 0, 1 - x, x)
    past = w - zero - low
    growth = np.log1p(past / (zero + FAR))
    right = -sum(b / j * (zero + FAR) ** -j * np.expm1(-j * growth) for j, b in BERNOULLI.items())
    right = right + past / (w + FAR) / (2 * (zero + FAR)) + growth
    for k in reversed(range(FAR)):
        right = right + past / (zero + k) / (w + k)
    fraction = x - np.rint(x)
    # pi cot(pi r) is digamma(1 - r) - digamma(r). Stepping both up to 2 leaves the odd part of a series.
    odd = fraction * np.polyval(np.polyder(_taylor_at_two())[1::2], fraction**2)
    left = (right + 2 * (odd + fraction / (1 - fraction**2))) - 1 / fraction
    found = np.where(x > 0, right, np.where(fraction == 0, np.nan, left))
    return np.select([x == np.inf, x == 0], [x, -1 / x], found)
