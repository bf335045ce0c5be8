"""Polynomials, as vectors of coefficients with the highest power first."""

from typing import Any

from lazytensor.errors import user_line
from lazytensor.numpy import creation, ufuncs
from lazytensor.numpy.checks import required
from lazytensor.numpy.joining import concat
from lazytensor.numpy.padding import pad
from lazytensor.numpy.searching import trim_zeros
from lazytensor.numpy.stacking import atleast_1d
from lazytensor.numpy.views import ravel
from lazytensor.numpy.windows import convolve
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, is_known

__all__ = ["polyadd", "polyder", "polyint", "polymul", "polysub", "polyval"]


def _coefficients(p: Any) -> Tensor:
    found = tensor(p)
    if not found.ndim:
        raise TypeError(f"{user_line()}: a polynomial needs a sequence of coefficients, not a scalar")
    return found


def _order(m: int) -> int:
    if m < 0:
        raise ValueError(f"{user_line()}: the order m must not be negative, but is {m}")
    return int(m)


def polyval(p: Any, x: Any) -> Tensor:
    """The polynomial with the coefficients `p`, highest power first, at each `x`."""
    at = tensor(x)
    value = creation.zeros_like(at)
    for coefficient in _coefficients(p):
        value = value * at + coefficient
    return value


def polyder(p: Any, m: int = 1) -> Tensor:
    """The coefficients of a polynomial's `m`-th derivative."""
    found = _coefficients(p)
    for _ in range(_order(m)):
        found = found[:-1] * creation.arange(len(found) - 1, 0, -1)
    return found


def polyint(p: Any, m: int = 1, k: Any = None) -> Tensor:
    """The coefficients of a polynomial's `m`-th integral, with the constants of integration `k`."""
    found, count = _coefficients(p), _order(m)
    constants = ravel(0.0 if k is None else k)
    if len(constants) != 1 and len(constants) < count:
        raise ValueError(f"{user_line()}: k must be a scalar or have m={m} elements, not {len(constants)}")
    for step in range(count):
        found = concat([found / creation.arange(len(found), 0, -1), constants[step % len(constants)]], None)
    return found


def _of_one_degree(a: Any, b: Any) -> list[Tensor]:
    both = atleast_1d(a, b)
    return [pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


def polyadd(a1: Any, a2: Any) -> Tensor:
    """The sum of two polynomials."""
    return ufuncs.add(*_of_one_degree(a1, a2))


def polysub(a1: Any, a2: Any) -> Tensor:
    """The difference of two polynomials."""
    return ufuncs.subtract(*_of_one_degree(a1, a2))


def polymul(a1: Any, a2: Any) -> Tensor:
    """The product of two polynomials, without leading zeros. Under a trace there must be none."""
    first, second = map(_without_leading_zeros, atleast_1d(a1, a2))
    return convolve(first, second)


def _without_leading_zeros(p: Tensor) -> Tensor:
    if is_known(p):
        return trimmed if len(trimmed := trim_zeros(p, "f")) else creation.zeros(1, p.dtype)
    message = "a traced polynomial must not start with 0, which polymul would drop: np.convolve keeps it"
    return required(p, p[0] != 0, ValueError, message) if len(p) > 1 else p
