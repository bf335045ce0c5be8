"""Means, variances and standard deviations."""

import math
from collections.abc import Sequence
from typing import Any

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64, INT64, DType, is_inexact, real_dtype, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import SymbolicSize
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.reductions import folded, mask_node
from lazytensor.numpy.views import without_axes
from lazytensor.tensor.arguments import Axes, node_as, operands, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["mean", "std", "var"]


def _working_dtype(x: Tensor, dtype: Any) -> DType:
    return supported(dtype) if dtype is not None else x.dtype if is_inexact(x.dtype) else FLOAT64


def _count(x: Tensor, axes: Sequence[int], mask: Node | None) -> Node:
    """How many elements each result is made from."""
    if mask is not None:
        return folded("add", build.cast(mask, INT64), axes)
    sizes = [x.shape[axis] for axis in axes]
    count = build.size_of(math.prod(size for size in sizes if isinstance(size, int)))
    for size in sizes:
        if isinstance(size, SymbolicSize):
            count = build.apply("multiply", count, build.size_of(size))
    return count


def _average(x: Node, axes: Sequence[int], mask: Node | None, count: Node) -> Node:
    total = folded("add", x, axes, mask)
    if x.dtype.kind == "c":
        # NumPy's complex division multiplies by the reciprocal, in double precision.
        share = build.apply("reciprocal", build.cast(count, FLOAT64))
        parts = [build.cast(part, FLOAT64) for part in (build.real(total), build.imag(total))]
        return build.cast(
            build.apply("complex", *[build.apply("multiply", p, share) for p in parts]), x.dtype
        )
    return _divided(total, count)


def _divided(total: Node, count: Node) -> Node:
    dtype = total.dtype if total.dtype.kind == "f" else FLOAT64
    return build.cast(build.apply("divide", build.cast(total, dtype), build.cast(count, dtype)), total.dtype)


def _squared_size(x: Node) -> Node:
    if x.dtype.kind != "c":
        return build.apply("square", x)
    return build.apply("add", build.apply("square", build.real(x)), build.apply("square", build.imag(x)))


def mean(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The average over some axes, or all."""
    x = tensor(a)
    axes, mask = some_axes(axis, x.ndim), mask_node(where, x)
    node = _average(build.cast(node_of(x), _working_dtype(x, dtype)), axes, mask, _count(x, axes, mask))
    return delivered(Tensor(node if keepdims else without_axes(node, axes)), out)


def var(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Tensor:
    """The summed squared distance from the mean, over the count less `ddof` (or `correction`)."""
    if correction is not None and ddof != 0:
        raise ValueError(f"{user_line()}: ddof and correction are two names for one thing: give only one")
    x = tensor(a)
    axes, mask, working = some_axes(axis, x.ndim), mask_node(where, x), _working_dtype(x, dtype)
    count = _count(x, axes, mask)
    if mean is None:
        mean = Tensor(_average(build.cast(node_of(x), working), axes, mask, count))
    squares = _squared_size(node_of(x - mean))
    [lost] = operands([ddof if correction is None else correction])
    if isinstance(lost, Tensor) or lost != 0:
        count = build.apply("subtract", build.cast(count, FLOAT64), node_as(lost, FLOAT64, [x]))
        count = build.apply("maximum", count, build.constant(0.0))
    result = real_dtype(working) if dtype is None else working
    node = _average(build.cast(squares, result), axes, mask, count)
    return delivered(Tensor(node if keepdims else without_axes(node, axes)), out)


def std(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Tensor:
    """The square root of `var`. Like a norm, it has slope 0 where it is 0."""
    variance = node_of(
        var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
    )
    if not is_inexact(variance.dtype):
        raise TypeError(f"{user_line()}: std needs a floating-point dtype, not {variance.dtype}")
    zero = build.constant(0, variance.dtype)
    is_zero = build.apply("equal", variance, zero)
    return delivered(Tensor(build.apply("where", is_zero, zero, build.apply("sqrt", variance))), out)
