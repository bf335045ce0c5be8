"""Robust losses, and the divergences of one distribution from another."""

import math

from lazytensor import numpy as xp
from lazytensor.special.elementwise import single_first, xlogy
from lazytensor.tensor.tensor import Tensor

__all__ = ["huber", "kl_div", "pseudo_huber", "rel_entr"]


@single_first
def huber(delta: Tensor, r: Tensor) -> Tensor:
    """`r * r / 2` up to a size of `delta`, and straight beyond."""
    return xp.where(delta < 0, math.inf, xp.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2)))


@single_first
def pseudo_huber(delta: Tensor, r: Tensor) -> Tensor:
    """`delta**2 * (sqrt(1 + (r / delta)**2) - 1)`, also where that would cancel."""
    found = delta * delta * xp.expm1(xp.log1p((r / delta) ** 2) / 2)
    return xp.where(delta < 0, math.inf, xp.where((delta == 0) | ((r == 0) & xp.isnan(found)), 0, found))


@single_first
def rel_entr(x: Tensor, y: Tensor) -> Tensor:
    """`x * log(x / y)`, which is 0 where `x` is, and infinite for a negative operand."""
    ratio = x / y
    far = xp.where((ratio > 1e-300) & (ratio < math.inf), xp.log(ratio), xp.log(x) - xp.log(y))
    found = x * xp.where((ratio > 0.5) & (ratio < 2), xp.log1p((x - y) / y), far)
    return _in_domain(x, y, found, 0)


@single_first
def kl_div(x: Tensor, y: Tensor) -> Tensor:
    """`rel_entr(x, y) - x + y`."""
    return _in_domain(x, y, xlogy(x, x / y) - x + y, y)


def _in_domain(x: Tensor, y: Tensor, found: Tensor, at_zero: Tensor | int) -> Tensor:
    found = xp.where((x > 0) & (y > 0), found, xp.where((x == 0) & (y >= 0), at_zero, math.inf))
    return xp.where(xp.isnan(x) | xp.isnan(y), math.nan, found)
