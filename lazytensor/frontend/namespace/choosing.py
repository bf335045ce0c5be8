"""Choosing among arrays or functions, and converting between flat and multiple indices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.frontend.namespace import creation
from lazytensor.frontend.namespace.arguments import (
    new_shape,
    node_as,
    one_axis,
    operands,
    promoted,
    tensor,
)
from lazytensor.frontend.namespace.checks import required
from lazytensor.frontend.namespace.elementwise import astype, clip, where
from lazytensor.frontend.namespace.outputs import delivered
from lazytensor.frontend.namespace.views import broadcast_to, moveaxis
from lazytensor.frontend.tensor import Tensor
from lazytensor.graph import build, nodes
from lazytensor.graph.dtypes import BOOL, INT64
from lazytensor.graph.graph import topological_order
from lazytensor.graph.shapes import known

__all__ = ["apply_along_axis", "choose", "piecewise", "ravel_multi_index", "select", "unravel_index"]


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """At each place, the choice whose condition is the first to hold there, or else `default`."""
    conditions, choices = [tensor(condition) for condition in condlist], operands([*choicelist, default])
    if not conditions or len(conditions) != len(choices) - 1:
        raise ValueError(
            f"{user_line()}: select needs a choice for each condition, and at least one, but has "
            f"{len(choices) - 1} for {len(conditions)}"
        )
    dtype = promoted(choices)
    *values, node = [node_as(choice, dtype, [*conditions, *choices]) for choice in choices]
    for condition, value in zip(reversed(conditions), reversed(values), strict=True):
        if condition.dtype != BOOL:
            raise TypeError(f"{user_line()}: select's conditions must be bool arrays, not {condition.dtype}")
        node = build.apply("where", condition.node, value, node)
    return Tensor(node)


def _within(indices: Any, size: int, mode: str, message: str) -> Tensor:
    """Integers from 0 up to `size`, where `mode` says what becomes of the others."""
    x = tensor(indices)
    if x.dtype.kind not in "biu":
        raise TypeError(f"{user_line()}: indices must be integers, not {x.dtype}")
    x = astype(x, INT64)
    if mode == "raise":
        return required(x, (x >= 0) & (x < size), ValueError, message)
    if mode not in ("wrap", "clip"):
        raise ValueError(f"{user_line()}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return x % size if mode == "wrap" else clip(x, 0, size - 1)


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Tensor:
    """At each place, the element of the choice that `a` names there."""
    count = len(choices)
    if not count:
        raise ValueError(f"{user_line()}: choose needs at least one choice")
    message = f"invalid entry in choice array: there are {count} choices"
    chosen, given = _within(a, count, mode, message), list(choices)
    found = select([chosen == number for number in range(count)], given, given[0])
    # Equal choices would otherwise leave the indices unread, and so unchecked.
    return delivered(required(found, chosen < count, ValueError, message), out)


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Tensor:
    """Each elementwise function or constant where its condition holds last, and one more elsewhere."""
    points = tensor(x)
    is_one = not isinstance(condlist, list | tuple) and tensor(condlist).ndim <= points.ndim
    if is_one or (points.ndim and isinstance(condlist[0], bool | np.bool)):
        condlist = [condlist]
    conditions = [broadcast_to(astype(condition, BOOL), points.shape) for condition in condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(
            f"{user_line()}: with {len(conditions)} conditions, piecewise needs as many functions or one "
            f"more, not {len(funclist)}"
        )

    def piece(function: Any) -> Tensor:
        value = _elementwise(function, points, args, kw) if callable(function) else function
        if not callable(function) and tensor(value).size != 1:
            raise ValueError(f"{user_line()}: each piece must be a function or a scalar")
        return astype(value, points.dtype)

    found = piece(funclist[-1]) if len(funclist) > len(conditions) else creation.zeros_like(points)
    for condition, function in zip(conditions, funclist, strict=False):
        found = where(condition, piece(function), found)
    return found


def _elementwise(function: Callable[..., Any], points: Tensor, args: Any, kw: Any) -> Tensor:
    """`function` of all the points. NumPy shows it only some, so it must not mix or count them."""
    argument = points.copy()
    varying = {argument.node}
    value = tensor(function(argument, *args, **kw))
    for node in topological_order([value.node], varying)[1:]:
        if not varying.isdisjoint(node.operands):
            varying.add(node)
            if not isinstance(node, nodes.Map | nodes.Require):
                raise LazyTensorError(
                    f"{user_line()}: piecewise needs elementwise functions, but one uses {node.op}. Apply "
                    "it to the whole array with where=, and choose with np.where or np.select"
                )
    return value


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Tensor:
    """`func1d` of each line along `axis`, whose result's axes take that one's place. It is a `vmap`."""
    from lazytensor.frontend.vmap import vmap  # which is built on this namespace

    x = tensor(arr)
    axis = one_axis(axis, x.ndim)
    lines = moveaxis(x, axis, -1)
    if 0 in lines.shape[:-1]:
        raise ValueError(f"{user_line()}: apply_along_axis has no line to apply to in shape {x.shape}")

    def on_line(line: Tensor) -> Tensor:
        return tensor(func1d(line, *args, **kwargs))

    mapped: Callable[..., Tensor] = on_line
    for _ in range(x.ndim - 1):
        mapped = vmap(mapped)
    found = mapped(lines)
    own = range(x.ndim - 1, found.ndim)
    return moveaxis(found, own, range(axis, axis + len(own))).copy()


def _strides(sizes: Sequence[int], order: str) -> list[int]:
    if order not in ("C", "F"):
        raise ValueError(f"{user_line()}: order must be 'C' or 'F', not {order!r}")
    return [math.prod(sizes[axis + 1 :] if order == "C" else sizes[:axis]) for axis in range(len(sizes))]


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Tensor:
    """The flat positions, in an array of shape `dims`, of the elements with an index along each axis."""
    sizes = known(new_shape(dims))
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(sizes):
        raise ValueError(f"{user_line()}: the shape {sizes} needs an index and a mode for each axis")
    flat = creation.zeros((), INT64)
    for index, size, rule, stride in zip(multi_index, sizes, modes, _strides(sizes, order), strict=True):
        flat = (
            flat
            + _within(index, size, rule, f"invalid entry in coordinates array for shape {sizes}") * stride
        )
    return flat


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    """The index along each axis of the elements at these flat positions in an array of `shape`."""
    sizes = known(new_shape(shape))
    total = math.prod(sizes)
    flat = _within(indices, total, "raise", f"index is out of bounds for array with size {total}")
    return tuple(flat // stride % size for size, stride in zip(sizes, _strides(sizes, order), strict=True))
