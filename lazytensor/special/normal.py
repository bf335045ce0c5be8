"""The scaled error function, and the inverses of the error function and of the normal distribution."""

import math

from lazytensor import numpy as xp
from lazytensor.special.elementwise import in_double, single_first
from lazytensor.special.pieces import series, size_and_sign
from lazytensor.tensor.tensor import Tensor

__all__ = ["erfcinv", "erfcx", "erfinv", "ndtri"]


@in_double
def erfcx(x: Tensor) -> Tensor:
    """`exp(x * x) * erfc(x)`, without overflow."""
    size, sign = size_and_sign(x)
    right = 0.5 * series("erfcx", 4 / (size + 4)) / (0.5 + size)
    return xp.where(sign < 0, 2 * xp.exp(x * x) - right, right)


def _quantile(from_half: Tensor, tail: Tensor) -> Tensor:
    """The normal quantile, from the probability's distances to 1/2 and to the nearer end."""
    is_central = abs(from_half) <= 0.4
    q, root = xp.where(is_central, from_half, 0), xp.sqrt(-xp.log(xp.where(is_central, 0.1, tail)))
    far = xp.where(tail == 0, math.inf, root * series("far_ndtri", xp.log(root)))
    return xp.where(is_central, q * series("near_ndtri", q * q), xp.where(from_half < 0, -far, far))


@single_first
def ndtri(p: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    return _quantile(p - 0.5, xp.minimum(p, 1 - p))


@single_first
def erfinv(y: Tensor) -> Tensor:
    """The inverse of `erf`."""
    return _quantile(y / 2, (1 - abs(y)) / 2) * math.sqrt(0.5)


@single_first
def erfcinv(y: Tensor) -> Tensor:
    """The inverse of `erfc`."""
    return _quantile((1 - y) / 2, xp.minimum(y, 2 - y) / 2) * math.sqrt(0.5)
