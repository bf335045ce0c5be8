"""The Bessel functions of orders 0 and 1."""

import math
from collections.abc import Callable

from lazytensor import numpy as xp
from lazytensor.special.elementwise import in_double
from lazytensor.special.pieces import series, size_and_sign, split
from lazytensor.tensor.tensor import Tensor

__all__ = ["i0", "i0e", "i1", "i1e", "j0", "j1", "k0", "k0e", "k1", "k1e", "y0", "y1"]


def _wave(order: int, x: Tensor, second_kind: bool) -> Tensor:
    """Hankel's form. The phase is shifted by sums of sines, since `x - pi / 4` would round."""
    cos, sin = xp.cos(x) + xp.sin(x), xp.sin(x) - xp.cos(x)
    for _ in range(order + second_kind):
        cos, sin = sin, -cos
    inverse = 1 / x
    p, q = (series(f"{name}{order}", inverse * inverse) for name in "pq")
    return (p * cos - q * inverse * sin) * xp.sqrt(inverse / math.pi)


def _near_j(order: int, x: Tensor) -> Tensor:
    return series(f"near_j{order}", x * x) * x**order


def _j(order: int, x: Tensor) -> Tensor:
    size, sign = size_and_sign(x)
    return split(size, 5, lambda x: _near_j(order, x), lambda x: _wave(order, x, False)) * sign**order


def _y(order: int, x: Tensor) -> Tensor:
    def near(x: Tensor) -> Tensor:
        singular = xp.log(x) * _near_j(order, x) - (1 / x if order else 0)
        return series(f"near_y{order}", x * x) * x**order + 2 / math.pi * singular

    return xp.where(x == 0, -math.inf, split(x, 5, near, lambda x: _wave(order, x, True)))


def _scaled_i(order: int, x: Tensor) -> Tensor:
    def near(x: Tensor) -> Tensor:
        return series(f"near_i{order}", x) * x**order

    size, sign = size_and_sign(x)
    return split(size, 8, near, lambda x: series(f"far_i{order}", 1 / x) / xp.sqrt(x)) * sign**order


def _i(order: int, x: Tensor) -> Tensor:
    return _scaled_i(order, x) * xp.exp(size_and_sign(x)[0])


def _k(order: int, x: Tensor, scaled: bool = False) -> Tensor:
    def near(x: Tensor) -> Tensor:
        singular = xp.log(x / 2) * series(f"near_i{order}", x) * xp.exp(x)
        smooth = series(f"near_k{order}", x * x)
        found = smooth / x + singular * x if order else smooth - singular
        return found * xp.exp(x) if scaled else found

    def far(x: Tensor) -> Tensor:
        found = series(f"far_k{order}", 1 / x) / xp.sqrt(x)
        return found if scaled else found * xp.exp(-x)

    return xp.where(x == 0, math.inf, split(x, 2, near, far))


def _orders(name: str, doc: str, function: Callable[[int, Tensor], Tensor]) -> list[Callable[..., Tensor]]:
    def of_order(order: int) -> Callable[..., Tensor]:
        def formula(x: Tensor) -> Tensor:
            return function(order, x)

        formula.__name__, formula.__doc__ = name.format(order), doc.format(order)
        return in_double(formula)

    return [of_order(0), of_order(1)]


j0, j1 = _orders("j{}", "The Bessel function of the first kind and order {}.", _j)
y0, y1 = _orders("y{}", "The Bessel function of the second kind and order {}.", _y)
i0, i1 = _orders("i{}", "The modified Bessel function of the first kind and order {}.", _i)
k0, k1 = _orders("k{}", "The modified Bessel function of the second kind and order {}.", _k)
i0e, i1e = _orders("i{}e", "`exp(-abs(x)) * i{}(x)`, without overflow.", _scaled_i)
k0e, k1e = _orders("k{}e", "`exp(x) * k{}(x)`, without underflow.", lambda order, x: _k(order, x, True))
