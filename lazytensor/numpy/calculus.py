"""Differences, integrals and interpolation of sampled values."""

import math
import operator
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, FLOAT64
from lazytensor.graph.shapes import shapes_may_agree
from lazytensor.numpy import reductions, ufuncs
from lazytensor.numpy.elementwise import astype, clip, where
from lazytensor.numpy.indexing import take
from lazytensor.numpy.joining import concat
from lazytensor.numpy.sorting import argsort, searchsorted
from lazytensor.numpy.views import broadcast_to, part, ravel, reshape
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.arguments import Axes, one_axis, operands, promoted, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of, size_value

__all__ = ["diff", "ediff1d", "gradient", "interp", "trapezoid", "unwrap"]


def _part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return Tensor(part(node_of(x), axis, slice(start, stop)))


def _along(vector: Tensor, axis: int, rank: int) -> Tensor:
    return reshape(vector, build.resized((1,) * rank, axis, vector.shape[0]))


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Each element less the one before it along `axis`, `n` times over."""
    x = tensor(a)
    if operator.index(n) == 0:
        return x
    if n < 0 or x.ndim == 0:
        raise ValueError(f"{user_line()}: diff needs an axis and n >= 0, but has shape {x.shape} and n={n}")
    axis = one_axis(axis, x.ndim)
    pieces = [tensor(piece) for piece in (prepend, x, append) if piece is not None]
    if len(pieces) > 1:
        edge = build.resized(x.shape, axis, 1)
        x = concat([piece if piece.ndim else broadcast_to(piece, edge) for piece in pieces], axis)
    change = ufuncs.not_equal if x.dtype == BOOL else ufuncs.subtract
    for _ in range(n):
        x = change(_part(x, axis, 1, None), _part(x, axis, None, -1))
    return x


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """The differences between neighbours in C order, after `to_begin` and before `to_end`."""
    x = ravel(ary)
    pieces = (to_begin, ufuncs.subtract(x[1:], x[:-1]), to_end)
    return concat([piece for piece in pieces if piece is not None], None, dtype=x.dtype)


def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """The slope of sampled values along each axis, given each one's spacing or coordinates."""
    x = tensor(f)
    axes = some_axes(axis, x.ndim)
    spacings = operands(varargs or [1.0])
    if len(spacings) == 1 and not getattr(spacings[0], "ndim", 0):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"{user_line()}: gradient has {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"{user_line()}: edge_order must be 1 or 2, not {edge_order}")
    if x.dtype.kind in "iu":
        x = astype(x, FLOAT64)
    slopes = [_slope(x, each, spacing, edge_order) for each, spacing in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(x: Tensor, axis: int, spacing: Any, edge_order: int) -> Tensor:
    size = int(x.shape[axis])
    if size <= edge_order:
        raise ValueError(
            f"{user_line()}: gradient needs more than edge_order={edge_order} elements along axis {axis}, "
            f"but the shape is {x.shape}"
        )
    is_even = not getattr(spacing, "ndim", 0)
    if not is_even:
        if spacing.shape != (size,):
            raise ValueError(
                f"{user_line()}: coordinates of shape {spacing.shape} do not match axis {axis} of {x.shape}"
            )
        spacing = astype(spacing, FLOAT64) if spacing.dtype.kind in "iu" else spacing
        spacing = _along(diff(spacing), axis, x.ndim)

    def gap(start: int, count: int = 1) -> Any:
        return spacing if is_even else _part(spacing, axis, start, start + count)

    def at(start: int, count: int = 1) -> Any:
        return _part(x, axis, start, start + count)

    def edge(end: int, inward: int) -> Any:
        """The slope at one end, of the line or the parabola through the nearest points."""
        first_gap = min(end, end + inward)
        near = gap(first_gap)
        if edge_order == 1:
            return (at(first_gap + 1) - at(first_gap)) / near
        far = gap(first_gap + inward)
        both = near + far
        weights = (-(near + both) / (near * both), both / (near * far), -near / (far * both))
        terms = [weight * at(end + step * inward) for step, weight in enumerate(weights)]
        return inward * (terms[0] + terms[1] + terms[2])

    count = size - 2
    if is_even:
        middle = (at(2, count) - at(0, count)) / (2.0 * spacing)
    else:
        before, after = gap(0, count), gap(1, count)
        middle = (
            -after / (before * (before + after)) * at(0, count)
            + (after - before) / (before * after) * at(1, count)
            + before / (after * (before + after)) * at(2, count)
        )
    return concat([edge(0, 1), middle, edge(size - 1, -1)], axis, dtype=x.dtype)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """The integral along `axis` by the trapezium rule, over the points `x` or at the spacing `dx`."""
    heights = tensor(y)
    own_axis = one_axis(axis, heights.ndim)
    if x is not None:
        points = tensor(x)
        dx = _along(diff(points), own_axis, heights.ndim) if points.ndim == 1 else diff(points, axis=axis)
    sides = _part(heights, own_axis, 1, None) + _part(heights, own_axis, None, -1)
    return reductions.sum(ufuncs.multiply(dx, sides) / 2.0, axis)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Tensor:
    """Phases with whole periods added, so that no jump along `axis` exceeds `discont` or half a period."""
    x = tensor(p)
    axis = one_axis(axis, x.ndim)
    jumps = diff(x, axis=axis)
    dtype = promoted(operands([jumps, period]))
    half = period // 2 if dtype.kind in "iu" else period / 2
    least = (jumps + half) % period - half
    # A jump of exactly half a period keeps its sign.
    least = where((least == -half) & (jumps > 0) & (half + half == period), half, least)
    added = where(abs(jumps) < (period / 2 if discont is None else discont), 0, least - jumps)
    rest = _part(x, axis, 1, None) + reductions.cumsum(added, axis)
    return concat([_part(x, axis, None, 1), rest], axis, dtype=dtype, casting="unsafe")


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tensor:
    """The values at `x` of the broken line through the points `(xp, fp)`, where `xp` increases."""
    at, knots, heights = tensor(x), tensor(xp), tensor(fp)
    if knots.ndim != 1 or not shapes_may_agree(knots.shape, heights.shape) or knots.shape == (0,):
        raise ValueError(
            f"{user_line()}: interp needs xp and fp to be vectors of one length, at least 1, but their "
            f"shapes are {knots.shape} and {heights.shape}"
        )
    at, knots = (astype(each, FLOAT64, casting="safe") for each in (at, knots))
    heights = astype(heights, np.promote_types(heights.dtype, FLOAT64))
    if period is not None:
        if not isinstance(period, Tensor) and period == 0:
            raise ValueError(f"{user_line()}: interp's period must not be zero")
        period, left, right = abs(period), None, None
        at, knots = at % period, knots % period
        order = argsort(knots)
        knots, heights = knots[order], heights[order]
        knots = concat([knots[-1:] - period, knots, knots[:1] + period])
        heights = concat([heights[-1:], heights, heights[:1]])
    within = heights[0] if knots.shape == (1,) else _on_segments(at, knots, heights)
    within = where(at > knots[-1], heights[-1] if right is None else right, within)
    return scalar_if_0d(where(at < knots[0], heights[0] if left is None else left, within))


def _on_segments(at: Tensor, knots: Tensor, heights: Tensor) -> Tensor:
    last = size_value(knots.shape[0]) - 1
    start = clip(searchsorted(knots, at, side="right") - 1, 0, last)
    # The last knot starts no segment, and takes the slope of the one that it ends.
    slopes, ends = diff(heights) / diff(knots), concat([heights[1:], heights[-1:]])
    slopes = concat([slopes, slopes[-1:]])
    # Beside an infinite height or knot, going forwards gives NaN. The line then has one value all along.
    backwards = ends - slopes
    levels = where(ufuncs.isnan(backwards) & (heights == ends), heights, backwards)
    knot, first = take(knots, start), take(heights, start)
    forwards = take(slopes, start) * (at - knot) + first
    is_lost = ufuncs.isnan(forwards) & ~ufuncs.isnan(at)
    return where(is_lost, where(at == knot, first, take(levels, start)), forwards)
