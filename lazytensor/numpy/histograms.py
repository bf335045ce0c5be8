"""Counting into bins."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import BOOL, FLOAT64, INT64, DType, is_inexact, supported
from lazytensor.graph.shapes import Size, shapes_may_agree
from lazytensor.numpy import creation, moments, reductions, ufuncs
from lazytensor.numpy.checks import required
from lazytensor.numpy.elementwise import astype, clip, where
from lazytensor.numpy.joining import concat, stack
from lazytensor.numpy.quantiles import percentile
from lazytensor.numpy.sorting import searchsorted
from lazytensor.numpy.stacking import atleast_2d
from lazytensor.numpy.views import flip, ravel, reshape
from lazytensor.tensor.aliasing import scalar_if_0d
from lazytensor.tensor.arguments import operands, promoted, require, sizes, tensor
from lazytensor.tensor.tensor import Tensor, is_known, node_of, size_value

__all__ = ["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _totals(places: Tensor, weights: Tensor | None, length: Size, dtype: DType) -> Tensor:
    """How many of `places`, or how much of their weight, falls on each of `length` bins."""
    amounts = build.constant(1, dtype) if weights is None else build.cast(node_of(weights), dtype)
    return Tensor(build.scatter(build.full((length,), 0, dtype), amounts, [node_of(places)], combine="add"))


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs. For traced values, a fixed `minlength` must exceed them all."""
    values, length = tensor(x), sizes(minlength)[0]
    if values.ndim != 1 or (isinstance(length, int) and length < 0):
        raise ValueError(
            f"{user_line()}: bincount needs a vector and minlength >= 0, not {values.shape} and {length}"
        )
    if values.dtype.kind not in "biu" and (values.shape != (0,) or not isinstance(x, list | tuple)):
        raise TypeError(f"{user_line()}: bincount needs integers, not {values.dtype}: use x.astype(int)")
    if weights is not None:
        weights = astype(weights, FLOAT64, casting="safe")
        if not shapes_may_agree(weights.shape, values.shape):
            raise ValueError(f"{user_line()}: weights of shape {weights.shape} do not match {values.shape}")
    places = astype(values, INT64)
    if is_known(places) and isinstance(length, int):
        least, most = stack([reductions.min(places, initial=0), reductions.max(places, initial=-1)]).tolist()
        if least < 0:
            raise ValueError(f"{user_line()}: bincount's values must not be negative, but one is {least}")
        length = max(length, most + 1)
    elif isinstance(length, int) and length:
        message = f"bincount's traced values must be at least 0 and below minlength={length}: make it larger"
        places = required(places, (places >= 0) & (places < length), ValueError, message)
    else:
        is_valid = reductions.all(places >= 0)
        most = reductions.max(places, initial=-1)
        most = required(most, is_valid, ValueError, "bincount's values must not be negative")
        length = extents.size_for(extents.maximum(node_of(most + 1), extents.value_of(length)))
    return _totals(places, weights, length, INT64 if weights is None else FLOAT64)


def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """The bin of each `x` among edges that increase or decrease. With `right`, a bin has its upper edge."""
    values, edges = tensor(x), tensor(bins)
    if values.dtype.kind == "c":
        raise TypeError(f"{user_line()}: digitize needs real numbers, not {values.dtype}")
    if edges.ndim != 1:
        raise ValueError(f"{user_line()}: digitize needs a vector of edges, not shape {edges.shape}")
    falls, rises = reductions.any(edges[1:] < edges[:-1]), reductions.any(edges[1:] > edges[:-1])
    falls = required(
        falls, ~(falls & rises), ValueError, "bins must be monotonically increasing or decreasing"
    )
    found = searchsorted(where(falls, flip(edges), edges), values, "left" if right else "right")
    return scalar_if_0d(where(falls, size_value(edges.shape[0]) - found, found))


def _span(x: Tensor) -> float:
    return float(reductions.max(x)) - float(reductions.min(x))


