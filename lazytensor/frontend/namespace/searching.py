"""Finding and selecting the nonzero elements. The result's shape depends on them, so they are counted now."""

from typing import Any

import numpy as np

from lazytensor.errors import LazyTensorError, user_line
from lazytensor.frontend.context import current
from lazytensor.frontend.namespace.arguments import Axes, one_axis, some_axes, tensor
from lazytensor.frontend.namespace.indexing import take
from lazytensor.frontend.namespace.outputs import delivered
from lazytensor.frontend.namespace.views import flattened
from lazytensor.frontend.tensor import Tensor, results
from lazytensor.graph import build
from lazytensor.graph.array_ops import ArrayOp, Core, InC, registered
from lazytensor.graph.dtypes import BOOL, INT64, Array
from lazytensor.graph.nodes import Node

__all__ = ["argwhere", "compress", "count_nonzero", "extract", "flatnonzero", "nonzero", "trim_zeros"]

_KEEP_THE_SHAPE = (
    "keep the shape, as in lt.where(mask, x, 0) or x.sum(where=mask), or take the first k positions with "
    "np.argsort(~mask)[:k]"
)


def _true_positions(masks: Array, *, count: int) -> Array:
    return np.nonzero(masks)[-1].astype(INT64, copy=False).reshape(*masks.shape[:-1], count)


# Of a mask that is known to hold at just `count` positions.
_TRUE_POSITIONS = registered(
    ArrayOp(
        "true_positions",
        (1,),
        _true_positions,
        lambda mask, count: Core((count,), INT64),
        lambda mask, count: InC("true_positions", (int(mask.shape[0]), count), 0, int(mask.shape[0])),
        exact=True,
    )
)


def deciding_shape(function: str, fix: str, *nodes: Node) -> list[Array]:
    """The values on which the shape of the result of `function` depends, from one run."""
    tensors = [Tensor(node) for node in nodes]
    if not all(x._is_known() for x in tensors):
        raise LazyTensorError(
            f"{user_line()}: the shape of the result of {function} depends on values, which are not known "
            f"while tracing or for a placeholder. Call it outside the traced code, or {fix}"
        )
    return results(tensors, function, [id(x) for x in tensors])


def settled(value: Array) -> Node:
    """A leaf for one of those values. It has no history, because no gradient passes through a position."""
    return build.data(value) if current.trace is None else build.constant(value)


def count_of(mask: Node) -> Node:
    """How many elements of a vector of bools hold."""
    return build.reduce("add", build.cast(mask, INT64), [0])


def positions_in(mask: Array, count: Array) -> Tensor:
    """Where a vector of bools holds, given its value and that of `count_of`."""
    return Tensor(build.call(_TRUE_POSITIONS, settled(mask), count=count.item()))


def flat_positions(function: str, x: Tensor, fix: str = _KEEP_THE_SHAPE) -> Tensor:
    """The C-order positions of the nonzero elements."""
    mask = build.cast(x.node, BOOL)
    if not x._is_known():  # refused before flattening, which a named size would refuse less helpfully
        deciding_shape(function, fix, mask)
    mask = flattened(mask)
    return positions_in(*deciding_shape(function, fix, mask, count_of(mask)))


def _coordinates(function: str, x: Tensor) -> tuple[Tensor, ...]:
    rest, found = flat_positions(function, x), []
    for size in x.shape[:0:-1]:
        found.append(rest % size)
        rest = rest // size
    return (rest, *found[::-1])


def flatnonzero(a: Any) -> Tensor:
    """The C-order positions of the nonzero elements."""
    return flat_positions("flatnonzero", tensor(a))


def nonzero(a: Any) -> tuple[Tensor, ...]:
    """For each axis, the positions along it of the nonzero elements, in C order."""
    x = tensor(a)
    if x.ndim == 0:
        raise ValueError(f"{user_line()}: nonzero needs at least one axis: write nonzero(x.reshape(1))")
    return _coordinates("nonzero(x) or where(x)", x)


def argwhere(a: Any) -> Tensor:
    """A row with the position of each nonzero element, in C order."""
    x = tensor(a)
    columns = [build.reshape(along.node, (along.size, 1)) for along in _coordinates("argwhere", x)]
    return Tensor(build.slice_axis(build.concat(columns, 1), 1, slice(x.ndim)))


def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero, over some axes or all."""
    return tensor(a).astype(BOOL).sum(axis, keepdims=keepdims)


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Tensor:
    """The slices along `axis`, or the elements in C order, at which the vector `condition` holds."""
    mask = tensor(condition)
    if mask.ndim != 1:
        raise ValueError(f"{user_line()}: the condition must be a vector, but its shape is {mask.shape}")
    return delivered(_selected("compress", mask, tensor(a), axis), out)


def extract(condition: Any, arr: Any) -> Tensor:
    """The elements at which `condition` holds, both being read in C order."""
    return _selected("extract", tensor(condition), tensor(arr), None)


def _selected(function: str, mask: Tensor, x: Tensor, axis: int | None) -> Tensor:
    positions = flat_positions(function, mask)
    length = x.size if axis is None or x.ndim == 0 else int(x.shape[one_axis(axis, x.ndim)])
    if mask.size > length and positions.size and (last := int(positions[-1])) >= length:
        raise IndexError(
            f"{user_line()}: the condition holds at {last}, but there are {length} to select from"
        )
    return take(x, positions, axis)


def trim_zeros(filt: Any, trim: str = "fb", axis: Axes = None) -> Tensor:
    """The array without the slices of zeros at the front ("f") and back ("b") of some axes, or all."""
    x, trim = tensor(filt), trim.lower()
    if trim not in ("f", "b", "fb", "bf"):
        raise ValueError(f"{user_line()}: trim must be 'f', 'b' or 'fb', not {trim!r}")
    cuts = [slice(None)] * x.ndim
    for each in some_axes(axis, x.ndim):
        used = flat_positions("trim_zeros", x.any(tuple(other for other in range(x.ndim) if other != each)))
        first, last = used[[0, -1]].tolist() if used.size else (0, -1)
        cuts[each] = slice(first if "f" in trim else 0, last + 1 if "b" in trim or not used.size else None)
    return x[tuple(cuts)]
