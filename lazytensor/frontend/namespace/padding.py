"""Padding, as a concatenation of the array with constants or with views of itself."""

from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.frontend.namespace.joining import known_values, repeated
from lazytensor.frontend.tensors.arguments import distinct, node_as, one_axis, operands, require, tensor
from lazytensor.frontend.tensors.tensor import Tensor
from lazytensor.graph import build
from lazytensor.graph.nodes import Node

__all__ = ["pad"]

_BACKWARDS = slice(None, None, -1)
# What follows the array's end, over and over, as cuts of the array.
_CYCLES = {
    "edge": [slice(-1, None)],
    "wrap": [slice(None)],
    "symmetric": [_BACKWARDS, slice(None)],
    "reflect": [slice(-2, None, -1), slice(1, None)],
}


def pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    reflect_type: str = "even",
) -> Tensor:
    """The array extended at both ends of each axis. `mode` is constant, edge, reflect, symmetric or wrap."""
    require("pad", "mode", mode, "constant", *_CYCLES)
    require("pad", "reflect_type", reflect_type, "even")
    if constant_values is not None and mode != "constant":
        raise ValueError(f"{user_line()}: constant_values has no meaning for the padding mode {mode!r}")
    x = tensor(array)
    node = x._node
    for axis, widths in enumerate(_widths(pad_width, x.ndim)):
        if not any(widths):
            continue
        if mode == "constant":
            before, after = (
                build.broadcast(_fill(constant_values, x, axis, side), build.resized(node.shape, axis, width))
                for side, width in enumerate(widths)
            )
        else:
            mirrored = _continuation(build.slice_axis(node, axis, _BACKWARDS), axis, widths[0], mode)
            before = build.slice_axis(mirrored, axis, _BACKWARDS)
            after = _continuation(node, axis, widths[1], mode)
        node = build.concat([before, node, after], axis)
    return distinct(node, x)


def _widths(pad_width: Any, rank: int) -> Any:
    """How much goes before and after each axis."""
    if isinstance(pad_width, dict):
        by_axis = {one_axis(axis, rank): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(rank)]
    widths = known_values(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"{user_line()}: pad_width must hold integers, not {widths.dtype}")
    if (widths < 0).any():
        raise ValueError(f"{user_line()}: pad_width cannot be negative, but is {widths.tolist()}")
    return np.broadcast_to(widths, (rank, 2)).tolist()


def _fill(values: Any, x: Tensor, axis: int, side: int) -> Node:
    """The scalar that `constant_values` gives for one end of an axis."""
    if values is None:
        return build.constant(0, x.dtype)
    [given] = operands([values])
    if isinstance(given, Tensor) and given.ndim:
        given = Tensor(build.broadcast(given._node, (x.ndim, 2)))[axis, side]
    return node_as(given, x.dtype, [x])


def _continuation(x: Node, axis: int, length: int, mode: str) -> Node:
    """The next `length` elements past the end of `axis`."""
    size = int(x.shape[axis])
    if size == 0:
        raise ValueError(f"{user_line()}: cannot extend the empty axis {axis} with the padding mode {mode!r}")
    cycle = [build.slice_axis(x, axis, cut) for cut in _CYCLES["edge" if size == 1 else mode]]
    source = cycle[0]
    if length > int(source.shape[axis]):
        period = build.concat(cycle, axis)
        source = repeated(period, axis, -(-length // int(period.shape[axis])), each=False)
    return build.slice_axis(source, axis, slice(length))
