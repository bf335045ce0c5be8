"""Piecewise polynomials, and the cubic ones through given points."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.graph import build
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, only, sized, whole
from lazytensor.scipy.linalg import solve_banded
from lazytensor.scipy.stand_ins import StandIn, adopts, named, static
from lazytensor.scipy.stencils import along
from lazytensor.tensor.arguments import tensor
from lazytensor.tensor.tensor import Tensor, node_of, size_value


def doubles(values: Any) -> Tensor:
    x = tensor(values)
    return xp.astype(x, np.promote_types(x.dtype, np.float64))


def interval_of(knots: Tensor, at: Tensor, side: str = "right") -> Tensor:
    """The interval that holds each point, or the nearest one."""
    return xp.clip(xp.searchsorted(knots, at, side) - 1, 0, size_value(knots.shape[0]) - 2)


def spread(at: Tensor, rank: int) -> Tensor:
    """With `rank` more axes of size 1, for the values at each point."""
    return at[(..., *[None] * rank)]


def placed(values: Tensor, rank: int, axis: int) -> Tensor:
    """With the first `rank` axes, which are those of the points, moved to `axis`. It is never a scalar."""
    return Tensor(node_of(xp.moveaxis(values, range(rank), range(axis, axis + rank))))


@dataclasses.dataclass
class Piecewise(StandIn):
    """`c[k, i]` multiplies the power `len(c) - 1 - k` of the distance from `x[i]`."""

    c: Any
    x: Any
    extrapolate: Any = static(default=True)
    axis: int = static(default=0)

    def original_class(self) -> Any:
        return named("scipy.interpolate.PPoly")

    def original(self) -> Any:
        return self.original_class().construct_fast(
            np.ascontiguousarray(self.c), np.ascontiguousarray(self.x), self.extrapolate, self.axis
        )

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Tensor:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        only("extrapolate", extrapolate, True, False, "periodic")
        if whole(nu) < 0:
            decline("a negative order")
        at, knots, c = xp.astype(tensor(x), float), tensor(self.x), tensor(self.derivative(nu).c)
        if extrapolate == "periodic":
            at = knots[0] + (at - knots[0]) % (knots[-1] - knots[0])
        index = interval_of(knots, at)
        offset, total = spread(at - knots[index], c.ndim - 2), c[0][index]
        for row in c[1:]:
            total = total * offset + row[index]
        is_defined = at == at if extrapolate else (at >= knots[0]) & (at <= knots[-1])
        return placed(xp.where(spread(is_defined, c.ndim - 2), total, np.nan), at.ndim, self.axis)

    def derivative(self, nu: int = 1) -> Piecewise:
        if (nu := whole(nu)) < 0:
            return self.antiderivative(-nu)
        c = tensor(self.c)
        factors = np.array([math.perm(power, nu) for power in range(len(c) - 1, nu - 1, -1)], float)
        c = c[: len(factors)] * along(factors, 0, c.ndim) if len(factors) else xp.zeros_like(c[:1])
        return dataclasses.replace(self, c=c)

    def antiderivative(self, nu: int = 1) -> Piecewise:
        if (nu := whole(nu)) <= 0:
            return self.derivative(-nu)
        c = tensor(self.c)
        c, widths = c / along(np.arange(len(c), 0, -1.0), 0, c.ndim), spread(xp.diff(self.x), c.ndim - 2)
        areas = xp.zeros_like(c[0])
        for row in c:
            areas = (areas + row) * widths
        starts = Tensor(build.pad(node_of(xp.cumsum(areas[:-1], 0)), 0, 1, 0))
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return Piecewise(xp.concat([c, starts[None]]), self.x, extrapolate, self.axis).antiderivative(nu - 1)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Tensor:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        only("extrapolate", extrapolate, True, False)
        primitive = self.antiderivative()
        return Tensor(node_of(primitive(b, 0, extrapolate) - primitive(a, 0, extrapolate)))


@adopts("scipy.interpolate.PPoly")
def _adopted(theirs: Any) -> Piecewise | None:
    return (
        Piecewise(theirs.c, theirs.x, theirs.extrapolate, theirs.axis) if theirs.x[0] < theirs.x[-1] else None
    )


def _samples(x: Any, y: Any, axis: int) -> tuple[Tensor, Tensor, int]:
    """Checked knots and values, with the knots' axis first."""
    knots, values = doubles(sized(x)), doubles(sized(y))
    axis %= values.ndim
    if knots.shape != (values.shape[axis],) or len(knots) < 2 or knots.dtype.kind == "c":
        decline("knots that do not match the values")
    knots = required(knots, xp.all(xp.isfinite(knots)), ValueError, "`x` must contain only finite values.")
    knots = required(
        knots, xp.all(xp.diff(knots) > 0), ValueError, "`x` must be strictly increasing sequence."
    )
    values = required(values, xp.all(xp.isfinite(values)), ValueError, "`y` must contain only finite values.")
    return knots, xp.moveaxis(values, axis, 0), axis


