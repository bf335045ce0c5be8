"""Polynomials, as vectors of coefficients with the highest power first."""

from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.frontend.namespace import creation, ufuncs
from lazytensor.frontend.namespace.arguments import (
    tensor,
)
from lazytensor.frontend.namespace.joining import concat
from lazytensor.frontend.namespace.matrices import vander
from lazytensor.frontend.namespace.padding import pad
from lazytensor.frontend.namespace.searching import trim_zeros
from lazytensor.frontend.namespace.stacking import atleast_1d
from lazytensor.frontend.namespace.views import ravel
from lazytensor.frontend.tensors.tensor import Tensor

__all__ = ["polyadd", "polyder", "polyfit", "polyint", "polysub", "polyval", "roots"]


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


def _linalg(x: Tensor) -> Any:
    """The linear algebra extension, which is built on this namespace."""
    return x.__array_namespace__().linalg


def roots(p: Any) -> Tensor:
    """The zeros of a polynomial. Under a trace they are complex, and `p[0]` must not be zero."""
    found: Tensor = atleast_1d(p)
    if found.ndim != 1:
        raise ValueError(f"{user_line()}: roots needs a vector of coefficients, not shape {found.shape}")
    at_zero = 0
    if found._is_known():
        whole, found = trim_zeros(found, "f"), trim_zeros(found)
        at_zero = len(whole) - len(found)
    if len(found) < 2:
        return creation.zeros(at_zero)
    top = -(found[None, 1:] / found[0])
    companion = concat([top, creation.eye(len(found) - 2, len(found) - 1, dtype=top.dtype)])
    return pad(_linalg(found).eigvals(companion), (0, at_zero))


def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: bool | str = False
) -> Any:
    """The polynomial of degree `deg` nearest to the points in least squares, for each column of `y`.

    `w` weights the residuals. `full` adds `lstsq`'s other results and `rcond`, and `cov` the covariance.
    """
    at, heights, terms = tensor(x) + 0.0, tensor(y) + 0.0, int(deg) + 1
    weights = creation.ones_like(at) if w is None else tensor(w) + 0.0
    if terms < 1:
        raise ValueError(f"{user_line()}: a degree must not be negative, but is {deg}")
    if not at.size or heights.ndim not in (1, 2) or not at.shape == weights.shape == heights.shape[:1]:
        raise TypeError(
            f"{user_line()}: polyfit needs vectors x and w, not empty, with an element for each row of y, "
            f"but the shapes of x, y and w are {at.shape}, {heights.shape} and {weights.shape}"
        )
    linalg = _linalg(at)
    rcond = len(at) * np.finfo(at.dtype).eps if rcond is None else rcond
    powers = vander(at, terms) * weights[:, None]
    # Columns of one length keep the problem well conditioned.
    lengths = linalg.norm(powers, axis=0)
    powers = powers / lengths
    scaled, residuals, rank, singular = linalg.lstsq(powers, (heights.T * weights).T, rcond)
    found = (scaled.T / lengths).T
    if full:
        return found, residuals, rank, singular, rcond
    if not cov:
        return found
    if cov != "unscaled" and len(at) <= terms:
        raise ValueError(f"{user_line()}: scaling the covariance needs more than {terms} points")
    spread = linalg.inv(powers.T @ powers) / (lengths[:, None] * lengths)
    noise = 1 if cov == "unscaled" else residuals / (len(at) - terms)
    return found, (spread if heights.ndim == 1 else spread[:, :, None]) * noise
