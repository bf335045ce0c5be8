"""Functions that are made of pieces, each a Chebyshev series times what is not smooth."""

from collections.abc import Callable
from typing import Any

from lazytensor import numpy as xp
from lazytensor.special.series import SERIES
from lazytensor.tensor.tensor import Tensor


def series(name: str, x: Tensor) -> Tensor:
    """Clenshaw's recurrence."""
    low, high, terms = SERIES[name]
    twice = (x - (low + high) / 2) * (4 / (high - low))
    last: Any = terms[-1]
    before: Any = 0.0
    for term in terms[-2:0:-1]:
        last, before = twice * last + (term - before), last
    found: Tensor = 0.5 * twice * last + (terms[0] - before)
    return found


def split(x: Tensor, at: float, near: Callable[[Tensor], Tensor], far: Callable[[Tensor], Tensor]) -> Tensor:
    """Each piece sees only its own side, so that the other cannot overflow."""
    is_near = x <= at
    return xp.where(is_near, near(xp.where(is_near, x, at)), far(xp.where(is_near, at, x)))


def size_and_sign(x: Tensor) -> tuple[Tensor, Tensor]:
    """Unlike that of `abs`, the slope of this size is not lost at zero."""
    sign = xp.copysign(1, x)
    return x * sign, sign
