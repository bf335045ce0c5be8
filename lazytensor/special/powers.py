"""The Box-Cox transforms and their kin. Near a power of 0 they are series, which keep the slope by it."""

import math

from lazytensor import numpy as xp
from lazytensor.special.elementwise import in_double, single_first
from lazytensor.tensor.tensor import Tensor

__all__ = ["boxcox", "boxcox1p", "expm1", "exprel", "inv_boxcox", "inv_boxcox1p", "log1p"]

_NEAR = 0.03  # within this, the series hold to the last bit
_EXPM1 = [1 / math.factorial(n) for n in range(10, 0, -1)]  # Taylor's terms of expm1(t) / t
_LOG1P = [(-1) ** (n + 1) / n for n in range(13, 0, -1)]  # and of log1p(t) / t


def _product(x: Tensor, power: Tensor) -> Tensor:
    return xp.where((power == 0) & xp.isinf(x), 0, power * x)


def _raised(log: Tensor, power: Tensor) -> Tensor:
    t = _product(log, power)
    return xp.where(abs(t) < _NEAR, log * xp.polyval(_EXPM1, t), xp.expm1(t) / power)


def _lowered(y: Tensor, power: Tensor) -> Tensor:
    t = _product(y, power)
    return xp.where(abs(t) < _NEAR, y * xp.polyval(_LOG1P, t), xp.log1p(t) / power)


@in_double
def expm1(x: Tensor) -> Tensor:
    """`exp(x) - 1`, also where that is tiny."""
    return xp.expm1(x)


@in_double
def log1p(x: Tensor) -> Tensor:
    """`log(1 + x)`, also where that is tiny."""
    return xp.log1p(x)


@in_double
def exprel(x: Tensor) -> Tensor:
    """`expm1(x) / x`, which is 1 at 0."""
    return xp.where(x == math.inf, x, _raised(xp.ones_like(x), x))


@single_first
def boxcox(x: Tensor, lmbda: Tensor) -> Tensor:
    """`(x**lmbda - 1) / lmbda`, which is `log(x)` where `lmbda` is 0."""
    return _raised(xp.log(x), lmbda)


@single_first
def boxcox1p(x: Tensor, lmbda: Tensor) -> Tensor:
    """`boxcox(1 + x, lmbda)`, also for a tiny `x`."""
    return _raised(xp.log1p(x), lmbda)


@single_first
def inv_boxcox(y: Tensor, lmbda: Tensor) -> Tensor:
    """The inverse of `boxcox`."""
    return xp.exp(_lowered(y, lmbda))


@single_first
def inv_boxcox1p(y: Tensor, lmbda: Tensor) -> Tensor:
    """The inverse of `boxcox1p`."""
    return xp.expm1(_lowered(y, lmbda))