def _freedman_diaconis(x: Tensor) -> float:
    upper, lower = percentile(x, [75, 25]).tolist()
    return float(2.0 * (upper - lower) * x.size ** (-1 / 3))


def _doane(x: Tensor) -> float:
    n, deviation = x.size, float(moments.std(x))
    if n <= 2 or deviation == 0:
        return 0
    skew = float(moments.mean(((x - moments.mean(x)) / deviation) ** 3))
    skew_error = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return _span(x) / (1 + math.log2(n) + math.log2(1 + abs(skew) / skew_error))


# The rules for a bin's width.
_WIDTHS: dict[str, Callable[[Tensor], float]] = {
    "auto": lambda x: min(max(_freedman_diaconis(x), _WIDTHS["sqrt"](x) / 2), _WIDTHS["sturges"](x)),
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda x: _span(x) / (2.0 * x.size ** (1 / 3)),
    "scott": lambda x: (24.0 * math.pi**0.5 / x.size) ** (1 / 3) * float(moments.std(x)),
    "sqrt": lambda x: _span(x) / math.sqrt(x.size),
    "sturges": lambda x: _span(x) / (math.log2(x.size) + 1.0),
}


def _estimated_bins(x: Tensor, rule: str, first: Any, last: Any) -> int:
    if rule == "stone":
        require("histogram", "bins", rule)
    if rule not in _WIDTHS:
        raise ValueError(f"{user_line()}: {rule!r} is not a rule for bins: use one of {[*_WIDTHS]}")
    if not is_known(x):
        raise LazyTensorError(
            f"{user_line()}: the number of bins={rule!r} depends on values that are not known while tracing. "
            "Pass a number of bins, or their edges"
        )
    inside = x[(x >= first) & (x <= last)]
    width = _WIDTHS[rule](inside) if inside.size else 0
    if not width:
        return 1
    return math.ceil((float(last) - float(first)) / (width if is_inexact(x.dtype) else max(width, 1)))


def _outer_edges(x: Tensor, limits: Any) -> tuple[Any, Any]:
    """The range of the bins, widened if it is a single point."""
    message = "the range of a histogram must be finite, and must not decrease"
    if limits is None:
        limits = (0, 1) if 0 in x.shape else (reductions.min(x), reductions.max(x))
    ends: list[Any] = operands(limits)
    first, last = ends
    if not isinstance(first, Tensor) and not isinstance(last, Tensor):
        if not -math.inf < first <= last < math.inf:
            raise ValueError(f"{user_line()}: {message}, but is {limits}")
        return (first - 0.5, last + 0.5) if first == last else (first, last)
    is_valid = ufuncs.isfinite(first) & ufuncs.isfinite(last) & (first <= last)
    margin = required(astype(first == last, promoted([first, last, 0.0])) / 2, is_valid, ValueError, message)
    return first - margin, last + margin


def _samples(a: Any, weights: Any) -> tuple[Tensor, Tensor | None]:
    x = tensor(a)
    if weights is not None and not shapes_may_agree(tensor(weights).shape, x.shape):
        raise ValueError(f"{user_line()}: weights of shape {tensor(weights).shape} do not match {x.shape}")
    return ravel(astype(x, np.uint8) if x.dtype == BOOL else x), None if weights is None else ravel(weights)


def _edges(x: Tensor, bins: Any, limits: Any, weights: Tensor | None) -> Tensor:
    if not isinstance(bins, str) and tensor(bins).ndim:
        edges = tensor(bins)
        if edges.ndim > 1 or edges.shape == (0,):
            raise ValueError(f"{user_line()}: bins must be a number or a vector, not of shape {edges.shape}")
        in_order = ~reductions.any(edges[:-1] > edges[1:])
        return required(edges, in_order, ValueError, "bins must increase monotonically")
    first, last = _outer_edges(x, limits)
    if isinstance(bins, str) and weights is not None:
        raise TypeError(f"{user_line()}: bins={bins!r} cannot take weights into account: pass a number")
    count = _estimated_bins(x, bins, first, last) if isinstance(bins, str) else operator.index(bins)
    if count < 1:
        raise ValueError(f"{user_line()}: the number of bins must be positive, but is {count}")
    edges = creation.linspace(first, last, count + 1, dtype=promoted([first, last, x, 0.0]))
    are_apart = reductions.all(edges[:-1] < edges[1:])
    return required(edges, are_apart, ValueError, f"the data's range is too narrow for {count} bins")


