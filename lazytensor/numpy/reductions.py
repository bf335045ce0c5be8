"""Reductions and running reductions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.dtypes import BOOL, INT64, DType, supported
from lazytensor.graph.nodes import Node
from lazytensor.graph.scalar_ops import OPS
from lazytensor.graph.shapes import is_static
from lazytensor.numpy.outputs import delivered
from lazytensor.numpy.views import flattened, without_axes
from lazytensor.tensor.arguments import Axes, distinct, node_as, one_axis, operands, some_axes, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "max", "min", "minmax", "prod", "ptp", "sum",
]  # fmt: skip

_UINT64 = supported(np.uint64)
_ON_BOOLS = {"add": "logical_or", "multiply": "logical_and"}


def mask_node(where: Any, x: Tensor) -> Node | None:
    """A reduction's `where=`, in the shape of `x`. None stands for every element."""
    if where is True:
        return None
    mask = tensor(where)
    if mask.dtype != BOOL:
        raise TypeError(f"{user_line()}: where= must be a bool array, but its dtype is {mask.dtype}")
    return build.broadcast(node_of(mask), x.shape)


def folded(
    combine: str, x: Node, axes: Sequence[int], mask: Node | None = None, may_be_empty: bool = False
) -> Node:
    """`x` reduced over `axes`, which stay with size 1, and over only the elements in `mask`."""
    if x.dtype == BOOL:
        combine = _ON_BOOLS.get(combine, combine)
    if mask is not None:
        x = build.apply("where", mask, x, _identity(combine, x.dtype))
    if axes:
        return build.reduce(combine, x, axes, may_be_empty)
    # Even a sum of one element starts from 0, which clears the sign of a zero.
    return build.apply("add", _identity("add", x.dtype), x) if combine == "add" else x


def _identity(combine: str, dtype: DType) -> Node:
    return build.constant(OPS[combine].identity(dtype), dtype)


def _accumulator(x: Tensor, dtype: Any, out: Any = None) -> DType:
    """The dtype that sums and products work in: narrow integers are widened."""
    if dtype is not None:
        return supported(dtype)
    if isinstance(out, Tensor | np.ndarray):
        return supported(np.promote_types(x.dtype, out.dtype))
    return x.dtype if x.dtype.kind in "fc" else _UINT64 if x.dtype.kind == "u" else INT64


def _reduction(
    combine: str, x: Tensor, dtype: DType, axis: Axes, out: Any, keepdims: bool, initial: Any, where: Any
) -> Tensor:
    axes = () if x.ndim == 0 and axis in (0, -1) else some_axes(axis, x.ndim)
    node, mask = build.cast(node_of(x), dtype), mask_node(where, x)
    if initial is None:
        if mask is not None and combine in ("maximum", "minimum"):
            raise ValueError(f"{user_line()}: {combine} has no identity, so where= needs initial= as well")
        node = folded(combine, node, axes, mask)
    else:
        [first] = operands([initial])
        start = node_as(first, dtype, [x])
        if start.shape:
            raise ValueError(f"{user_line()}: initial= must be a scalar, but its shape is {start.shape}")
        if 0 in [x.shape[each] for each in axes]:
            node = build.broadcast(start, tuple(1 if i in axes else size for i, size in enumerate(x.shape)))
        else:
            node = build.apply(combine, start, folded(combine, node, axes, mask, may_be_empty=True))
    return delivered(distinct(node if keepdims else without_axes(node, axes), x), out, casting="unsafe")


def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The sum over some axes, or all. It is as accurate as pairwise summation along any of them."""
    x = tensor(a)
    return _reduction("add", x, _accumulator(x, dtype, out), axis, out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The product over some axes, or all."""
    x = tensor(a)
    return _reduction("multiply", x, _accumulator(x, dtype, out), axis, out, keepdims, initial, where)


