"""The gamma and beta functions, and the derivatives of the logarithm of gamma."""

import math
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.errors import NoRuleError, user_line
from lazytensor.functional.derive import stop_gradient
from lazytensor.graph.special_values import BERNOULLI
from lazytensor.special.elementwise import digamma, gammaln, in_double, real_float
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor

__all__ = ["beta", "betaln", "gamma", "gammasgn", "polygamma"]

FAR = 12  # from here, the asymptotic series hold to the last bit
_FACTORIALS = np.array([float(math.factorial(n)) for n in range(23)])  # all that are exact


def stirling_rest(x: Tensor) -> Tensor:
    """What `gammaln(x)` has beyond `(x - 1/2) log(x) - x + log(2 pi) / 2`, for `x >= FAR`."""
    inverse = 1 / x
    total: Any = 0.0
    for n, number in reversed(BERNOULLI.items()):
        total = total * inverse * inverse + number / (n * (n - 1))
    return xp.multiply(total, inverse)


def _is_pole(x: Tensor) -> Tensor:
    return xp.logical_and(x <= 0, x == xp.floor(x))


def _sign(x: Tensor) -> Tensor:
    return xp.where((x < 0) & (xp.floor(x) % 2 == 1), -1.0, 1.0)


@in_double
def gammasgn(x: Tensor) -> Tensor:
    """The sign of `gamma`."""
    return xp.where(x == 0, xp.copysign(1, x), xp.where(_is_pole(x) | xp.isnan(x), math.nan, _sign(x)))


@in_double
def gamma(x: Tensor) -> Tensor:
    """The gamma function, which is `factorial(x - 1)` at whole numbers."""
    size = xp.minimum(abs(x), 200.0)
    is_near = size < FAR
    steps = math.prod([xp.where(is_near, size + k, 1) for k in range(FAR)])
    far = xp.where(is_near, size + FAR, size)
    root = far ** (far / 2 - 0.25)  # its square would overflow before gamma does
    rest = math.sqrt(2 * math.pi) * xp.exp(stirling_rest(far)) * xp.exp(-far) * root / steps
    nearest = xp.rint(x)
    sine = xp.sin(math.pi * (x - nearest)) * (1 - 2 * (nearest % 2))
    found = xp.where(x < 0, math.pi / (size * rest) / sine / root, rest * root)
    is_whole = (x == nearest) & (x >= 1) & (x <= len(_FACTORIALS))
    exact = xp.take(_FACTORIALS, xp.astype(xp.where(is_whole, x, 1), np.int64) - 1)
    found = found + stop_gradient(xp.where(is_whole, exact - found, 0))
    return xp.where(x == 0, 1 / x, xp.where(_is_pole(x), math.nan, found))


@in_double
def betaln(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the size of `beta`."""
    small, large = xp.where(a < b, a, b), xp.where(a < b, b, a)
    is_far = (large >= FAR) & (a + b >= FAR)
    far, step = xp.where(is_far, large, FAR), xp.where(is_far, small, 1)
    # gammaln(large) - gammaln(a + b), which would cancel.
    drop = step * (1 - xp.log(far + step)) - (far - 0.5) * xp.log1p(step / far)
    drop = drop + (stirling_rest(far) - stirling_rest(far + step))
    found = gammaln(small) + xp.where(is_far, drop, gammaln(large) - gammaln(a + b))
    # Where a pole above meets one below, the limit is beta(1 - a - b, large).
    limit = gammaln(1 - a - b) + gammaln(large) - gammaln(1 - small)
    found = xp.where(
        _is_pole(small) & ~xp.isnan(large), xp.where(_is_pole(a + b) & (large > 0), limit, math.inf), found
    )
    return xp.where((large == math.inf) & (small > 0), -math.inf, found)


@in_double
def beta(a: Tensor, b: Tensor) -> Tensor:
    """`gamma(a) * gamma(b) / gamma(a + b)`."""
    logarithm = betaln(a, b)
    at_pole = xp.where(logarithm == math.inf, 1, 1 - 2 * (xp.maximum(a, b) % 2))
    sign = xp.where(_is_pole(a) | _is_pole(b), at_pole, _sign(a) * _sign(b) * _sign(a + b))
    return stop_gradient(sign) * xp.exp(logarithm)  # type: ignore[no-any-return]


def _hurwitz(s: int, x: Tensor) -> Tensor:
    """The sum of `(x + k) ** -s` over all k from 0, for positive `x`, by Euler and Maclaurin."""
    steps = FAR + s
    inverse = 1 / (x + steps)
    total: Any = 0.0
    for n, number in reversed(BERNOULLI.items()):
        total = (total + number * math.comb(s + n - 2, n - 1) / n) * inverse * inverse
    tail = (total + inverse / 2 + 1 / (s - 1)) * inverse ** (s - 1)
    return xp.add(xp.sum((1 / (x[..., None] + np.arange(steps))) ** s, axis=-1), tail)


def polygamma(n: Any, x: Any) -> Tensor:
    """The `n`-th derivative of `digamma`, for one whole `n`."""
    if not isinstance(n, int | np.integer) or not 0 <= n <= 100:
        raise NoRuleError(
            f"{user_line()}: lazytensor's polygamma needs a Python int from 0 to 100 as its order"
        )
    real_float("polygamma", [tensor(x)])
    x, s = xp.astype(tensor(x), np.float64), int(n) + 1
    if n == 0:
        return digamma(x)
    part = x - xp.floor(x)
    direct = _hurwitz(s, xp.where(x < 0, 1 - x, x))
    reflected = _hurwitz(s, part) + (-1) ** s * (_hurwitz(s, 1 - part) - direct)
    zeta = xp.where(_is_pole(x), math.inf, xp.where(x < 0, reflected, direct))
    return xp.multiply(zeta, (-1) ** s * float(math.factorial(n)))
