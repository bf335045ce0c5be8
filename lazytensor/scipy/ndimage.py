"""`scipy.ndimage`: linear filters, and linear interpolation. As SciPy does, they work in doubles."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor import numpy as xp
from lazytensor.functional.derive import stop_gradient
from lazytensor.functional.loops import fori_loop
from lazytensor.graph.dtypes import FLOAT64, INT64
from lazytensor.numpy.checks import required
from lazytensor.scipy.arguments import decline, known, only, sized, whole
from lazytensor.scipy.stencils import correlated, extended, folded, part
from lazytensor.tensor.arguments import one_axis, tensor
from lazytensor.tensor.tensor import Tensor

__all__ = [
    "convolve", "convolve1d", "correlate", "correlate1d", "gaussian_filter", "gaussian_filter1d", "laplace",
    "map_coordinates", "prewitt", "sobel", "uniform_filter", "uniform_filter1d",
]  # fmt: skip

_MODES = {
    **{mode: mode for mode in ("reflect", "constant", "nearest", "mirror", "wrap")},
    **{"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"},
}
_LEAST_SIGMA = 1e-15


def _image(input: Any, output: Any, kinds: str = "fc") -> Tensor:
    """Integers are taken only where sums are exact: elsewhere, truncation would magnify their rounding."""
    only("output", output, None)
    x = sized(input)
    if x.dtype.kind not in kinds or x.dtype == np.float16:
        decline(f"filtering {x.dtype}")
    return x


def _mode(mode: Any) -> str:
    only("mode", mode, *_MODES)
    return _MODES[mode]


def _axes(axes: Any, rank: int) -> list[int]:
    found = [one_axis(axis, rank) for axis in (range(rank) if axes is None else np.atleast_1d(axes))]
    if len(set(found)) < len(found):
        decline("repeated axes")
    return found


def _each(value: Any, count: int) -> list[Any]:
    """A setting for each axis."""
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return [value] * count
    if len(value) != count:
        decline("a sequence of another length than the axes")
    return list(value)


def _doubles(x: Tensor) -> Tensor:
    return xp.astype(x, np.promote_types(x.dtype, FLOAT64))


def _filtered(
    x: Tensor, weights: Any, axes: Sequence[int], mode: Any, cval: Any, origin: Any, *, flip: bool = False,
    skip_zeros: bool = False,
) -> Tensor:  # fmt: skip
    """The correlation with `weights`, which have the given axes. With `flip`, the convolution."""
    taps, values = sized(weights), known(weights)
    if (
        taps.ndim != len(axes)
        or list(axes) != sorted(axes)
        or "c" in (taps.dtype.kind, tensor(cval).dtype.kind)
    ):
        decline("these weights")
    if x.dtype.kind in "iu":
        for given in (weights, cval):
            if tensor(given).dtype.kind == "f" and ((found := known(given)) is None or np.any(found % 1)):
                decline("filtering integers with fractions")
    wide = _doubles(x)
    for axis, width, shift in zip(axes, map(int, taps.shape), _each(origin, len(axes)), strict=True):
        before = width // 2 + whole(shift)
        if not 0 <= before < width:
            decline("an origin outside the weights")
        margins = (before, width - 1 - before)
        wide = extended(wide, axis, *(margins[::-1] if flip else margins), _mode(mode), cval)
    sizes = dict(zip(axes, taps.shape, strict=True))
    kernel: Any = (taps if values is None else values).reshape([sizes.get(at, 1) for at in range(x.ndim)])
    sums = correlated(wide, np.flip(kernel) if flip else kernel, skip_zeros=skip_zeros)
    return xp.astype(xp.astype(sums, INT64) if x.dtype.kind in "iu" else sums, x.dtype)


def correlate(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0, *,
    axes: Any = None,
) -> Tensor:  # fmt: skip
    x = _image(input, output, "iufc")
    return _filtered(x, weights, _axes(axes, x.ndim), mode, cval, origin, skip_zeros=True)


def convolve(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0, *,
    axes: Any = None,
) -> Tensor:  # fmt: skip
    x = _image(input, output, "iufc")
    return _filtered(x, weights, _axes(axes, x.ndim), mode, cval, origin, flip=True, skip_zeros=True)


def correlate1d(
    input: Any, weights: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0,
    origin: int = 0,
) -> Tensor:  # fmt: skip
    x = _image(input, output, "iufc")
    return _filtered(x, weights, [one_axis(axis, x.ndim)], mode, cval, origin)


def convolve1d(
    input: Any, weights: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0,
    origin: int = 0,
) -> Tensor:  # fmt: skip
    x = _image(input, output, "iufc")
    return _filtered(x, weights, [one_axis(axis, x.ndim)], mode, cval, origin, flip=True)


def _bell(offset: Any, sigma: Any, order: int) -> tuple[Any, Any]:
    """A Gaussian's height, and the weight that gives its derivative: that times a Hermite polynomial."""
    u = offset / sigma
    previous, hermite = 0.0, 1.0
    for degree in range(order):
        previous, hermite = hermite, u * hermite - degree * previous
    height = np.exp(-0.5 * u * u)
    return height, height * hermite / sigma**order