def _chords(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    widths = spread(xp.diff(x), y.ndim - 1)
    return widths, xp.diff(y, axis=0) / widths


def _hermite(x: Tensor, y: Tensor, slopes: Tensor, extrapolate: Any, axis: int) -> Piecewise:
    only("extrapolate", extrapolate, None, True, False, "periodic")
    widths, chords = _chords(x, y)
    bend = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
    c = xp.stack([bend / widths, (chords - slopes[:-1]) / widths - bend, slopes[:-1], y[:-1]])
    return Piecewise(c, x, extrapolate is None or extrapolate, axis)


def CubicHermiteSpline(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Piecewise:
    if sized(dydx).shape != sized(y).shape:
        decline("slopes that do not match the values")
    x, y, axis = _samples(x, y, axis)
    slopes = xp.moveaxis(doubles(dydx), axis, 0)
    slopes = required(
        slopes, xp.all(xp.isfinite(slopes)), ValueError, "`dydx` must contain only finite values."
    )
    return _hermite(x, y, slopes, extrapolate, axis)


def PchipInterpolator(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Piecewise:
    """Fritsch and Butland's slopes, which keep monotone data monotone."""

    def end(h: Tensor, m: Tensor) -> Tensor:
        slope = ((2 * h[0] + h[1]) * m[0] - h[0] * m[1]) / (h[0] + h[1])
        overshoots = (xp.sign(m[0]) != xp.sign(m[1])) & (abs(slope) > 3 * abs(m[0]))
        return xp.where(xp.sign(slope) != xp.sign(m[0]), 0.0, xp.where(overshoots, 3 * m[0], slope))[None]

    x, y, axis = _samples(x, y, axis)
    if y.dtype.kind == "c":
        decline("complex values")
    h, m = _chords(x, y)
    if len(x) == 2:
        return _hermite(x, y, xp.concat([m, m]), extrapolate, axis)
    is_monotone = xp.sign(m[:-1]) * xp.sign(m[1:]) > 0
    before, after = xp.where(is_monotone, m[:-1], 1.0), xp.where(is_monotone, m[1:], 1.0)
    u, v = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    inner = xp.where(is_monotone, (u + v) / (u / before + v / after), 0.0)
    return _hermite(x, y, xp.concat([end(h, m), inner, end(h[::-1], m[::-1])]), extrapolate, axis)


def _end_equation(condition: Any, h: Tensor, m: Tensor, inward: int, is_alone: bool) -> tuple[Any, Any, Any]:
    """`(a, b, c)` of `a * end slope + b * next slope = c`. Widths and chords are counted from that end."""
    if isinstance(condition, str):
        only("bc_type", condition, "not-a-knot", "natural", "clamped")
        if condition == "not-a-knot":
            if len(h) == 1:
                return 1.0, 0.0, m[0]
            if len(h) == 2 and not is_alone:  # the two conditions are one, and a parabola is chosen
                return 1.0, 1.0, 2 * m[0]
            span = h[0] + h[1]
            return h[1], span, ((h[0] + 2 * span) * h[1] * m[0] + h[0] ** 2 * m[1]) / span
        condition = 1 if condition == "clamped" else 2, np.zeros(m.shape[1:])
    if (
        not isinstance(condition, tuple | list)
        or len(condition) != 2
        or np.shape(condition[1]) != m.shape[1:]
    ):
        decline("this boundary condition")
    order, value = whole(condition[0]), tensor(condition[1])
    only("the order of a boundary condition", order, 1, 2)
    return (1.0, 0.0, value) if order == 1 else (2.0, 1.0, 3 * m[0] - inward * 0.5 * h[0] * value)


def _solved(below: Tensor, diagonal: Tensor, above: Tensor, b: Tensor) -> Tensor:
    """The solution of a real tridiagonal system along the first axis."""
    if b.dtype.kind == "c":
        return _solved(below, diagonal, above, b.real) + 1j * _solved(below, diagonal, above, b.imag)
    band = xp.stack([xp.pad(above, (1, 0)), diagonal, xp.pad(below, (0, 1))])
    return solve_banded((1, 1), band, b.reshape(len(b), -1), check_finite=False).reshape(b.shape)


def _periodic_slopes(h: Tensor, m: Tensor) -> Tensor:
    """The inner slopes are linear in the end slope, which the equation across the ends then fixes."""
    if len(h) == 1:
        return xp.concat([m, m])
    g, places = spread(h, m.ndim - 1), np.arange(len(h) - 1)
    band = h[2:], 2 * (h[:-1] + h[1:]), h[:-2]
    free = _solved(*band, 3 * (g[1:] * m[:-1] + g[:-1] * m[1:]))
    tied = spread(_solved(*band, -h[1] * (places == 0) - h[-2] * (places == places[-1])), m.ndim - 1)
    end = 3 * (h[0] * m[-1] + h[-1] * m[0]) - h[0] * free[-1] - h[-1] * free[0]
    end = end / (2 * (h[0] + h[-1]) + h[0] * tied[-1] + h[-1] * tied[0])
    return xp.concat([end[None], free + tied * end, end[None]])


def CubicSpline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Piecewise:
    x, y, axis = _samples(x, y, axis)
    (g, m), h = _chords(x, y), xp.diff(x)
    if isinstance(bc_type, str) and bc_type == "periodic":
        message = "the first and last values of a periodic spline must be the same"
        slopes = required(
            _periodic_slopes(h, m), xp.all(xp.isclose(y[0], y[-1], 1e-15, 1e-15)), ValueError, message
        )
        return _hermite(x, y, slopes, "periodic" if extrapolate is None else extrapolate, axis)
    conditions = (bc_type, bc_type) if isinstance(bc_type, str) else tuple(bc_type)
    if len(conditions) != 2:
        decline("this bc_type")
    is_alone = not all(isinstance(each, str) and each == "not-a-knot" for each in conditions)
    first = [tensor(each)[None] for each in _end_equation(conditions[0], h, m, 1, is_alone)]
    last = [tensor(each)[None] for each in _end_equation(conditions[1], h[::-1], m[::-1], -1, is_alone)]
    slopes = _solved(
        xp.concat([h[1:], last[1]]),
        xp.concat([first[0], 2 * (h[:-1] + h[1:]), last[0]]),
        xp.concat([first[1], h[:-1]]),
        xp.concat([first[2], 3 * (g[1:] * m[:-1] + g[:-1] * m[1:]), last[2]]),
    )
    return _hermite(x, y, slopes, extrapolate, axis)
