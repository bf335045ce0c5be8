"""Integrals of sampled values."""

from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.scipy.arguments import decline, known, rank, sized
from lazytensor.scipy.stencils import along, extended, part
from lazytensor.tensor.arguments import one_axis
from lazytensor.tensor.tensor import Tensor


def _widths(x: Any, y: Tensor, axis: int) -> Tensor:
    points = sized(x)
    points = along(points, axis, y.ndim) if points.ndim == 1 else points
    if points.ndim != y.ndim or points.shape[axis] != y.shape[axis]:
        decline("points that do not match the values")
    return xp.diff(points, axis=axis)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    return xp.trapezoid(y, x, dx, axis)


def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Tensor:
    y = sized(y)
    axis = one_axis(axis, y.ndim)
    if initial is not None and (np.ndim(initial) or known(initial) != 0):
        decline("an initial value that is not 0")
    widths = dx if x is None else _widths(x, y, axis)
    sums = xp.cumsum(widths * (part(y, axis, 1, None) + part(y, axis, None, -1)) / 2.0, axis)
    return sums if initial is None else extended(sums, axis, 1, 0, "constant")


def _ratio(a: Any, b: Any) -> Tensor:
    """Points that coincide add nothing."""
    return xp.where(b == 0, 0.0, a / xp.where(b == 0, 1.0, b))


def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """Parabolas over pairs of intervals. An interval that is left over takes the last three points'."""
    y = sized(y)
    axis = one_axis(axis, y.ndim)
    size = int(y.shape[axis])
    if x is None and rank(dx):
        decline("an array of spacings")
    if size < 3:
        return xp.trapezoid(y, x, dx, axis)
    end = size - 2 + size % 2 - 1
    left, middle, right = (part(y, axis, start, end + start, 2) for start in range(3))
    if x is None:
        total = xp.sum(left + 4.0 * middle + right, axis, keepdims=True) * (dx / 3.0)
        near = far = xp.astype(dx, float)
    else:
        widths = xp.astype(_widths(x, y, axis), float)
        a, b = (part(widths, axis, start, end + start, 2) for start in range(2))
        span, skew = a + b, _ratio(a, b)
        heights = left * (2 - _ratio(1.0, skew)) + middle * (span * _ratio(span, a * b)) + right * (2 - skew)
        total = xp.sum(span / 6 * heights, axis, keepdims=True)
        far, near = part(widths, axis, -2, -1), part(widths, axis, -1, None)
    if size % 2 == 0:
        left, middle, right = (part(y, axis, start, start + 1) for start in range(size - 3, size))
        total = total + (
            _ratio(2 * near**2 + 3 * far * near, 6 * (near + far)) * right
            + _ratio(near**2 + 3 * far * near, 6 * far) * middle
            - _ratio(near**3, 6 * far * (near + far)) * left
        )
    return xp.sum(total, axis)