def _blurred(x: Tensor, sigma: Any, axis: int, order: int, mode: str, cval: Any, reach: Tensor) -> Tensor:
    """A Gaussian filter whose radius is known only when the program runs."""

    def add_tap(offset: Tensor, sums: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        # Further out than its own length, the continued array only repeats.
        start = (offset + size) % period if period else xp.clip(offset, -size, size) + size
        shifted = xp.take(wide, xp.arange(size) + start, axis)
        height, weight = _bell(offset, sigma, order)
        return sums[0] + weight * shifted, sums[1] + height

    size, zeros = int(x.shape[axis]), xp.zeros_like(_doubles(x))
    period = {"reflect": 2 * size, "mirror": max(2 * size - 2, 1), "wrap": size}.get(mode)
    wide = extended(_doubles(x), axis, size, size, mode, cval)
    total, area = fori_loop(-reach, reach + 1, add_tap, (zeros, xp.zeros(())))
    return xp.astype(total / area, x.dtype)


def gaussian_filter1d(
    input: Any, sigma: Any, axis: int = -1, order: int = 0, output: Any = None, mode: Any = "reflect",
    cval: Any = 0.0, truncate: Any = 4.0, *, radius: Any = None,
) -> Tensor:  # fmt: skip
    x, order = _image(input, output), whole(order)
    axis, value = one_axis(axis, x.ndim), known(sigma)
    if order < 0 or np.ndim(sigma) or (value is not None and not value > 0):
        decline("this order or sigma")
    sigma = xp.astype(sigma, FLOAT64) if value is None else float(value)
    if radius is None and known(reach := truncate * sigma + 0.5) is None:
        positive = (
            required(sigma, sigma > 0, ValueError, "sigma must be positive") if value is None else sigma
        )
        reach = required(reach, (reach > -1) & (reach < math.inf), ValueError, "the radius is out of range")
        return _blurred(x, positive, axis, order, _mode(mode), cval, xp.astype(reach, INT64))
    radius = int(reach) if radius is None else whole(radius)
    if radius < 0:
        decline("a negative radius")
    heights, weights = _bell(np.arange(-radius, radius + 1.0), sigma, order)
    return _filtered(x, weights / heights.sum(), [axis], mode, cval, 0)


def gaussian_filter(
    input: Any, sigma: Any, order: Any = 0, output: Any = None, mode: Any = "reflect", cval: Any = 0.0,
    truncate: Any = 4.0, *, radius: Any = None, axes: Any = None,
) -> Tensor:  # fmt: skip
    x = _image(input, output).copy()
    axes = _axes(axes, x.ndim)
    settings = [_each(setting, len(axes)) for setting in (sigma, order, mode, radius)]
    for axis, width, degree, ends, reach in zip(axes, *settings, strict=True):
        value = known(width)
        if value is None or value > _LEAST_SIGMA:
            applies = width > _LEAST_SIGMA
            width = xp.where(applies, width, 1.0) if value is None else width
            blurred = gaussian_filter1d(x, width, axis, degree, None, ends, cval, truncate, radius=reach)
            x = xp.where(applies, blurred, x) if value is None else blurred
    return x


def uniform_filter1d(
    input: Any, size: int, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0,
    origin: int = 0,
) -> Tensor:  # fmt: skip
    x, size = _image(input, output), whole(size)
    axis, before = one_axis(axis, x.ndim), size // 2 + whole(origin)
    if not 0 <= before < size:
        decline("an origin outside the filter")
    # A running sum, as in SciPy: a long filter costs no more, and a NaN spoils the rest of its line.
    wide = extended(_doubles(x), axis, before, size - 1 - before, _mode(mode), cval)
    first = xp.sum(part(wide, axis, 0, size), axis, keepdims=True)
    changes = part(wide, axis, size, None) - part(wide, axis, 0, -size)
    return xp.astype(xp.cumsum(xp.concat([first, changes], axis), axis) / size, x.dtype)


def uniform_filter(
    input: Any, size: Any = 3, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0, *,
    axes: Any = None,
) -> Tensor:  # fmt: skip
    x = _image(input, output).copy()
    axes = _axes(axes, x.ndim)
    settings = [_each(setting, len(axes)) for setting in (size, mode, origin)]
    for axis, width, ends, shift in zip(axes, *settings, strict=True):
        if whole(width) > 1:
            x = uniform_filter1d(x, width, axis, None, ends, cval, shift)
    return x


def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Tensor:
    x = _image(input, output, "iufc")
    axes = _axes(axes, x.ndim)
    pairs = zip(axes, _each(mode, len(axes)), strict=True)
    terms = [_filtered(x, [1, -2, 1], [axis], ends, cval, 0) for axis, ends in pairs]
    return functools.reduce(operator.add, terms) if terms else x.copy()


def _edges(x: Tensor, axis: int, mode: Any, cval: Any, smoothing: list[int]) -> Tensor:
    axis, modes = one_axis(axis, x.ndim), _each(mode, x.ndim)
    for each in sorted(range(x.ndim), key=lambda each: each != axis):
        x = _filtered(x, [-1, 0, 1] if each == axis else smoothing, [each], modes[each], cval, 0)
    return x


def sobel(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
    return _edges(_image(input, output, "iufc"), axis, mode, cval, [1, 2, 1])


def prewitt(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
    return _edges(_image(input, output, "iufc"), axis, mode, cval, [1, 1, 1])


def _neighbours(at: Tensor, size: int, order: int, mode: str) -> list[tuple[Tensor, Any]]:
    """Along one axis, the positions that a coordinate reads, which may lie outside, and their weights."""
    if mode == "nearest":
        at = xp.where(at < 0, 0.0, xp.where(at > size - 1, size - 1.0, at))
    elif mode == "wrap":  # the first and last samples overlap
        at = xp.where((at < 0) | (at > size - 1), at % max(size - 1, 1), at)
    low = xp.floor(stop_gradient(at) + (0.0 if order else 0.5))
    index = xp.astype(xp.where(abs(low) < 2.0**62, low, -1.0), INT64)
    return [(index, 1 - (at - low)), (index + 1, at - low)] if order else [(index, 1.0)]


def map_coordinates(
    input: Any, coordinates: Any, output: Any = None, order: int = 3, mode: str = "constant", cval: Any = 0.0,
    prefilter: bool = True,
) -> Tensor:  # fmt: skip
    """`prefilter` has no effect below order 2."""
    only("order", order, 0, 1)
    only("mode", mode, *(_MODES if order else ("constant", "grid-constant", "nearest")))
    x, points = _image(input, output, "f"), tensor(coordinates)
    if points.ndim < 2 or points.shape[0] != x.ndim or points.dtype.kind == "c":
        decline("these coordinates")
    sizes, places = [int(size) for size in x.shape], list(xp.astype(points, FLOAT64))
    ends = "mirror" if mode in ("constant", "wrap") else _MODES[mode]
    terms = []
    for corner in itertools.product(*map(_neighbours, places, sizes, [order] * x.ndim, [mode] * x.ndim)):
        indices, weights = zip(*corner, strict=True)
        value = _doubles(x[tuple(map(folded, indices, sizes, [ends] * x.ndim))])
        if mode == "grid-constant":
            value = xp.where(_inside(indices, sizes), value, cval)
        terms.append(math.prod(weights, start=value))
    total = functools.reduce(operator.add, terms)
    return xp.astype(xp.where(_inside(places, sizes), total, cval) if mode == "constant" else total, x.dtype)


def _inside(places: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    within = [(at >= 0) & (at <= size - 1) for at, size in zip(places, sizes, strict=True)]
    return functools.reduce(operator.and_, within)
