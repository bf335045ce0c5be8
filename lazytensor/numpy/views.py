"""Functions that change only how an array is indexed. They move no data."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazytensor.errors import UnsupportedError, user_line
from lazytensor.graph import build, extents
from lazytensor.graph.dtypes import Array, DType, real_dtype
from lazytensor.graph.nodes import Node
from lazytensor.graph.shapes import (
    RunTimeSize,
    Shape,
    Size,
    SymbolicSize,
    broadcast_shapes,
    element_count,
    has_run_time_size,
    known,
)
from lazytensor.tensor.aliasing import in_c_order, read_only_view, reshaped_view, view_of
from lazytensor.tensor.arguments import (
    Axes,
    as_tuple,
    distinct,
    new_shape,
    one_axis,
    require,
    sizes,
    some_axes,
    tensor,
)
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = [
    "broadcast_arrays", "broadcast_to", "expand_dims", "flip", "matrix_transpose", "moveaxis",
    "permute_dims", "ravel", "reshape", "rollaxis", "squeeze", "swapaxes", "transpose",
]  # fmt: skip


def merged_size(shape: Sequence[Size]) -> Size:
    """The size of these axes made into one. A name survives if it is alone among ones."""
    others = [size for size in shape if size != 1]
    if len(others) == 1:
        return others[0]
    return extents.size_for(extents.product(others)) if has_run_time_size(others) else element_count(others)


def part(x: Node, axis: int, cut: slice) -> Node:
    """`x` cut along one axis, whose size may depend on data."""
    if not isinstance(x.shape[axis], RunTimeSize):
        return build.slice_axis(x, axis, cut)
    return node_of(Tensor(x)[(*[slice(None)] * axis, cut)])


def flattened(x: Node) -> Node:
    return build.reshape(x, (merged_size(x.shape),))


def without_axes(x: Node, axes: Sequence[int]) -> Node:
    return build.reshape(x, tuple([size for axis, size in enumerate(x.shape) if axis not in axes]))


def moved(x: Node, sources: Sequence[int], destinations: Sequence[int]) -> Node:
    order = [axis for axis in range(len(x.shape)) if axis not in sources]
    for destination, source in sorted(zip(destinations, sources, strict=True)):
        order.insert(destination, source)
    return build.permute(x, order)


def _reversed_axes(x: Node) -> Node:
    return build.permute(x, range(len(x.shape))[::-1])


def in_f_order(x: Tensor) -> Tensor:
    """A copy that NumPy would lay out in Fortran order: the transpose of one in C order."""
    return transpose(in_c_order(distinct(_reversed_axes(node_of(x)), x)))


def _inferred(old: Shape, new: Shape) -> Shape:
    """`new` with its -1 replaced by what keeps the number of elements."""
    negative = [size for size in new if isinstance(size, int) and size < 0]
    if not negative:
        return new
    if negative != [-1]:
        raise ValueError(
            f"{user_line()}: cannot reshape array of shape {old} into shape {new}: only one size may be -1"
        )
    names = [size for size in old if isinstance(size, SymbolicSize)]
    for size in new:
        if isinstance(size, SymbolicSize) and size in names:
            names.remove(size)
    total, given = (math.prod(s for s in shape if isinstance(s, int) and s >= 0) for shape in (old, new))
    if has_run_time_size((*old, *new)) and (len(names) != 1 or total != given or has_run_time_size(new)):
        others = extents.product([size for size in new if size != -1])
        share = extents.quotient(extents.product(old), extents.maximum(others, 1))
        return build.resized(new, new.index(-1), extents.size_for(share))
    if names and total != given:
        names[0]._unknown()
    if given == 0 or total % given:
        raise ValueError(f"{user_line()}: cannot reshape array of shape {old} into shape {new}")
    return build.resized(new, new.index(-1), names[0] if names else total // given)


def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1, and is inferred."""
    require("reshape", "order", order, "C", "F")
    x = tensor(a)
    new = _inferred(x.shape, sizes(shape))
    node = build.reshape(node_of(x), new)
    if order == "F" and (node.lengths or node_of(x).lengths):
        return transpose(reshape(transpose(x), new[::-1], copy=copy))
    if order == "F":
        node = _reversed_axes(build.reshape(_reversed_axes(node_of(x)), new[::-1]))
    if not copy:
        return reshaped_view(x, node) if order == "C" else view_of(x, node)
    return in_c_order(distinct(node, x)) if order == "C" else distinct(node, x)


def ravel(a: Any, order: str | None = "C") -> Tensor:
    """The elements along one axis."""
    require("ravel", "order", order, "C", "F", None)
    x = tensor(a)
    x = transpose(x) if order == "F" else x
    return reshaped_view(x, flattened(node_of(x)), contiguous=True)


def transpose(a: Any, axes: Axes = None) -> Tensor:
    """The axes in the order `axes`, or reversed."""
    x = tensor(a)
    node = _reversed_axes(node_of(x)) if axes is None else build.permute(node_of(x), some_axes(axes, x.ndim))
    return view_of(x, node)


permute_dims = transpose