def max(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The greatest element over some axes, or all. NaN if there is one."""
    x = tensor(a)
    return _reduction("maximum", x, x.dtype, axis, out, keepdims, initial, where)


def min(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The least element over some axes, or all. NaN if there is one."""
    x = tensor(a)
    return _reduction("minimum", x, x.dtype, axis, out, keepdims, initial, where)


amax, amin = max, min


def minmax(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> tuple[Tensor, Tensor]:
    """`min` and `max`. `out` is a pair, and `initial` may be one."""
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError(f"{user_line()}: minmax has two results, so out= must be a tuple of two arrays")
    x = tensor(a).copy()  # the first `out` may be a view of it
    outs, (low, high) = out or (None, None), initial if isinstance(initial, tuple) else (initial, initial)
    return min(x, axis, outs[0], keepdims, low, where), max(x, axis, outs[1], keepdims, high, where)


def ptp(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
    """The greatest element minus the least, over some axes or all."""
    x = tensor(a)
    return delivered(max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims), out)


def any(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Tensor:
    """Whether any element is nonzero, over some axes or all."""
    return _reduction("logical_or", tensor(a), BOOL, axis, out, keepdims, None, where)


def all(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Tensor:
    """Whether every element is nonzero, over some axes or all."""
    return _reduction("logical_and", tensor(a), BOOL, axis, out, keepdims, None, where)


def _position_of_extreme(combine: str, a: Any, axis: int | None, keepdims: bool) -> Tensor:
    x = node_of(tensor(a))
    rank = len(x.shape)
    if axis is not None and rank:
        axis = one_axis(axis, rank)
        node = build.arg_reduce(combine, x, axis)
        return Tensor(node if keepdims else without_axes(node, [axis]))
    if axis is not None:
        one_axis(axis, 1)
    if rank > 1 and not is_static(x.shape):
        node = _flat_position(combine, x)
    else:
        node = build.arg_reduce(combine, flattened(x), 0)
    return Tensor(build.reshape(node, (1,) * rank if keepdims else ()))


def _flat_position(combine: str, x: Node) -> Node:
    """The least C-order position that holds the extreme, for a shape that cannot be flattened."""
    axes = range(len(x.shape))
    position: Node = build.constant(0, INT64)
    for axis, size in enumerate(x.shape):
        along = build.reshape(build.iota(size), (size,) + (1,) * (len(axes) - axis - 1))
        position = build.apply("add", build.apply("multiply", position, build.size_of(size)), along)
    extreme = build.apply("equal", x, build.reduce(combine, x, axes))
    wins = build.apply("logical_or", extreme, build.apply("isnan", x))
    return folded("minimum", position, axes, wins)


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """Where the first NaN, or else the first greatest element, is: along `axis`, or in C order."""
    return delivered(_position_of_extreme("maximum", a, axis, keepdims), out)


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """Where the first NaN, or else the first least element, is: along `axis`, or in C order."""
    return delivered(_position_of_extreme("minimum", a, axis, keepdims), out)


def _running(
    combine: str, x: Tensor, axis: int | None, dtype: Any, out: Any, include_initial: bool = False
) -> Tensor:
    node = build.cast(node_of(x), _accumulator(x, dtype, out))
    if axis is None or x.ndim == 0:
        node = flattened(node)
    axis = one_axis(0 if axis is None else axis, len(node.shape))
    node = build.cumulative(combine, node, axis)
    if include_initial:
        node = build.pad(node, axis, 1, 0, OPS[combine].identity(node.dtype))
    return delivered(Tensor(node), out, casting="unsafe")


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """The running sum along `axis`, or over all elements in C order."""
    return _running("add", tensor(a), axis, dtype, out)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    """The running product along `axis`, or over all elements in C order."""
    return _running("multiply", tensor(a), axis, dtype, out)


def _with_clear_axis(x: Any, axis: int | None) -> Tensor:
    found = tensor(x)
    if axis is None and found.ndim > 1:
        raise ValueError(
            f"{user_line()}: axis= is required for an array with more than one axis, here {found.shape}"
        )
    return found


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Tensor:
    """The running sum along `axis`, after a leading 0 if `include_initial`."""
    return _running("add", _with_clear_axis(x, axis), axis, dtype, out, include_initial)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Tensor:
    """The running product along `axis`, after a leading 1 if `include_initial`."""
    return _running("multiply", _with_clear_axis(x, axis), axis, dtype, out, include_initial)
