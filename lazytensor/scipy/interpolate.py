"""`scipy.interpolate`: values between samples, along one axis or on a grid."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.capture.sharing import link_view
from lazytensor.graph.shapes import may_agree
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, only, sized
from lazytensor.scipy.splines import (
    CubicHermiteSpline,
    CubicSpline,
    PchipInterpolator,
    doubles,
    interval_of,
    placed,
    spread,
)
from lazytensor.scipy.stand_ins import StandIn, adopts, named, static
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.scopes import current
from lazytensor.tensor.tensor import Tensor, size_value

__all__ = [
    "CubicHermiteSpline", "CubicSpline", "PchipInterpolator", "RegularGridInterpolator", "interp1d",
    "interpn",
]  # fmt: skip

_STEPS = "nearest", "nearest-up", "previous", "next"


def _inexact(values: Any) -> Tensor:
    x = sized(values)
    return x if x.dtype.kind in "fc" else doubles(x)


@dataclasses.dataclass
class Curve(StandIn):
    """What `interp1d` makes. `fills` are the values below and above the knots, or None to extrapolate."""

    x: Any
    y: Any
    fills: Any
    kind: str = static()
    axis: int = static()
    bounds_error: bool = static()

    def original_class(self) -> Any:
        return named("scipy.interpolate.interp1d")

    def original(self) -> Any:
        fills = "extrapolate" if self.fills is None else self.fills
        make = self.original_class()
        return make(self.x, self.y, self.kind, self.axis, True, self.bounds_error, fills, True)

    def __call__(self, x: Any) -> Tensor:
        at, knots, values = tensor(x), tensor(self.x), xp.moveaxis(tensor(self.y), self.axis, 0)
        at, rank = at if at.dtype.kind == "f" else xp.astype(at, float), values.ndim - 1
        found = self._between(at, knots, values)
        outside = spread(at < knots[0], rank), spread(at > knots[-1], rank)
        if self.bounds_error:
            for is_out, side in zip(outside, ("below", "above"), strict=True):
                found = required(
                    found, ~is_out, ValueError, f"A value in x_new is {side} the interpolation range"
                )
        elif self.fills is not None:
            for is_out, fill in zip(outside, self.fills, strict=True):
                found = xp.where(is_out, xp.astype(fill, found.dtype), found)
        elif self.kind in ("previous", "next"):
            found = xp.where(outside[self.kind == "next"], np.nan, found)
        return placed(found, at.ndim, self.axis)

    def _between(self, at: Tensor, knots: Tensor, values: Tensor) -> Tensor:
        if self.kind == "cubic":
            is_finite = xp.all(xp.isfinite(values), 0)
            return xp.where(is_finite, CubicSpline(knots, xp.where(is_finite, values, 0))(at), np.nan)
        if self.kind in _STEPS:
            edges = {"previous": knots[1:], "next": knots[:-1]}.get(self.kind, knots[1:] / 2 + knots[:-1] / 2)
            return values[xp.searchsorted(edges, at, "left" if self.kind in ("nearest", "next") else "right")]
        is_plain = values.ndim == 1 and values.dtype == np.float64 and knots.dtype in (np.float64, np.int64)
        if (
            is_plain and self.fills is not None
        ):  # as SciPy does, which matters beside a NaN or a repeated knot
            return xp.interp(at, knots, values)
        low, rank = interval_of(knots, at, "left"), values.ndim - 1
        slope = (values[low + 1] - values[low]) / spread(knots[low + 1] - knots[low], rank)
        return slope * spread(at - knots[low], rank) + values[low]


def interp1d(
    x: Any, y: Any, kind: Any = "linear", axis: int = -1, copy: bool = True, bounds_error: bool | None = None,
    fill_value: Any = np.nan, assume_sorted: bool = False,
) -> Curve:  # fmt: skip
    only("kind", kind, "linear", "cubic", 3, *_STEPS)
    knots, values, kind = tensor(x), tensor(y), "cubic" if kind == 3 else kind
    if not values.ndim or 0 in values.shape or knots.ndim != 1:
        decline("these knots")
    values, axis = (
        values if values.dtype.kind in "fc" else xp.astype(values, float),
        one_axis(axis, values.ndim),
    )
    count = size_value(knots.shape[0])
    if not may_agree(knots.shape[0], values.shape[axis]) or (
        isinstance(count, int) and count < (4 if kind == "cubic" else 2)
    ):
        decline("these knots")
    if kind == "cubic":
        sized(knots), sized(values)
    is_enough = (count >= 2) & (count == size_value(values.shape[axis]))
    knots = required(knots, is_enough, ValueError, "x and y must have one length, of at least 2")
    if not assume_sorted:
        order = xp.argsort(knots, stable=True)
        knots, values = knots[order], xp.take(values, order, axis)
    elif copy:
        knots, values = knots.copy(), values.copy()
    if isinstance(fill_value, str):
        only("fill_value", (fill_value, bool(bounds_error)), ("extrapolate", False))
        return Curve(knots, values, None, kind, axis, False)
    pair = fill_value if isinstance(fill_value, tuple) and len(fill_value) == 2 else (fill_value, fill_value)
    fills = tuple(tensor(np.nan if each is None else each).copy() for each in pair)
    if any(each.shape not in ((), values.shape[:axis] + values.shape[axis + 1 :]) for each in fills):
        decline("a fill_value of this shape")
    return Curve(knots, values, fills, kind, axis, bounds_error is None or bool(bounds_error))


@adopts("scipy.interpolate.interp1d")
def _adopted_curve(theirs: Any) -> Curve | None:
    kind = getattr(theirs, "_kind", None)
    if kind == "spline" and getattr(getattr(theirs, "_spline", None), "k", None) == 3:
        kind = "cubic"
    fills = theirs.fill_value
    fills = fills if isinstance(fills, tuple) and len(fills) == 2 else (fills, fills)
    if kind not in ("linear", "cubic", *_STEPS) or len(theirs.x) < 2 or any(map(np.ndim, fills)):
        return None
    fills = None if np.asarray(fills[0]).dtype.kind == "U" else tuple(np.array(fills, theirs.y.dtype))
    return Curve(theirs.x, theirs.y, fills, kind, theirs.axis, bool(theirs.bounds_error))


@dataclasses.dataclass
class Grid(StandIn):
    """What `RegularGridInterpolator` makes. Each axis of `grid` ascends."""

    grid: tuple[Any, ...]
    values: Any
    fill_value: Any
    method: str = static()
    bounds_error: bool = static()

    def original_class(self) -> Any:
        return named("scipy.interpolate.RegularGridInterpolator")

    def original(self) -> Any:
        make = self.original_class()
        return make(self.grid, self.values, self.method, self.bounds_error, self.fill_value)

    def __call__(self, xi: Any, method: str | None = None) -> Tensor:
        method = method or self.method
        only("method", method, "linear", "nearest")
        axes, values = [tensor(each) for each in self.grid], tensor(self.values)
        places, rank = _coordinates(xi, len(axes)), values.ndim - len(axes)
        choices = []
        for knots, at in zip(axes, places, strict=True):
            low = interval_of(knots, at)
            share = (at - knots[low]) / (knots[low + 1] - knots[low])
            is_linear = method == "linear"
            choices.append(
                [(low, 1 - share), (low + 1, share)] if is_linear else [(low + (share > 0.5), None)]
            )
        terms = []
        for corner in itertools.product(*choices):
            weights = [spread(weight, rank) for _, weight in corner if weight is not None]
            terms.append(math.prod(weights, start=values[tuple(index for index, _ in corner)]))
        found = functools.reduce(operator.add, terms)
        for axis, (knots, at) in enumerate(zip(axes, [spread(at, rank) for at in places], strict=True)):
            if self.bounds_error:
                message = f"One of the requested xi is out of bounds in dimension {axis}"
                found = required(found, (at >= knots[0]) & (at <= knots[-1]), ValueError, message)
            elif self.fill_value is not None:
                found = xp.where(
                    (at < knots[0]) | (at > knots[-1]), xp.astype(self.fill_value, found.dtype), found
                )
        is_lost = functools.reduce(operator.or_, map(xp.isnan, places))
        return placed(found if self.bounds_error else xp.where(spread(is_lost, rank), np.nan, found), 0, 0)


def _coordinates(xi: Any, count: int) -> list[Tensor]:
    if isinstance(xi, tuple) and len(xi) != 1:
        places = list(xp.broadcast_arrays(*map(tensor, xi)))
    else:
        points = tensor(xi[0] if isinstance(xi, tuple) else xi)
        if not points.ndim:
            decline("a point with no axes")
        places = list(xp.moveaxis(points.reshape(-1, count) if points.ndim == 1 else points, -1, 0))
    if len(places) != count:
        decline("points of another dimension than the grid")
    return [xp.astype(at, float) for at in places]


def RegularGridInterpolator(
    points: Any, values: Any, method: str = "linear", bounds_error: bool = True, fill_value: Any = np.nan
) -> Grid:
    only("method", method, "linear", "nearest")
    axes, table = [xp.astype(sized(each), float) for each in points], _inexact(values)
    if [each.shape for each in axes] != [(n,) for n in table.shape[: len(axes)]] or 1 in table.shape[
        : len(axes)
    ]:
        decline("this grid")
    if fill_value is not None and (
        np.ndim(fill_value) or not np.can_cast(tensor(fill_value).dtype, table.dtype, "same_kind")
    ):
        decline("this fill_value")
    for axis, knots in enumerate(axes):
        descends = knots[0] > knots[-1]
        knots, table = xp.where(descends, knots[::-1], knots), xp.where(descends, xp.flip(table, axis), table)
        message = f"The points in dimension {axis} must be strictly ascending or descending"
        axes[axis] = required(knots, xp.all(xp.diff(knots) > 0), ValueError, message)
    if (session := current.scope.session) and isinstance(values, Tensor | np.ndarray):
        link_view(session, table, values, "RegularGridInterpolator")  # SciPy's keeps the array itself
    return Grid(tuple(axes), table, fill_value, method, bool(bounds_error))


@adopts("scipy.interpolate.RegularGridInterpolator")
def _adopted_grid(theirs: Any) -> Grid | None:
    if theirs.method not in ("linear", "nearest") or min(map(len, theirs.grid)) < 2:
        return None
    return Grid(
        tuple(theirs.grid), theirs.values, theirs.fill_value, theirs.method, bool(theirs.bounds_error)
    )


def interpn(
    points: Any, values: Any, xi: Any, method: str = "linear", bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Tensor:  # fmt: skip
    return RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