def matrix_transpose(x: Any, /) -> Tensor:
    """The last two axes swapped."""
    x = tensor(x)
    if x.ndim < 2:
        raise ValueError(
            f"{user_line()}: a matrix transpose needs at least two axes, but the shape is {x.shape}"
        )
    return swapaxes(x, -1, -2)


def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    """Two axes exchanged."""
    x = tensor(a)
    order = list(range(x.ndim))
    first, second = one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)
    order[first], order[second] = second, first
    return view_of(x, build.permute(node_of(x), order))


def moveaxis(a: Any, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Some axes moved to new places, and the others left in order."""
    x = tensor(a)
    sources, destinations = some_axes(source, x.ndim), some_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError(
            f"{user_line()}: moveaxis has the sources {source} but the destinations {destination}"
        )
    return view_of(x, moved(node_of(x), sources, destinations))


def rollaxis(a: Any, axis: int, start: int = 0) -> Tensor:
    """One axis moved to just before the one that is now at `start`."""
    x = tensor(a)
    source = one_axis(axis, x.ndim)
    before = x.ndim if start == x.ndim else one_axis(start, x.ndim)
    return moveaxis(x, source, before - (source < before))


def flip(m: Any, axis: Axes = None) -> Tensor:
    """The elements in reverse order along some axes, or all."""
    x = tensor(m)
    axes = some_axes(axis, x.ndim)
    cuts = [slice(None, None, -1 if each in axes else 1) for each in range(x.ndim)]
    return x[tuple(cuts)]


def squeeze(a: Any, axis: Axes = None) -> Tensor:
    """The array without some axes of size 1, or without all of them."""
    x = tensor(a)
    axes = some_axes(axis, x.ndim)
    if axis is None:
        axes = tuple(each for each in axes if int(x.shape[each]) == 1)
    elif any(x.shape[each] != 1 for each in axes):
        raise ValueError(f"{user_line()}: cannot squeeze axis {axis} of shape {x.shape}: its size is not 1")
    return view_of(x, without_axes(node_of(x), axes))


def expand_dims(a: Any, axis: int | Sequence[int] = 0) -> Tensor:
    """The array with new axes of size 1, at these places in the result."""
    x = tensor(a)
    rank = x.ndim + len(as_tuple(axis))
    axes, old = some_axes(as_tuple(axis), rank), iter(x.shape)
    return view_of(
        x, build.reshape(node_of(x), tuple(1 if each in axes else next(old) for each in range(rank)))
    )


def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tensor:
    """The array repeated along new leading axes and along axes of size 1."""
    x = tensor(array)
    return read_only_view(x, build.broadcast(node_of(x), new_shape(shape)))


def broadcast_arrays(*arrays: Any, subok: bool = False) -> tuple[Any, ...]:
    """The arrays, each broadcast to their common shape. Those that hold no numbers stay in NumPy."""
    given = [np.asarray(x) if _holds_no_numbers(x) else tensor(x) for x in arrays]
    shape = broadcast_shapes(*[x.shape for x in given])
    return tuple([_stretched(x, shape) for x in given])


def _holds_no_numbers(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(_holds_no_numbers, x))
    return x is None or isinstance(x, str) or (isinstance(x, np.ndarray) and x.dtype.kind in "OSU")


def _stretched(x: Tensor | Array, shape: Shape) -> Tensor | Array:
    if isinstance(x, np.ndarray):
        return np.broadcast_to(x, known(shape))
    return view_of(x, node_of(x)) if x.shape == shape else broadcast_to(x, shape)


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """`x.view(dtype)`, where the new values follow from the old ones without a float's bits."""
    kinds, in_numpy = {x.dtype.kind, dtype.kind}, operator.methodcaller("view", dtype)
    if dtype == x.dtype:
        return x[...]
    if kinds <= set("biu") and dtype.itemsize == x.itemsize:
        node = build.cast(node_of(x), dtype)
        if "b" in kinds:  # a bool would not keep a 2 that was written to its byte
            return read_only_view(x, node, in_numpy)
        return view_of(x, node, lambda base, value: build.cast(value, base.dtype), in_numpy)
    if kinds != {"f", "c"} or real_dtype(dtype) != real_dtype(x.dtype):
        raise UnsupportedError(
            f"{user_line()}: lazytensor cannot view the bytes of {x.dtype} as {dtype}. Convert the values "
            "with x.astype(dtype), or take a float apart with np.frexp and np.signbit"
        )
    if not x.ndim or (dtype.kind == "c" and int(x.shape[-1]) % 2):
        raise ValueError(f"{user_line()}: the last axis of shape {x.shape} cannot be viewed as {dtype}")
    read, write = (_paired, _interleaved) if dtype.kind == "c" else (_interleaved, _paired)
    return view_of(x, read(node_of(x)), lambda base, value: write(value), in_numpy)


def _paired(x: Node) -> Node:
    last = len(x.shape) - 1
    return build.apply("complex", *[build.slice_axis(x, last, slice(part, None, 2)) for part in (0, 1)])


def _interleaved(z: Node) -> Node:
    parts = [build.reshape(part, (*z.shape, 1)) for part in (build.real(z), build.imag(z))]
    return build.reshape(build.concat(parts, len(z.shape)), (*z.shape[:-1], 2 * int(z.shape[-1])))
