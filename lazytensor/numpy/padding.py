"""Padding, as a concatenation of the array with constants or with what is made from its ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazytensor.errors import user_line
from lazytensor.graph import build
from lazytensor.graph.nodes import Node
from lazytensor.numpy import reductions
from lazytensor.numpy.creation import linspace
from lazytensor.numpy.joining import known_values, repeated
from lazytensor.numpy.moments import mean
from lazytensor.numpy.quantiles import median
from lazytensor.tensor.arguments import Operand, distinct, node_as, one_axis, operands, require, tensor
from lazytensor.tensor.tensor import Tensor, node_of

__all__ = ["pad"]

_BACKWARDS, _LAST = slice(None, None, -1), slice(-1, None)
# What follows the array's end, over and over, as cuts of the array.
_CYCLES = {
    "edge": [_LAST],
    "wrap": [slice(None)],
    "symmetric": [_BACKWARDS, slice(None)],
    "reflect": [slice(-2, None, -1), slice(1, None)],
}
_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": mean,
    "median": median,
}
# The keyword that each mode takes.
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    "reflect": "reflect_type",
    "symmetric": "reflect_type",
} | dict.fromkeys(_STATISTICS, "stat_length")


def pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    end_values: Any = None,
    stat_length: Any = None,
    reflect_type: str | None = None,
) -> Tensor:
    """The array extended at both ends of each axis, in any of NumPy's named modes."""
    require("pad", "mode", mode, "empty", *_OPTIONS, *_CYCLES)
    require("pad", "reflect_type", reflect_type, None, "even", "odd")
    options = {
        "constant_values": constant_values,
        "end_values": end_values,
        "stat_length": stat_length,
        "reflect_type": reflect_type,
    }
    for keyword, value in options.items():
        if value is not None and keyword != _OPTIONS.get(mode):
            raise ValueError(f"{user_line()}: {keyword} has no meaning for the padding mode {mode!r}")
    x = tensor(array)
    lengths = [[None, None]] * x.ndim if stat_length is None else _pairs("stat_length", stat_length, x.ndim)

    def beyond(node: Node, axis: int, side: int, width: int) -> Node:
        """What goes before (side 0) or after `node`."""
        shape = build.resized(node.shape, axis, width)
        if mode in ("constant", "empty"):
            return build.broadcast(node_as(_of_end(constant_values, x, axis, side), x.dtype, [x]), shape)
        if node.shape[axis] == 0:
            raise ValueError(
                f"{user_line()}: cannot extend the empty axis {axis} with the padding mode {mode!r}"
            )
        if mode in _STATISTICS:
            return build.broadcast(_statistic(node, axis, side, lengths[axis][side], mode), shape)
        outwards = slice(None) if side else _BACKWARDS
        node = build.slice_axis(node, axis, outwards)
        if mode == "linear_ramp":
            edge = Tensor(build.slice_axis(node, axis, _LAST)).squeeze(axis)
            ramp = linspace(_of_end(end_values, x, axis, side), edge, width, False, dtype=x.dtype, axis=axis)
            node = build.slice_axis(node_of(ramp), axis, _BACKWARDS)
        else:
            node = (_odd_continuation if reflect_type == "odd" else _continuation)(node, axis, width, mode)
        return build.slice_axis(node, axis, outwards)

    node = node_of(x)
    for axis, (before, after) in enumerate(_widths(pad_width, x.ndim)):
        if before or after:
            node = build.concat([beyond(node, axis, 0, before), node, beyond(node, axis, 1, after)], axis)
    return distinct(node, x)


def _widths(pad_width: Any, rank: int) -> Any:
    """How much goes before and after each axis."""
    if isinstance(pad_width, dict):
        by_axis = {one_axis(axis, rank): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(rank)]
    return _pairs("pad_width", pad_width, rank)


def _pairs(keyword: str, given: Any, rank: int) -> Any:
    """A count for each end of each axis."""
    counts = known_values(given)
    if counts.dtype.kind not in "iu":
        raise TypeError(f"{user_line()}: {keyword} must hold integers, not {counts.dtype}")
    if (counts < 0).any():
        raise ValueError(f"{user_line()}: {keyword} cannot be negative, but is {counts.tolist()}")
    return np.broadcast_to(counts, (rank, 2)).tolist()


def _of_end(values: Any, x: Tensor, axis: int, side: int) -> Operand:
    """The scalar that `constant_values` or `end_values` gives for one end of an axis."""
    [given] = operands([Tensor(build.constant(0, x.dtype)) if values is None else values])
    if isinstance(given, Tensor) and given.ndim:
        return Tensor(build.broadcast(node_of(given), (x.ndim, 2)))[axis, side]
    return given


def _statistic(x: Node, axis: int, side: int, length: int | None, mode: str) -> Node:
    """Of the `length` elements at one end of `axis`, or of them all."""
    near = slice(-length, None) if side and length else slice(length)
    found = _STATISTICS[mode](Tensor(build.slice_axis(x, axis, near)), axis, keepdims=True)
    return build.cast(node_of(found.round() if x.dtype.kind in "iu" else found), x.dtype)


def _continuation(x: Node, axis: int, length: int, mode: str) -> Node:
    """The next `length` elements past the end of `axis`."""
    size = int(x.shape[axis])
    cycle = [build.slice_axis(x, axis, cut) for cut in _CYCLES["edge" if size == 1 else mode]]
    source = cycle[0]
    if length > int(source.shape[axis]):
        period = build.concat(cycle, axis)
        source = repeated(period, axis, -(-length // int(period.shape[axis])), each=False)
    return build.slice_axis(source, axis, slice(length))


def _odd_continuation(x: Node, axis: int, length: int, mode: str) -> Node:
    """The same, with each reflection also turned over about the element that it starts from."""
    size = int(x.shape[axis])
    if size == 1:
        return _continuation(x, axis, length, mode)
    while int(x.shape[axis]) < size + length:
        tail = build.slice_axis(x, axis, slice(-size, None))
        edge, mirrored = (Tensor(build.slice_axis(tail, axis, cut)) for cut in (_LAST, _CYCLES[mode][0]))
        x = build.concat([x, node_of((2 * edge - mirrored).astype(x.dtype))], axis)
    return build.slice_axis(x, axis, slice(size, size + length))