def _places(edges: Tensor, x: Tensor) -> Tensor:
    """How many edges each element has passed. It must exceed the last to pass that."""
    dtype = supported(np.promote_types(edges.dtype, x.dtype))
    if dtype.kind != "f":
        return ufuncs.subtract(searchsorted(edges, x, "right"), x == edges[-1])
    last = astype(edges[-1:], dtype)
    beyond = where(last == math.inf, math.nan, ufuncs.nextafter(last, math.inf))
    return searchsorted(concat([edges[:-1], beyond]), x, "right")


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    """The edges that `histogram` would use."""
    x, amounts = _samples(a, weights)
    return _edges(x, bins, range, amounts)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Tensor, Tensor]:
    """The count, weight or density in each bin, and the bins' edges. Only the last has its upper edge."""
    x, amounts = _samples(a, weights)
    edges = _edges(x, bins, range, amounts)
    # There is a bin on either side for what is outside.
    places = _places(edges, x)
    dtype = INT64 if amounts is None else amounts.dtype
    wide = supported(np.promote_types(dtype, FLOAT64)) if is_inexact(dtype) else INT64
    totals = astype(_totals(places, amounts, len(edges) + 1, wide)[1:-1], dtype)
    if density:
        totals = totals / astype(edges[1:] - edges[:-1], FLOAT64) / reductions.sum(totals)
    return totals, edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Tensor, list[Tensor]]:
    """`histogram` in several dimensions. `sample` has a row for each point, or lists the coordinates."""
    points = tensor(sample)
    if getattr(sample, "ndim", 0) != 2:
        points = atleast_2d(points).T
    if points.ndim != 2:
        raise ValueError(f"{user_line()}: a sample must have two axes, but its shape is {points.shape}")
    rank = int(points.shape[1])
    each_bins = list(bins) if np.iterable(bins) else [bins] * rank
    ranges = [None] * rank if range is None else list(range)
    if len(each_bins) != rank or len(ranges) != rank:
        raise ValueError(f"{user_line()}: bins and range need an item for each of the {rank} dimensions")
    places, is_inside = creation.zeros(points.shape[:1], INT64), creation.ones(points.shape[:1], BOOL)
    all_edges = []
    for column, own_bins, limits in zip(points.T, each_bins, ranges, strict=True):
        x, amounts = _samples(column, weights)
        # Unlike `histogram`, NumPy gives the edges of a stated range in float64 here.
        edges = _edges(x if limits is None else astype(x, FLOAT64), own_bins, limits, amounts)
        places = places * (len(edges) - 1) + clip(searchsorted(edges, x, "right") - 1, 0, len(edges) - 2)
        is_inside = is_inside & (x >= edges[0]) & (x <= edges[-1])
        all_edges.append(edges)
    shape = [len(edges) - 1 for edges in all_edges]
    count = math.prod(shape)
    totals = reshape(_totals(where(is_inside, places, count), amounts, count + 1, FLOAT64)[:count], shape)
    if density:
        widths = creation.meshgrid(*[e[1:] - e[:-1] for e in all_edges], sparse=True, indexing="ij")
        totals = functools.reduce(ufuncs.divide, widths, totals) / reductions.sum(totals)
    return totals, all_edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`histogram` of the points `(x, y)`, and the edges along each axis."""
    if np.iterable(bins) and len(list(bins)) > 2:
        bins = [bins, bins]
    totals, (x_edges, y_edges) = histogramdd([x, y], bins, range, density, weights)
    return totals, x_edges, y_edges
